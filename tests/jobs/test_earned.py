"""Ways in which a run could go green that it has not earned."""

import hashlib
import json
import os
import signal
import subprocess
import sys

import pytest

from farm.history import baselines
from tests.support import need, wait_until
from tests.support.session import run_job
from tests.support.workspace import CLASSES, PATTERNS, scripted

ON_NPU = "echo took 2 ms on NPU"
WITH_CLASSES = PATTERNS | {"topk": CLASSES}
PASSING_TEST = "def test_shell(board):\n    assert board.run('true').returncode == 0\n"
ACCEPT = ("accept", "b", "--serial", "SN-1")


def at_launch(ws, *commands):
    """A tool that runs each command in turn, and then the last one for ever."""
    arms = " ".join(f"{number}) {command};;" for number, command in enumerate(commands[:-1], 1))
    return f"echo >>{ws.root}/count; case $(wc -l <{ws.root}/count) in {arms} *) {commands[-1]};; esac"


def sides(cpu, npu, **target):
    tool = f"if [ {{backend}} = cpu ]; then echo took 40 ms; {cpu}; else echo took 4 ms on NPU; {npu}; fi"
    return scripted(tool, parse=WITH_CLASSES, backend=["cpu", "npu"], **target)


def plain_pytest(ws):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "suites"], cwd=ws.root, capture_output=True, text=True
    )


def test_an_expectation_that_no_case_could_measure_fails_every_job(ws):
    ws.write(
        "suites/suite.yaml",
        """
        benchmarks:
          m:
            command: echo took 2 ms
            parse: {mean: 'took (.+) ms'}
            expect:
              placement: npu
              max_ms: {npu: 1}
              min_speedup: 5
            targets: [b]
        """,
    )
    for job in (["run"], ["compare"], ACCEPT):
        outcome = ws.job(*job)
        broken = {check["name"] for check in outcome.only["checks"] if check["passed"] is False}
        assert (outcome.code, broken) == (1, {"placement", "max_ms", "min_speedup"})
        assert "suite.yaml:7: benchmarks.m.expect.max_ms.npu: was never measured" in outcome.only["reason"]
    checked = ws.farm("check")
    assert (
        checked.returncode == 0
        and [f"suite.yaml:{line}:" in checked.stderr for line in (6, 7, 8)] == [True] * 3
    )
    assert plain_pytest(ws).returncode == 1


def test_garbage_in_a_later_launch_fails_the_reference(ws):
    ws.write("suites/x.bin", "x")
    ws.write("suites/golden.bin", "azbc")
    tool = ": {input}; echo took 2 ms; " + at_launch(ws, "printf azbc >{output}", "printf azbd >{output}")
    expect = {"reference": {"golden": "golden.bin", "exact": True}}
    ws.suite(m=scripted(tool, inputs="x.bin", output={"dtype": "uint8"}, runs=3, expect=expect))
    run = run_job(ws, "run")
    assert (run.exit_code, run.cases[0].answer) == (1, "wrong")


@pytest.mark.parametrize("rerun", ["exit 1", "echo took 2 ms; echo class 7 1"])
def test_a_rerun_is_judged_like_any_launch(ws, rerun):
    right = "echo class 285 1; echo took"
    tool = at_launch(ws, f"{right} 2 ms", f"{right} 4 ms", rerun)
    ws.suite(m=scripted(tool, parse=WITH_CLASSES, expect={"top1": 285}))
    assert run_job(ws, "run").exit_code == 0
    run = run_job(ws, "run")
    assert run.exit_code == 1 and "in a re-run" in run.cases[0].reason


def test_python_tests_do_not_stand_in_for_benchmarks(ws):
    ws.write("suites/test_unit.py", PASSING_TEST)
    ws.suite(m=scripted(skip="broken"))
    assert (ws.run().code, plain_pytest(ws).returncode) == (3, 3)
    ws.boards(b=ws.local("b"), other=ws.local("other"))
    ws.suite(m=scripted(board="other"))
    assert ws.job(*ACCEPT).result["verdict"] == "INCOMPLETE"
    (ws.root / "suites/suite.yaml").unlink()
    assert (ws.run().code, ws.job(*ACCEPT).code) == (0, 0)


def test_an_npu_that_disagrees_with_the_cpu_has_no_speedup(ws):
    cat, other = "echo class 285 0.9; echo class 1 0.05", "echo class 7 0.9; echo class 2 0.05"
    ws.suite(
        wrong=sides(cat, other),
        later=sides(cat, at_launch(ws, cat, other)),
        tie=sides("echo class 285 0.41; echo class 7 0.40", "echo class 7 0.41; echo class 285 0.40"),
        stated=sides("echo class 285 0.9; echo class 7 0.05", other, expect={"in_top5": 7}),
    )
    run = run_job(ws, "compare")
    speedups = {pair.benchmark: pair.speedup for pair in run.comparisons}
    assert speedups == {"wrong": None, "later": None, "tie": pytest.approx(10), "stated": pytest.approx(10)}
    assert [case.id for case in run.cases if case.status != "passed"] == ["wrong[b-npu]", "later[b-npu]"]
    (tie,) = [case for case in run.cases if case.id == "tie[b-npu]"]
    assert "near tie" in tie.warnings[0] and run.exit_code == 1


def test_a_comparison_with_one_side_skipped_is_incomplete(ws):
    halves = [scripted(skip="later")["targets"][0], scripted(ON_NPU, backend="npu")["targets"][0]]
    ws.suite(half={"targets": halves}, whole=sides(":", ":") | {"parse": PATTERNS})
    assert ws.job("compare", "--rounds", "2", "-k", "half").code == 3


