import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import onnx
import psutil
import pytest

from farm.digests import tree_digest
from farm.errors import Cancelled, ConfigError, LabError
from farm.host import process
from farm.toolchains import installed
from farm.toolchains.build import BuildFailure, build_model
from tests.support import FARM, by_id, farm_json, run_farm, samples, wait_until, write

PULSAR2 = {"toolchain": "pulsar2", "source": "net.onnx", "config": "config/pulsar2.json"}
AIPUBUILD = {"toolchain": "aipubuild", "config": "config/aipu.cfg"}
COPY = {"source": "net.onnx", "command": 'echo copy >> "$COMPILES"; cp {source} {output}'}
CONTAINER = "../bin/container {dir}:/data"


def test_pulsar2(lab):
    built = lab.build(**PULSAR2)
    assert built.model.read_bytes() == samples.axmodel()
    assert (built.cached, built.version) == (False, "3.4")
    assert "calibrating on a.jpg b.jpg" in built.log.read_text()


def test_pulsar2_takes_calibration_arguments_and_a_name(lab):
    write(lab.suites / "other" / "c.jpg", "c")
    built = lab.build(**PULSAR2, calibration="other", args="--npu_mode NPU3", output="net.axmodel")
    assert built.model.name == "net.axmodel"
    assert re.search(r"(?s)--npu_mode NPU3.*calibrating on c\.jpg\n", built.log.read_text())


def test_aipubuild_is_put_in_build_mode_and_its_log_is_kept(lab):
    before = tree_digest(lab.suites / "config")
    first, second = lab.build(**AIPUBUILD), lab.build(**AIPUBUILD)
    assert lab.compiles == ["aipubuild build"]
    for built in (first, second):
        assert built.model.read_bytes() == samples.aipu()
        assert (built.version, built.output_scale, built.facts["graph_memory_bytes"]) == (
            "4.0.175",
            1 / 8,
            4096,
        )
    assert tree_digest(lab.suites / "config") == before and not list(lab.root.rglob("graph.json"))


@pytest.mark.parametrize(
    ("build", "changed"),
    [
        (PULSAR2, "suites/photos/a.jpg"),
        (PULSAR2, "suites/photos/new.jpg"),
        (PULSAR2, "suites/config/pulsar2.json"),
        (PULSAR2, "bin/pulsar2"),
        (AIPUBUILD, "suites/labels.npy"),
        (COPY | {"calibration": "photos"}, "suites/photos/b.jpg"),
        (COPY | {"files": "data.npy"}, "suites/data.npy"),
        (COPY | {"source": "data.npy"}, "suites/data.npy"),
    ],
)
def test_only_a_change_compiles_again(lab, build, changed):
    assert [lab.build(**build).cached for _ in range(2)] == [False, True]
    with (lab.root / changed).open("a") as file:
        file.write("\n")
    assert not lab.build(**build).cached
    assert len(lab.compiles) == 2


def test_a_new_version_in_the_container_compiles_again(bare_lab, monkeypatch):
    assert bare_lab.build(**PULSAR2, prefix=CONTAINER).version == "3.4"
    write(bare_lab.bin / "version", "4.0")
    monkeypatch.setattr(installed, "_probes", {})  # as in the next process
    built = bare_lab.build(**PULSAR2, prefix=CONTAINER)
    assert (built.version, built.cached) == ("4.0", False)


@pytest.mark.parametrize("build", [AIPUBUILD | {"version": "4"}, COPY])
@pytest.mark.parametrize(
    "prefix", [CONTAINER, '../bin/container "{dir}:/data"', '../bin/container "$PWD":/data']
)
def test_a_container_needs_only_the_staging_folder(bare_lab, build, prefix):
    assert bare_lab.build(**build, prefix=prefix).model.read_bytes() in (samples.aipu(), samples.axmodel())


def test_a_damaged_cache_entry_is_built_again(lab):
    lab.build(**COPY).model.write_bytes(b"oops")
    built = lab.build(**COPY)
    assert (built.cached, built.model.read_bytes()) == (False, samples.axmodel())


def test_a_script_in_a_command_is_part_of_the_build(lab):
    for text in ("one", "two"):
        write(lab.root / "tools" / "convert.py", f"import sys; open(sys.argv[1], 'w').write('{text}')")
        assert lab.build(command="python3 ../tools/convert.py {output}").model.read_text() == text


