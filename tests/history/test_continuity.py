"""What a run no longer shares with the one before is said aloud."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from farm.formats.info import ModelInfo, TensorInfo
from farm.history.record import RunWriter
from farm.results import Check, InputResult, Prediction, Run
from tests.history.nights import CASE, quiet


def past(case):
    return [point.ms for point in case.trend.recent[:-1]]


def test_runs_dated_in_the_future_hide_no_slowdown(nights):
    nights.many(quiet(20))
    for day in range(3):
        nights.night(10, started=datetime.now(UTC) + timedelta(days=365 + day))
    assert [case.status for case in nights.many([11.5] * 3)] == ["passed", "failed", "failed"]
    (warning,) = nights.warnings
    assert "dated in the future" in warning and f"{nights.runs[20]} and 2 more" in warning
    assert (
        f"accepted 11.5 ms, from run {nights.runs[-1]}" in nights.cli("baseline", CASE, "--why", "x").stdout
    )
    assert nights.night(11.5).status == "passed"


def test_a_run_takes_its_place_when_the_clock_reaches_it(nights, monkeypatch):
    nights.night(10.1, started=datetime.now(UTC) + timedelta(days=1))
    nights.night(10)
    assert past(nights.night(10.2)) == [10.1, 10]
    monkeypatch.setattr("farm.history.record._CLOCK_SKEW", timedelta(days=2))
    assert past(nights.night(10)) == [10, 10.2, 10.1] and not nights.warnings


def test_a_case_that_the_last_run_of_this_scope_had_is_missed(nights):
    a, b, c = nights.case(10), nights.case(10, "b"), nights.case(None, "c", status="failed")
    nights.judge(a, b, c)
    nights.judge(a, scope="--board a")
    assert not nights.warnings
    RunWriter(nights.reports, Run(run="killed", started=nights.clock + timedelta(hours=1), planned=[CASE]))
    nights.judge(a)
    assert nights.warnings == [
        f"run {nights.runs[0]} had cases that this run lacks: net[c-npu] (it was failing), net[b-npu]"
    ]
    nights.judge(a)
    assert not nights.warnings


def test_the_demos_cases_are_not_missed_and_hide_none_that_are(nights):
    a, b = nights.case(10), nights.case(10, "b")
    nights.judge(a, b)
    nights.judge(nights.case(10, "host"), title="The demo")
    assert not nights.warnings
    nights.judge(a)
    assert nights.warnings == [f"run {nights.runs[0]} had cases that this run lacks: net[b-npu]"]


def test_another_git_branch_is_a_warning_and_a_cause(nights):
    nights.night(5, git_branch="faster")
    case = nights.night(10, git_branch="main")
    assert "from faster to main" in nights.warnings[0] and "changed: git branch" in case.reason
    for fields in ({"git_branch": "try", "history": False}, {"git_branch": "main"}):
        nights.night(10, **fields)
        assert not nights.warnings


def test_a_run_outside_the_history_is_judged_and_keeps_no_files(nights):
    nights.night(10)
    kept = sorted((nights.reports / "objects").rglob("*"))
    for ms, status in (("5", "passed"), ("20", "failed")):
        nights.model.write_text(ms)
        assert nights.night(float(ms), history=False).status == status
    assert sorted((nights.reports / "objects").rglob("*")) == kept


def test_a_unit_id_that_goes_missing_or_appears_keeps_the_history(nights):
    def night(ms, unit):
        return nights.judge(nights.case(ms, conditions={"unit_id": unit}))

    night(10, None)
    assert past(night(10.1, "u1")) == [10]
    for _ in range(2):
        case = night(20, None)
        assert case.status == "failed" and "told no unit id" in case.warnings[0]
    assert past(night(20, "u1")) == [10, 10.1, 20, 20]


def test_a_history_that_starts_afresh_says_why_once(nights):
    nights.judge(nights.case(None, status="error", conditions={"settings_key": "unknown"}))
    assert not nights.judge(nights.case(10, conditions={"threads": 4})).warnings
    other = nights.case(40, conditions={"threads": 1, "settings_key": "other"})
    (warning,) = nights.judge(other).warnings
    assert "starts afresh" in warning and "threads" in warning
    assert not nights.judge(other).warnings and not nights.night(10).warnings


def test_each_shape_fed_has_its_own_series(nights):
    def night(ms, **shapes):
        return nights.judge(nights.case(ms, conditions={"fed_shapes": shapes}))

    night(10, ids=[1, 8])
    longer = night(200, ids=[1, 128])
    assert (longer.status, past(longer)) == ("passed", []) and "from 1x8 to 1x128" in longer.warnings[0]
    assert past(night(10, renamed=[1, 8])) == [10] and past(night(200, ids=[1, 128])) == [200]


@pytest.mark.parametrize(
    ("had_input", "fed", "made_up", "goes_on"),
    [
        (False, {"x": [1, 1], "mask": [1, 1]}, ["x", "mask"], True),
        (False, {"x": [1, 640], "mask": [1, 1]}, ["x", "mask"], False),
        (False, {"x": [1, 640], "mask": [1, 1]}, ["mask"], False),
        (True, {"x": [1, 640], "mask": [1, 1]}, ["mask"], True),
        (True, {"x": [1, 640], "mask": [1, 640]}, [], False),
    ],
)
def test_a_series_without_shapes_goes_on_if_it_was_fed_the_same(nights, had_input, fed, made_up, goes_on):
    nights.info = ModelInfo("onnx", inputs=tuple(TensorInfo(name, shape=(None, None)) for name in fed))
    old = nights.judge(nights.case(10, conditions={"input_hashes": {"x.npy": "h"} if had_input else {}}))
    new = nights.judge(nights.case(10, conditions={"fed_shapes": fed, "made_up": made_up}))
    assert (new.trend.series == old.trend.series, not new.warnings) == (goes_on, goes_on)


def answering(nights, index, placement="npu", photo="h", **fields):
    answer = InputResult(name="cat.jpg", topk=[Prediction(index=index)])
    conditions = {"input_hashes": {"cat.jpg": photo}}
    case = nights.case(10, inputs=[answer], placement=placement, conditions=conditions, **fields)
    return nights.judge(case).warnings


def test_a_changed_answer_warns_until_it_is_undone_or_accepted(nights):
    assert answering(nights, 285) == []
    for _ in range(3):
        output, placement = answering(nights, 281, "partial")
        assert f"since run {nights.runs[0]}: cat.jpg: top-1 from 285 to 281" in output
        assert "from npu to partial" in placement and "farm baseline" in placement
    assert answering(nights, 285) == [] and answering(nights, 7)
    nights.cli("baseline", CASE, "--why", "retrained")
    assert answering(nights, 7) == answering(nights, 9, photo="another") == []


def test_a_changed_answer_that_is_still_right_warns_once(nights):
    checks = [Check(name="top5", kind="answer", passed=True)]
    assert [len(answering(nights, index, checks=checks)) for index in (285, 281, 281)] == [0, 1, 0]


def test_a_known_failure_keeps_the_change_that_broke_it(nights):
    def night(driver, kernel, **fields):
        return nights.judge(
            nights.case(10, conditions={"versions": {"driver": driver, "kernel": kernel}}, **fields)
        )

    wrong = {"status": "failed", "checks": [Check(name="top1", passed=False)]}
    night("1", "5.4")
    night("2", "5.4", **wrong)
    trend = night("3", "6.1", **wrong).trend
    assert [(change.what, change.new) for change in trend.changes] == [("driver", "2")]
    assert trend.bad_runs == night("1", "5.4").trend.bad_runs == nights.runs[1:3]
    (series,) = json.loads(nights.cli("history", "--json", "-").stdout)["series"]
    assert series["first_bad_run"] is None


def test_a_failure_shows_the_limit_that_was_applied(nights):
    def limit(case):
        (check,) = case.checks
        return check.value, check.limit

    nights.night(10)
    assert [limit(case) for case in nights.many([13, 11.5])] == [(13, 12.5), (11.5, 11)]
    nights.cli("baseline", CASE, "--why", "meant")
    nights.model.write_text("10.5")
    assert limit(nights.night(11.5 * 1.05)) == pytest.approx((11.5 * 1.05, 11.5 * 1.01), abs=0.006)
