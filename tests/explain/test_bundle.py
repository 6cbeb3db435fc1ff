"""`farm bundle` and `farm run --save-outputs`."""

import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.board import Board
from farm.jobs.bundle.privacy import Censor
from tests.explain.lab import DelegateLab
from tests.support import farm_json
from tests.support.boards import Dropbear
from tests.support.workspace import CAT, TINY, Workspace, scripted


def bundled(ws, case, *options):
    done = ws.farm("bundle", "latest", case, "--to", "case.zip", *options)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(ws.root / "case.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def unpacked(ws, folder):
    """As Python's zipfile does it, which loses the permissions."""
    with zipfile.ZipFile(ws.root / "case.zip") as archive:
        archive.extractall(folder)
    return folder / "run.sh"


def repeat(script, **env):
    return subprocess.run(
        ["sh", script], env={"PATH": os.defpath, **env}, cwd="/", capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    lab = DelegateLab(Workspace(tmp_path_factory.mktemp("bundled")))
    runtimes = {name: lab.benchmark("block1/sum", runtime=name) for name in ("litert", "benchmark_model")}
    lab.ws.suite(**runtimes)
    return lab.ws, lab.ws.run("--save-outputs")


@pytest.mark.parametrize("runtime", ["litert", "benchmark_model"])
def test_run_sh_gives_the_same_wrong_output_and_parse_reads_the_log(ran, tmp_path, runtime):
    ws, outcome = ran
    case = outcome.named(runtime)
    bundled(ws, case["id"], "--with-files")
    script = unpacked(ws, tmp_path / "a 'new' $folder")
    done = repeat(script)
    assert done.returncode == 0, done.stderr
    saved = np.load(ws.reports / outcome.result["run"] / case["saved_outputs"]["x.npy"])
    (output,) = script.with_name("outputs").glob("*.bin")
    assert (output.read_bytes(), saved["head"].shape) == (saved["head"].tobytes(), (1, 12, 12, 8))
    for log in (ws.root / "case.zip", script.with_name("case.log")):
        code, read = farm_json("parse", runtime, log)
        assert code == 0 and read["latency_ms"]["mean"] == pytest.approx(
            case["latency_ms"]["mean"], abs=0.001
        )


def test_without_files_it_holds_no_model_or_input_and_run_sh_says_what_is_missing(ran, tmp_path):
    ws, _ = ran
    assert set(bundled(ws, "litert[b-npu]")) == {
        *("README.txt", "case.log", "index.html", "record.jsonl", "run.sh", "versions.json"),
        *("files/farm_onboard.pyz", "files/farm_request.json", "profiles/layers.json"),
    }
    done = repeat(unpacked(ws, tmp_path))
    assert done.returncode == 2 and "is missing" in done.stderr


def test_run_sh_repeats_a_pushed_tool_on_a_board_with_only_busybox(ws, tmp_path):
    ws.write("suites/tool", '#!/bin/sh\necho "took 2 ms in $MODE on $(cat "$1")"\n')
    ws.write("suites/net.bin", "weights")
    ws.suite(
        net=scripted("./tool {model}", board="b", model="net.bin", files="tool", env={"MODE": "it's $fast"})
    )
    assert ws.run().code == 0
    bundled(ws, "net[b-cpu]", "--with-files")
    with Dropbear(tmp_path / "other") as board:
        ws.boards(b={"type": "linux", **board.inventory})
        assert ws.farm("push", "b", unpacked(ws, tmp_path / "out").parent, "/tmp/case").returncode == 0
        done = ws.farm("exec", "b", "! command -v farm && ! command -v python3 && sh /tmp/case/run.sh")
    assert (done.returncode, done.stdout) == (0, "took 2 ms in it's $fast on weights\n")


def test_nothing_private_and_no_other_case_is_packed(ws):
    private = [
        "cam-7.lab.example",
        "wilhelmina",
        "hunter2hunter2",
        "192.0.2.17",
        "ottoline",
        "zanzibar",
        "a4:5e:60:c2:11:09",
    ]
    said = (
        "on cam-7.lab.example as wilhelmina, $LAB_TOKEN, eth0 192.0.2.17 a4:5e:60:c2:11:09 /home/ottoline/x"
    )
    far = {"type": "linux", "enabled": False, "ssh": "wilhelmina@cam-7.lab.example"}
    ws.boards(
        b=ws.local("b", env={"LAB_TOKEN": "hunter2hunter2"}, probes={"driver": "echo 6.4.11.7"}), far=far
    )
    ws.suite(net=scripted(f'echo "error {said}"; exit 1', board="b"), zanzibar=scripted(board="b"))
    assert "wilhelmina" in ws.run("--label", "ottoline").named("net")["reason"]
    contents = bundled(ws, "net[b-cpu]", "--with-files")
    assert [
        (name, word) for name, data in contents.items() for word in private if word.encode() in data
    ] == []
    assert (
        b"error on ADDRESS as USER" in contents["case.log"] and b"error on ADDRESS" in contents["index.html"]
    )
    assert json.loads(contents["versions.json"])["versions"]["driver"] == "6.4.11.7"


@given(st.ip_addresses(), st.sampled_from(["to {}", "({})", "inet {}/24", "at {}."]))
def test_any_address_is_taken_out(address, form):
    text = form.format(address.exploded)
    assert address.exploded not in Censor([Board(type="linux")], None, []).text(text)


def test_what_only_looks_like_an_address_stays():
    text = "[17:26:40.136] rknn::Pass driver version: 6.4.3.33 (c949ad889d@2023-04-17) npu@fdab0000 /root/x"
    assert Censor([], None, []).text(text) == text


def test_files_that_changed_since_the_run_are_not_passed_off_as_its_own(ws):
    model = ws.write("suites/net.bin", "old")
    ws.suite(net=scripted(board="b", model="net.bin"))
    ws.run()
    ws.suite(net=scripted(board="b", model="net.bin", threads=3))
    assert b"differs from that run in threads" in bundled(ws, "net[b-cpu]")["README.txt"]
    model.write_text("newer")
    done = ws.farm("bundle", "latest", "net[b-cpu]", "--to", "new.zip", "--with-files")
    assert (done.returncode, "net.bin changed" in done.stderr, (ws.root / "new.zip").exists()) == (
        2,
        True,
        False,
    )
    assert ws.farm("bundle", "latest", "net", "--to", "new.zip").returncode == 2


def test_saved_outputs_serve_as_a_golden_reference_and_the_photo_stays_out_of_a_bundle(ws):
    ws.boards(b=ws.local("b", tools={"onnxruntime": sys.executable}))
    benchmark = TINY | {
        "inputs": [CAT, CAT.with_name("blocks.png")],
        "repeat": 1,
        "regression": "off",
        "targets": "b",
    }
    ws.suite(net=benchmark, silent=scripted(board="b"))
    outcome = ws.run("--save-outputs")
    assert "no outputs were saved" in outcome.named("silent")["warnings"][0]
    assert b"data:image/jpeg" not in bundled(ws, "net[b-cpu]")["index.html"]
    assert b"data:image/jpeg" in bundled(ws, "net[b-cpu]", "--with-files")["index.html"]
    folder = (ws.reports / outcome.result["run"] / outcome.named("net")["saved_outputs"]["cat.png"]).parent
    ws.suite(net=benchmark | {"expect": {"reference": {"golden": folder, "exact": True}}})
    again = ws.run()
    assert (again.only["status"], again.only["saved_outputs"]) == ("passed", {}), again.only["reason"]


def test_a_neighbour_is_another_case_and_stays_out(ws):
    neighbour = scripted("echo secretproject took 2 ms; exit 4")
    ws.suite(m={"beside": "secretproject", **scripted()}, secretproject=neighbour)
    assert "secretproject" in ws.run("--case", "m[b-cpu]").only["reason"]
    packed = bundled(ws, "m[b-cpu]")
    assert [name for name, content in packed.items() if b"secretproject" in content] == []
    assert b"no stream and no neighbours" in packed["README.txt"]


def test_a_commands_bundle_is_read_without_its_suite(ws, tmp_path):
    patterns = {
        "mean": r"took (\S+) us",
        "unit": "us",
        "npu": "on NPU",
        "metrics": {"throughput": r"fps=(\d+)"},
    }
    ws.suite(m=scripted("echo took 2500 us on NPU fps=7", parse=patterns, backend="npu"))
    ws.run()
    packed = bundled(ws, "m[b-npu]")
    code, read = farm_json("parse", "command", ws.root / "case.zip")
    assert (code, read["latency_ms"]["mean"], read["placement"]) == (0, 2.5, "npu")
    assert read["metrics"]["throughput"]["value"] == 7
    with zipfile.ZipFile(tmp_path / "damaged.zip", "w") as archive:
        archive.writestr("case.log", packed["case.log"])
        archive.writestr("patterns.json", packed["patterns.json"].replace(b"took (", b"took (("))
    done = ws.farm("parse", "command", tmp_path / "damaged.zip")
    assert done.returncode == 2 and "patterns.json is damaged" in done.stderr
