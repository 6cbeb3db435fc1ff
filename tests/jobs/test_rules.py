"""Each rule of the verdict by itself, in this process."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from farm.results import CaseResult, Check, Comparison, Run
from farm.results.checks import Stop, status_of
from tests.support.session import run_job
from tests.support.workspace import CLASSES, PATTERNS, scripted

NOW = datetime(2026, 1, 1, tzinfo=UTC)
PARSE = PATTERNS | {"topk": CLASSES, "gpu": "on GPU"}
RIGHT = "echo took 2 ms; echo class 285 1"
STOPS = st.sampled_from([None, *(Stop(status, "why") for status in ("invalid", "error", "skipped"))])


@given(st.lists(st.sampled_from([True, False, None]), max_size=5), STOPS)
def test_only_a_whole_case_whose_checks_all_held_passes(outcomes, stop):
    status, reason = status_of([Check(name="limit", passed=passed) for passed in outcomes], stop)
    assert (status == "passed") == (all(outcomes) and stop is None) == (reason is None)
    assert (status == "failed") == (False in outcomes)


def case(status="passed", backend="cpu"):
    return CaseResult(id=f"{status}-{backend}", benchmark="m", board="b", backend=backend, status=status)


def test_a_result_cannot_be_edited():
    with pytest.raises(ValidationError, match="frozen"):
        case("failed").status = "passed"


def compared(speedup):
    return Comparison(benchmark="m", board="b", cpu_case="c", npu_case="n", speedup=speedup)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, 0),
        ({"cases": [case(backend=None)]}, 0),
        ({"cases": [case("skipped"), case(backend=None)]}, 3),
        ({"gaps": ["the disk is full"]}, 3),
        ({"gaps": ["the disk is full"], "cases": [case("failed")]}, 1),
        ({"kind": "compare", "comparisons": [compared(2)]}, 0),
        ({"kind": "compare", "comparisons": [compared(2), compared(None)]}, 3),
    ],
)
def test_the_exit_code(fields, code):
    assert Run(**{"run": "r", "started": NOW, "finished": NOW, "cases": [case()]} | fields).exit_code == code


@pytest.mark.parametrize(
    ("tool", "keys", "status", "answer", "checks"),
    [
        (RIGHT, {}, "passed", "unchecked", {}),
        (RIGHT, {"expect": {"top1": 285}}, "passed", "right", {"top1": True}),
        ("exit 1", {"expect": {"top1": 285}}, "failed", "unchecked", {"launch": False, "top1": None}),
        ("./no-such-tool", {"expect": {"max_ms": 9}}, "error", "unchecked", {"max_ms": None}),
        (RIGHT, {"expect": {"max_ms": {"npu": 9}}}, "failed", "unchecked", {"max_ms": False}),
        (f"{RIGHT}; echo on GPU", {"backend": "npu"}, "failed", "unchecked", {"placement": False}),
        (
            "echo took 2 ms",
            {"expect": {"top1": 285}, "parse": PATTERNS},
            "failed",
            "unchecked",
            {"top1": False},
        ),
        (
            "for n in 285 7 285; do echo took 2 ms; echo class $n 0.9; done",
            {
                "expect": {"top1": 285},
                "parse": {"sample": PATTERNS["mean"], "topk": CLASSES},
                "repeat": 3,
                "warmup": 0,
            },
            "failed",
            "wrong",
            {"top1": False},
        ),
    ],
)
def test_what_each_expectation_comes_to(ws, tool, keys, status, answer, checks):
    ws.suite(m=scripted(tool, **{"parse": PARSE} | keys))
    (result,) = run_job(ws, "run").cases
    assert (result.status, result.answer) == (status, answer), result.reason
    assert {check.name: check.passed for check in result.checks} == checks


def test_acceptance_needs_proof_of_the_npu_where_a_nightly_does_not(ws):
    ws.suite(m=scripted(parse={"mean": PATTERNS["mean"]}, backend="npu"))
    assert (run_job(ws, "run").exit_code, run_job(ws, "accept").verdict) == (0, "INCOMPLETE")


@pytest.mark.parametrize(("printed", "status"), [(285, "invalid"), (7, "failed")])
def test_throttling_excuses_a_slow_launch_and_never_a_wrong_answer(ws, printed, status):
    ws.write("sys/cooler0/cur_state", "2\n")
    expect = {"top1": 285, "max_ms": 1}
    ws.suite(m=scripted(f"echo took 2 ms; echo class {printed} 1", parse=PARSE, expect=expect))
    assert run_job(ws, "run").cases[0].status == status