def test_a_tool_cannot_write_to_the_users_files(lab):
    lab.build(source="data.npy", command="echo spoilt | tee {source} labels.npy > m.bin", output="m.bin")
    assert [(lab.suites / name).read_text() for name in ("data.npy", "labels.npy")] == [
        "data.npy",
        "labels.npy",
    ]


def test_file_names_stay_text(lab):
    name = "-a 'b' $(touch x); {output}.onnx"
    write(lab.suites / name, "model")
    assert lab.build(**COPY | {"source": name}).model.read_text() == "model"


def test_onnx_weights_beside_the_source_go_along(lab):
    path = lab.suites / "big.onnx"
    onnx.save(samples.float_onnx(), path, save_as_external_data=True, location="big.data", size_threshold=0)
    built = lab.build(source="big.onnx", command="cp source/* .", output="big.onnx")
    assert onnx.load(built.model).graph.initializer[0].raw_data


def test_threads_and_processes_share_one_compile(lab):
    onnx.save(samples.float_onnx(), lab.suites / "net.onnx")
    case = lab.case(COPY | {"command": COPY["command"] + '; until [ -e "$COMPILES.go" ]; do sleep .02; done'})
    others = [subprocess.Popen([*FARM, "build"], cwd=lab.root, stdout=subprocess.DEVNULL) for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        builds = [pool.submit(build_model, case, lab.cache) for _ in range(8)]
        try:
            wait_until(lambda: lab.compiles)
        finally:
            (lab.root / "compiles.go").touch()
    assert [other.wait() for other in others] == [0, 0]
    assert len({build.result().model for build in builds}) == 1
    assert lab.compiles == ["copy"]


def test_a_failure_is_compiled_once_in_a_process(lab):
    write(lab.suites / "net.onnx", "not what the compiler takes")
    for _ in range(2):
        with pytest.raises(BuildFailure, match="CodeException: unsupported operator") as failure:
            lab.build(**PULSAR2)
    assert "Traceback" in failure.value.log.read_text()
    assert lab.compiles == ["pulsar2"]
    assert run_farm("build", cwd=lab.root).returncode == 1 and len(lab.compiles) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo done # {output}", "status 0 but wrote no model.bin: done"),
        (": > {output}", "is empty"),
        ("head -c 99 {source} > {output}", "is truncated"),
        ("cp {source} {output}; echo no good; exit 4", "status 4: no good"),
        ("kill -SEGV $$ # {output}", "crashed with SIGSEGV"),
    ],
)
def test_failures_say_why(lab, command, message):
    with pytest.raises(BuildFailure, match=message):
        lab.build(source="net.onnx", command=command)


@pytest.mark.parametrize(
    "build", [PULSAR2, PULSAR2 | {"prefix": "no-docker run"}, {"command": "nope {output}"}]
)
def test_a_missing_toolchain_is_the_labs_fault(bare_lab, build):
    with pytest.raises(LabError, match=r"not installed|could not be started"):
        bare_lab.build(**build)


def test_a_full_disk_is_the_labs_fault_and_is_not_remembered(lab):
    for _ in range(2):
        with pytest.raises(LabError, match="disk filled up"):
            lab.build(source="net.onnx", command="cat {source} > /dev/full # {output}")


def test_a_compiler_that_fails_in_silence_on_a_full_disk_is_not_blamed(lab, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=0))
    with pytest.raises(LabError, match="disk filled up"):
        lab.build(source="net.onnx", command="head -c 99 {source} > {output}")


HANG = 'sleep 600 & echo $! >> "$COMPILES"; wait # {output}'


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_timeout_ends_the_whole_process_group(lab):
    with pytest.raises(BuildFailure, match="still running after 1 s"):
        lab.build(command=HANG, timeout=1)
    assert wait_until(lambda: is_gone(lab.compiles[0]))


def test_cancel_ends_the_compile_and_those_who_wait_for_it(lab, monkeypatch):
    monkeypatch.setattr(process, "_GRACE_SECONDS", 0.1)
    case, cancel = lab.case({"command": "trap '' TERM; " + HANG}), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        builds = [pool.submit(build_model, case, lab.cache, cancel=cancel) for _ in range(2)]
        try:
            wait_until(lambda: lab.compiles)
        finally:
            cancel.set()
    assert [type(build.exception()) for build in builds] == [Cancelled, Cancelled]
    assert wait_until(lambda: is_gone(lab.compiles[0]))
    assert not list(lab.cache.glob("*/work-*"))


