"""The main job, over a real sshd where a board is needed."""

import json
import os
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support import free_port, write, write_yaml
from tests.support.boards import OpenSsh
from tests.support.session import run_job
from tests.support.workspace import CLASSES, PATTERNS, Workspace, scripted

ANSWER = {"parse": PATTERNS | {"topk": CLASSES}, "expect": {"top1": 285}}
EXPECTED = {
    "slow_start": ("passed", None),
    "silent": ("failed", "the tool printed no result"),
    "crash": ("failed", "crashed with SIGSEGV"),
    "hang": ("failed", "timed out after 0.5 s"),
    "wrong": ("failed", "top-1 is 7, expected 285"),
    "shifted": ("failed", "suggests label_offset: 1"),
    "offset": ("passed", None),
    "tie": ("passed", None),
    "constant": ("failed", "the output is constant"),
    "slow": ("failed", "over the max_ms limit"),
    "untimed": ("failed", "latency was not measured"),
    "fallback": ("failed", "CPU fallback"),
    "unproven": ("passed", None),
    "misnamed": ("passed", None),
    "needs_proof": ("failed", "asks for npu"),
    "skipped": ("skipped", "next year"),
    "down": ("error", "refused"),
}


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("sshd")) as board:
        yield board


@pytest.fixture(scope="module")
def night(sshd, tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("night"))
    gone = {"type": "linux", "ssh": f"root@127.0.0.1:{free_port()}"}
    ws.boards(b={"type": "linux", **sshd.inventory}, gone=gone)
    said = "echo took 2 ms; printf 'class %s\\n' "
    timing = {"mean": PATTERNS["mean"]}
    ws.suite(
        slow_start=scripted("sleep 1; echo took 0.72 ms on NPU", "b", backend="npu", expect={"max_ms": 0.8}),
        silent=scripted("true", "b"),
        crash=scripted("echo took 2 ms; kill -SEGV $$", "b"),
        hang=scripted("sleep 60", "b", timeout=0.5),
        wrong=scripted(said + "'7 0.9' '285 0.1'", "b", **ANSWER),
        shifted=scripted(said + "'286 0.9'", "b", **ANSWER),
        offset=scripted(said + "'286 0.9'", "b", label_offset=1, **ANSWER),
        tie=scripted(said + "'281 90' '285 90' '3 7'", "b", **ANSWER),
        constant=scripted(said + "'285 0' '286 0' '287 0'", "b", **ANSWER),
        slow=scripted(board="b", expect={"max_ms": {"cpu": 1.9, "npu": 9}}),
        untimed=scripted(said + "'1 1'", "b", {"topk": CLASSES}, expect={"max_ms": 5}),
        fallback=scripted(board="b", backend="npu"),
        unproven=scripted(board="b", parse=timing, backend="npu"),
        misnamed=scripted("echo took 2 ms on NPU", "b"),
        needs_proof=scripted(board="b", parse=timing, backend="npu", expect={"placement": "npu"}),
        skipped=scripted(board="b", skip="next year"),
        down=scripted(board="gone"),
    )
    return ws, ws.run("--junitxml", "farm.xml")


@pytest.mark.parametrize("benchmark", EXPECTED)
def test_each_case_gets_its_status_and_reason(night, benchmark):
    case, (status, reason) = night[1].named(benchmark), EXPECTED[benchmark]
    assert case["status"] == status
    assert reason in case["reason"] if reason else case["reason"] is None
    assert case["attempts"] == 1


def test_latency_is_the_boards_own_figure(night):
    case = night[1].named("slow_start")
    assert {key: value for key, value in case["latency_ms"].items() if value} == {"mean": 0.72}
    assert case["duration_s"] > 1 and case["placement"] == "npu"
    assert night[1].named("unproven")["placement"] == "unknown"


def junit(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): [child.tag for child in case if child.tag != "properties"] for case in cases}