def test_a_time_of_zero_is_no_measurement(ws):
    tool = "echo took 0.00 ms on NPU; echo class 285 1"
    ws.suite(m=scripted(tool, parse=WITH_CLASSES, backend="npu", expect={"max_ms": 12}))
    run = run_job(ws, "accept")
    (case,) = run.cases
    (limit,) = [check for check in case.checks if check.name == "max_ms"]
    assert run.verdict != "ACCEPT" and (limit.value, case.latency_ms) == (None, None)
    assert "not measured" in case.reason


@pytest.mark.parametrize(("runs", "status"), [(1, "passed"), (2, "error")])
def test_the_record_names_the_bytes_that_ran(ws, runs, status):
    model = ws.write("suites/net.bin", "old")
    ws.suite(m=scripted(f"echo took 2 ms; : {{model}}; printf new >{model}", model="net.bin", runs=runs))
    (case,) = run_job(ws, "run").cases
    assert (case.status, case.conditions.model_hash) == (status, hashlib.sha256(b"old").hexdigest())
    assert not (ws.reports / "objects" / hashlib.sha256(b"new").hexdigest()).exists()


def test_a_blank_expectation_is_a_warning_with_its_line(ws):
    ws.write(
        "suites/suite.yaml",
        """
        acceptance:
          min_memory:
        benchmarks:
          m:
            command: echo took 2 ms
            parse: {mean: 'took (.+) ms'}
            expect:
              top1:
              max_ms: 1
            targets:
              - board: b
                expect:
                  max_ms:
        """,
    )
    warnings = ws.farm("check").stderr.splitlines()
    assert [line.split(": ")[1] for line in warnings] == ["suites/suite.yaml:2", "suites/suite.yaml:8"]
    outcome = ws.run()
    assert (
        outcome.code == 0
        and "suite.yaml:8: benchmarks.m.expect.top1: is blank" in outcome.only["warnings"][0]
    )


def test_a_unit_is_not_its_own_known_good_unit(ws):
    same = {"probes": {"unit_id": "echo chip-1"}}
    ws.boards(b=ws.local("b", **same), good=ws.local("good", **same))
    ws.suite(m=scripted(ON_NPU, "b", backend="npu"))
    outcome = ws.job(*ACCEPT, "--like", "good")
    assert outcome.result["verdict"] == "INCOMPLETE" and "this unit's own id" in outcome.stderr


def test_a_module_that_skips_itself_leaves_acceptance_incomplete(ws):
    ws.suite(m=scripted(ON_NPU, backend="npu"))
    ws.write("suites/test_camera.py", f"import pytest\npytest.importorskip('no_such_camera')\n{PASSING_TEST}")
    outcome = ws.job(*ACCEPT)
    assert outcome.result["verdict"] == "INCOMPLETE"
    assert "no_such_camera" in outcome.cases["test_camera.py::*"]["reason"]


def test_a_case_that_never_ran_still_lists_its_limits(ws):
    ws.suite(m=scripted("exit 1", backend="npu", expect={"top1": 285, "max_ms": 9}))
    checks = {check.name: (check.limit, check.passed) for check in run_job(ws, "accept").cases[0].checks}
    assert checks == {
        "launch": (None, False),
        "placement": ("not cpu", None),
        "top1": (285, None),
        "max_ms": (9, None),
    }


def test_a_missing_tool_is_the_labs_fault(ws):
    ws.suite(m=scripted("./no-such-tool", backend="npu"))
    run = run_job(ws, "accept")
    assert (run.cases[0].status, run.verdict) == ("error", "INCOMPLETE")


def on_a_small_disk(ws, before=":"):
    """Runs with `reports/` on a disk of its own, which vanishes with the process."""
    ws.reports.mkdir()
    private = ["unshare", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=2m tmpfs reports"
    need(
        subprocess.run([*private, mount], cwd=ws.root, capture_output=True).returncode == 0, "root, to mount"
    )
    script = f'{mount}; {before}; "$0" -m farm run --json -; code=$?; ls reports >listing; exit $code'
    done = subprocess.run([*private, script, sys.executable], cwd=ws.root, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def test_a_disk_that_is_full_at_the_start_is_named(ws):
    ws.suite(m=scripted())
    done = on_a_small_disk(ws, "cat /dev/zero >reports/filler")
    assert done.returncode == 3 and "cannot write to reports: No space left" in done.stderr
    assert (ws.root / "listing").read_text() == "filler\n"


def test_a_disk_that_fills_does_not_hide_what_finished(ws):
    fill = f"cat /dev/zero >{ws.reports}/filler 2>/dev/null; seq 9000; echo took 2 ms"
    ws.suite(
        known=scripted(expect={"max_ms": 1}), filler=scripted(fill), after=scripted(expect={"max_ms": 1})
    )
    done = on_a_small_disk(ws)
    statuses = [case["status"] for case in json.loads(done.stdout)["cases"]]
    assert (done.returncode, statuses) == (1, ["failed", "error", "failed"])
    assert "No space left" in done.stderr


def test_a_stop_while_the_history_loads_is_incomplete(ws):
    ws.suite(m=scripted())
    ws.run()
    # Reading this stored baseline blocks until the test lets go.
    (ws.reports / baselines.FOLDER).mkdir()
    os.mkfifo(pipe := ws.reports / baselines.FOLDER / "held.json")
    process = ws.start("run")

    def being_read():
        try:
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None

    held = wait_until(being_read)
    pipe.unlink()
    process.send_signal(signal.SIGTERM)
    os.close(held)  # a signal that lands just before the read is acted on only once the read returns
    _, said = process.communicate(timeout=120)
    assert process.returncode == 3 and "Traceback" not in said
