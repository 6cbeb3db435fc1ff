"""Slips in a case's checks that would turn red into green. No test here starts a process."""

import math
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from farm.config.case import Unmeasurable
from farm.results import CaseResult, Check, Difference, Run
from farm.results.checks import limit_check
from farm.results.differences import gate_verdict, outcome_of
from farm.results.run import job_module
from farm.runner import checks
from farm.runner.expectations import Checklist, by_key
from farm.runner.measure import measure
from farm.tasks.base import TensorTask
from tests.runner.fakes import PARSE, FakeRig, plan, printed


def failed(tmp_path, *launches, **keys):
    (measured,) = measure(FakeRig(run=launches), [plan(tmp_path, runs=len(launches), **keys)])
    return [check.name for check in measured.result.checks if check.passed is False]


@pytest.mark.parametrize(
    ("value", "under_max", "over_min"),
    [(3, True, False), (4, True, True), (5, False, True), (None, False, False), (math.nan, False, False)],
)
def test_a_limit_holds_on_its_own_side_and_never_without_a_figure(value, under_max, over_min):
    found = [limit_check("limit", value, bound, 4, "it") for bound in ("max", "min")]
    assert [check.passed for check in found] == [under_max, over_min]
    assert all(bool(check.detail) != check.passed for check in found)


def test_every_expectation_is_planned_before_anything_runs(tmp_path):
    (tmp_path / "set.txt").write_text("a.bin 1\n")
    accuracy = {"dataset": "set.txt", "min_top1": 0.5, "max_drop": 0.1}
    expect = {"top1": "285", "metrics": {"power": {"min": 1, "max": 2}}, "accuracy": accuracy}
    case = plan(tmp_path, inputs=["a.bin", "b.bin"], expect=expect).case
    planned = Checklist.of(replace(case, beside=(case,))).checks
    assert {check.passed for check in planned} == {None} and len(planned) == 8
    assert {(check.name, check.input or check.bound) for check in planned} >= {
        *[("placement", None), ("top1", "a.bin"), ("top1", "b.bin"), ("power", "min"), ("power", "max")],
        *[("min_top1", "min"), ("max_drop", "max")],
    }
    unscored = checks.unscored(Checklist.of(case), "tensor")
    assert {check.name: check.passed for check in unscored} == {"min_top1": False, "max_drop": False}


def test_an_expectation_that_no_case_can_measure_fails(tmp_path):
    case = replace(
        plan(tmp_path, backend="cpu").case, unmeasurable=(Unmeasurable("placement", "npu", "why"),)
    )
    assert [check.passed for check in Checklist.of(case).checks] == [False]


@pytest.mark.parametrize("inputs", [(), ("a.bin",)])
def test_what_a_launch_leaves_unmeasured_fails(tmp_path, inputs):
    keys = {"inputs": inputs, "expect": {"top1": "285", "metrics": {"peak_memory": {"max": 20}}}}
    assert failed(tmp_path, printed(), printed(), **keys) == []
    assert failed(tmp_path, printed(), "on NPU\ntook 2 ms\nclass 285 1\n", **keys) == ["peak_memory"]
    assert failed(tmp_path, printed(), parse=PARSE | {"topk": None}, **keys) == ["top1"]


def test_a_plug_in_that_got_no_answer_to_check_fails(tmp_path):
    class Own(TensorTask):
        def checks(self, outcome):
            yield from ()

    case = plan(tmp_path, inputs=["a.bin"]).case
    assert checks.answer_checks(case, TensorTask(case), [], {}) == {}
    ((check,),) = checks.answer_checks(case, Own(case), [], {}).values()
    assert (check.passed, check.input) == (False, "a.bin")


@pytest.mark.parametrize(("count", "broken"), [(95, []), (100, ["max_ms"]), (200, ["max_ms"])])
def test_a_slow_fifth_fails_from_a_hundred_samples(tmp_path, count, broken):
    times = "took 2 ms\n" * (count * 4 // 5) + "took 9 ms\n" * (count // 5)
    expect = {"max_ms": 5, "metrics": {"peak_memory": {"max": 6}, "latency": {"min": 1}}}
    assert (
        failed(tmp_path, f"on NPU\nclass 285 1\nused 1 MiB\n{times}", repeat=count, expect=expect) == broken
    )


def test_a_quick_fifth_undoes_no_other_failure(tmp_path):
    expect = {"metrics": {"peak_memory": {"max": 6}, "latency": {"min": 3}}}
    log = "on NPU\nclass 285 1\nused 10 MiB\n" + "took 2 ms\n" * 100
    assert failed(tmp_path, log, repeat=100, expect=expect) == ["peak_memory", "latency"]


@pytest.mark.parametrize(("bound", "values", "worst"), [("max", [2, 3, 1], 3), ("min", [6, 5, 7], 5)])
def test_the_launch_with_the_least_margin_is_the_one_on_record(bound, values, worst):
    checklist = Checklist({})
    for value in values:
        checklist = checklist.entered(by_key([limit_check("limit", value, bound, 4, "it")]))
    assert [check.value for check in checklist.checks] == [worst]


def test_advice_changes_no_outcome():
    found = by_key(Check(name=str(passed), passed=passed) for passed in (True, False, None))
    advised = Checklist({}, found).advised("try this", lambda _: True).checks
    assert [(one.passed, one.advice) for one in advised] == [(True, None), (False, "try this"), (None, None)]


NOW = datetime(2026, 1, 1, tzinfo=UTC)
PASSED = CaseResult(id="m", benchmark="m", board="b", backend="cpu", status="passed")


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "ACCEPT"),
        ({"cases": [PASSED.model_copy(update={"status": "failed"})]}, "REJECT"),
        ({"interrupted": True}, "INCOMPLETE"),
        ({"finished": None}, "INCOMPLETE"),
        ({"planned": ["m", "other"]}, "INCOMPLETE"),
        ({"kind": "of_a_later_release"}, "INCOMPLETE"),
        ({"kind": "accept"}, "INCOMPLETE"),
    ],
)
def test_a_run_that_was_cut_short_is_never_green(fields, verdict):
    job_module.cache_clear()
    assert Run(**{"run": "r", "started": NOW, "finished": NOW, "cases": [PASSED]} | fields).verdict == verdict


def test_the_gates_verdict_follows_its_exit_code():
    better, same = ([Difference(id="m", metric="latency", verdict=word)] for word in ("better", "same"))
    found = [gate_verdict(code, rows) for code, rows in ((1, better), (3, better), (0, better), (0, same))]
    assert found == ["worse", "undecided", "better", "same"]
    assert list(map(outcome_of, found)) == [False, None, True, True]