def test_pytest_gives_the_same_results_and_junit_tells_error_from_failure(night):
    ws, outcome = night
    done = subprocess.run([sys.executable, "-m", "pytest", "suites/", "--junitxml=bare.xml"], cwd=ws.root)
    assert (outcome.code, done.returncode) == (1, 1)
    first, second = ({(c.id, c.status, c.typical_ms) for c in run.cases} for run in ws.runs()[:2])
    assert first == second and len(first) == len(EXPECTED)
    tags = {"passed": [], "failed": ["failure"], "error": ["error"], "skipped": ["skipped"]}
    expected = {case_id: tags[status] for case_id, status in outcome.statuses.items()}
    assert junit(ws.root / "farm.xml") == junit(ws.root / "bare.xml") == expected


@pytest.mark.parametrize(
    ("selection", "code", "count"),
    [
        (["--case", "tie[b-cpu]", "--case", "skipped[b-cpu]"], 0, 2),
        (["--board", "gone"], 3, 1),
        (["-k", "tie or down"], 3, 2),
        (["-k", "skipped"], 3, 1),
        (["-k", "nothing_is_called_this"], 3, 0),
        (["--", "-k", "wrong"], 1, 1),
    ],
)
def test_exit_codes(night, selection, code, count):
    outcome = night[0].run("--out", "other", *selection)
    assert (outcome.code, len(outcome.cases)) == (code, count)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--board", "gon"], "did you mean 'gone'?"),
        (["--case", "tie"], "there is no case 'tie'"),
        (["nowhere.yaml"], "no such suite"),
        (["-k", "a and"], "-k"),
        (["--", "-n", "2"], "drop -n"),
        (["--", "--no-such-option"], "--no-such-option"),
        (["--junitxml", "/proc/none/x.xml"], "cannot be written"),
        (["--wait", "soon"], "is not a time"),
    ],
)
def test_a_wrong_command_line_touches_no_board(night, arguments, message):
    done = night[0].farm("run", "--out", "untouched", *arguments)
    assert done.returncode == 2 and message in done.stderr
    assert not (night[0].root / "untouched").exists()


def test_a_redrawn_report_exits_as_its_run_did(night):
    ws, outcome = night
    (ws.root / outcome.result["report"]).unlink()
    again = ws.job("report", outcome.result["run"])
    assert (again.code, again.result) == (outcome.code, outcome.result)
    assert (ws.root / outcome.result["report"]).exists()


def test_a_changed_file_of_the_same_name_and_size_is_pushed_again(ws, sshd):
    ws.boards(b={"type": "linux", **sshd.inventory})
    ws.suite(m=scripted("cat {model}", model="model.txt"))
    for figure in (1, 2):
        ws.write("suites/model.txt", f"took {figure} ms")
        assert run_job(ws, "run").cases[0].latency_ms.mean == figure
    (copy,) = sshd.host_path(sshd.workdir).rglob("model.txt")
    status = copy.stat()
    copy.write_text("took 1 ms")
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ws.run("--out", "other").only["latency_ms"]["mean"] == 2
    hashed = ["sha256" in ws.run("--out", "other", "-v", *more).stderr for more in ([], ["--verify"])]
    assert hashed == [False, True]


def test_exec_push_and_pull(ws, sshd):
    ws.boards(
        b={"type": "linux", **sshd.inventory}, gone={"type": "linux", "ssh": f"127.0.0.1:{free_port()}"}
    )
    done = ws.farm("exec", "b", "echo out; echo err >&2; exit 7", "-v")
    assert (done.returncode, done.stdout) == (7, "out\n")
    assert done.stderr.splitlines() == ["b$ echo out; echo err >&2; exit 7", "err"]
    assert ws.farm("exec", "gone", "true").returncode == 255
    assert ws.farm("exec", "b", "--timeout", "0.2", "sleep 30").returncode == 124
    ws.write("tree/sub/it's 猫.txt", "miaow")
    there = f"{sshd.workdir}/by hand"
    assert [ws.job("push", "b", "tree", there).result["copied"] for _ in range(2)] == [1, 0]
    assert ws.farm("pull", "b", there, "back").returncode == 0
    assert (ws.root / "back/sub/it's 猫.txt").read_text() == "miaow"