def test_terminating_farm_build_ends_the_compiler(lab):
    lab.suite(net={"build": {"command": HANG}})
    with subprocess.Popen([*FARM, "build"], cwd=lab.root) as farm:
        try:
            wait_until(lambda: lab.compiles)
        finally:
            farm.terminate()
    assert farm.returncode != 0
    assert wait_until(lambda: is_gone(lab.compiles[0]))


SIGNALLED_AS_IT_STARTS = """
import os, signal, subprocess, sys
from farm.cli import main

class Signalling(subprocess.Popen):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        with open(os.environ["COMPILES"], "a") as record:
            print(self.pid, file=record)
        os.kill(os.getpid(), signal.Signals[sys.argv[1]])

subprocess.Popen = Signalling
main(["build"])
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_stopping_farm_build_ends_even_a_compiler_that_is_just_starting(lab, name):
    lab.suite(net={"build": {"command": HANG}})
    argv = ["env", "--default-signal", sys.executable, "-c", SIGNALLED_AS_IT_STARTS, name]
    done = subprocess.run(argv, cwd=lab.root, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)
    assert wait_until(lambda: all(map(is_gone, lab.compiles)), 10) and lab.compiles


def test_the_log_keeps_its_start_and_end_within_a_bound(lab, monkeypatch):
    monkeypatch.setattr(process, "LOG_LIMIT", 10_000)
    log = lab.build(command="seq 200000; echo model > {output}").log.read_text()
    assert len(log) < 10_200 and "\n1\n2\n" in log and log.endswith("\n200000\n")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ({"source": "net.onnx"}, "give a toolchain"),
        ({"toolchain": "pulsar3"}, "did you mean 'pulsar2'"),
        ({"toolchain": "opt"}, "needs `source`"),
        (COPY | {"tool": "x"}, "no use for `tool`"),
        (COPY | {"output": "../x"}, "inside the build's own folder"),
        (COPY | {"command": "true"}, r"write \{output\}"),
        (PULSAR2 | {"args": "'open"}, "quote is not closed"),
        (PULSAR2 | {"calibration": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_mistakes_in_the_suite(lab, build, message):
    with pytest.raises(ConfigError, match=message):
        lab.case(build)


def test_farm_build_compiles_only_after_a_change(lab):
    lab.boards(here={"type": "linux", "serial": "/dev/unused"})
    lab.suite(net={"build": PULSAR2, "command": "true", "parse": {"mean": "(.+)"}})
    said = [run_farm("build", cwd=lab.root) for _ in range(2)]
    write(lab.suites / "photos" / "a.jpg", "another photo")
    code, result = farm_json("build", cwd=lab.root)
    assert [(done.returncode, done.stdout.split()[0]) for done in said] == [(0, "built"), (0, "cached")]
    assert (code, result["builds"][0]["status"], len(lab.compiles)) == (0, "built", 2)


def test_farm_build_reports_each_build_by_itself(bare_lab):
    bare_lab.suite(
        broken={"build": {"command": "false {output}"}},
        absent={"build": PULSAR2},
        foreign={"build": COPY},
        sound={"build": COPY | {"source": "data.npy"}},
    )
    code, result = farm_json("build", cwd=bare_lab.root)
    assert (code, [build["status"] for build in result["builds"]]) == (
        1,
        ["failed", "error", "failed", "built"],
    )
    assert "this runtime loads an ONNX model" in result["builds"][2]["reason"]


def test_farm_build_is_not_green_when_nothing_was_built(lab):
    lab.suite(net={"model": "net.onnx"})
    assert run_farm("build", cwd=lab.root).returncode == 3


def test_a_failed_build_fails_its_own_case_alone(lab):
    onnx.save(samples.float_onnx(), lab.suites / "net.onnx")
    lab.suite(broken={"build": {"command": "echo no good; false {output}"}}, sound={"build": COPY})
    code, result = farm_json("run", cwd=lab.root)
    broken, sound = (by_id(result)[f"{name}[here-cpu]"] for name in ("broken", "sound"))
    assert (code, broken["status"], sound["status"]) == (1, "failed", "passed"), json.dumps(result)
    assert "no good" in broken["reason"]