def test_python_tests_get_a_board_and_share_the_report(ws, sshd):
    ws.boards(
        b={"type": "linux", **sshd.inventory}, gone={"type": "ax650", "ssh": f"127.0.0.1:{free_port()}"}
    )
    ws.suite(m=scripted(board="b"))
    tests = """
        import pytest

        @pytest.mark.board("linux")
        def test_round_trip(board, tmp_path):
            print("noise on stdout")
            board.push(__file__, f"{board.workdir}/copy.py")
            board.pull(f"{board.workdir}/copy.py", tmp_path / "copy.py")
            assert "round_trip" in (tmp_path / "copy.py").read_text()

        def test_everywhere(board):
            assert board.run("echo 5; exit 3").stdout == "6"

        @pytest.mark.board("r329")
        def test_no_such_board(board): ...

        def test_alone(): ...
    """
    ws.write("suites/test_unit.py", tests)
    outcome = ws.run()
    assert outcome.statuses == {
        "m[b-cpu]": "passed",
        "test_unit.py::test_round_trip[b]": "passed",
        "test_unit.py::test_everywhere[b]": "failed",
        "test_unit.py::test_everywhere[gone]": "error",
        "test_unit.py::test_alone": "passed",
    }
    failed = outcome.cases["test_unit.py::test_everywhere[b]"]
    assert "$ echo 5; exit 3" in ws.stored(outcome, failed["log"])
    assert ws.run(*shlex.split(failed["reproduce"])[2:]).statuses == {failed["id"]: "failed"}
    assert ws.run("-k", "alone").code == 3
    ws.write("suites/test_unit.py", tests.replace('"r329"', '"r392"'))
    done = ws.farm("run")
    assert done.returncode == 2 and "did you mean 'r329'?" in done.stderr


def test_x_cancels_what_has_not_started_and_lf_runs_what_failed(ws):
    ws.suite(bad=scripted("true"), **{f"n{n}": scripted("sleep 0.5; echo took 1 ms") for n in range(6)})
    assert len(ws.run("--", "-x").cases) < 5
    assert ws.run("--", "--lf").statuses == {"bad[b-cpu]": "failed"}


def test_every_suite_that_check_lists_is_run(ws, tmp_path):
    write_yaml(ws.root / "suites/build/a.yml", {"benchmarks": {"in_build": scripted()}})
    write_yaml(tmp_path / "common/b.yaml", {"benchmarks": {"linked": scripted()}})
    ws.write("suites/compiler.yaml", "quantise: true  # a tool's settings, not a suite")
    (ws.root / "suites/common").symlink_to(tmp_path / "common")
    assert ws.farm("check").stdout.split() == list(ws.run().cases) == ["in_build[b-cpu]", "linked[b-cpu]"]


def test_a_file_name_that_is_not_utf8_is_recorded(ws):
    ws.write(os.fsdecode(b"suites/inputs/\xb9\xb7.bin"), "took 3 ms class 1 1")
    ws.suite(m=scripted("cat {input}", inputs="inputs", parse=ANSWER["parse"]))
    case = ws.run("--junitxml", "junit.xml").only
    assert (case["status"], case["inputs"][0]["name"]) == ("passed", r"\udcb9\udcb7.bin")
    assert ws.runs()[0].cases[0].inputs[0].name == case["inputs"][0]["name"]


def test_real_xdist_is_refused(ws):
    ws.suite(m=scripted())
    command = [sys.executable, "-m", "pytest", "suites", "-n", "2"]
    done = subprocess.run(command, cwd=ws.root, capture_output=True, text=True)
    assert done.returncode == 4 and "drop -n" in done.stderr and not ws.reports.exists()


def test_the_plugin_does_nothing_in_another_project(tmp_path):
    write(tmp_path / "suites/ci.yaml", "benchmarks: not ours")
    test = """
        import json, sys

        def test_it(request):
            json.dump([list(sys.modules), request.config.getini("markers")], open("seen.json", "w"))
    """
    write(tmp_path / "test_other.py", test)
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path).returncode == 0
    modules, markers = json.loads((tmp_path / "seen.json").read_text())
    assert {name for name in modules if name.startswith("farm")} == {"farm", "farm.plugin"}
    assert not {"numpy", "pydantic", "paramiko"} & set(modules)
    assert not any(marker.startswith("board") for marker in markers) and not (tmp_path / "reports").exists()
