"""The measuring loop, on a board that needs no process."""

import subprocess
from dataclasses import FrozenInstanceError
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import Cancelled, CaseFailure, LabError, LinkError
from farm.runner.measure import alternating, measure
from tests.runner.fakes import FakeRig, plan, printed

LOST = LinkError("the link was lost")
HOT = "90 °C"
PHASES = ["connect", "watch", "deploy", "run", "finish"]


@pytest.fixture(autouse=True)
def no_process(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))


def measured(tmp_path, rig, **keys):
    return measure(rig, [plan(tmp_path, **keys)])[0]


def test_each_launch_is_a_fresh_command_and_the_worst_one_is_judged(tmp_path):
    rig = FakeRig(run=[printed(2), printed(9), printed(3)])
    result = measured(tmp_path, rig, runs=3, expect={"max_ms": 5, "top1": "285"}).finished()
    assert (result.status, result.runs_ms, result.answer, result.attempts) == (
        "failed",
        [2, 9, 3],
        "right",
        1,
    )
    assert "9 ms" in result.reason and rig.steps.count("watch") == 1
    assert (tmp_path / result.evidence["dmesg"]).read_bytes() == b"npu: oops"


@pytest.mark.parametrize("phase", PHASES)
def test_a_lost_link_is_recovered_and_retried_once(tmp_path, phase):
    once = measured(tmp_path, FakeRig(**{phase: [LOST]})).result
    assert (once.status, once.attempts, once.runs_ms) == ("passed", 2, [2])
    assert (once.retries[0].reason, once.retries[0].recovery) == (str(LOST), ["reconnect: the board is back"])
    twice = measured(tmp_path, rig := FakeRig(**{phase: [LOST, LOST]})).result
    assert (twice.status, twice.reason, twice.attempts, twice.runs_ms) == ("error", str(LOST), 2, [])
    assert rig.steps.count("recover") == 2


def test_a_link_lost_in_the_labelled_set_is_retried(tmp_path):
    for name in ("a.bin", "b.bin"):
        (tmp_path / name).write_text(name)
    (tmp_path / "set.txt").write_text("a.bin 285\nb.bin 285\n")
    keys = {"inputs": ["a.bin"], "expect": {"accuracy": {"dataset": "set.txt", "min_top1": 1}}}
    result = measured(tmp_path, FakeRig(run=[printed(), LOST]), **keys).result
    assert (result.status, result.attempts, result.accuracy.images) == ("passed", 2, 2)
    result = measured(tmp_path, FakeRig(run=[printed(), LOST] * 2), **keys).result
    assert (result.status, result.accuracy) == ("error", None)


def test_a_retry_keeps_nothing_of_the_attempt_before(tmp_path):
    rig = FakeRig(run=[printed(50, memory=99), LOST])
    result = measured(tmp_path, rig, runs=2, expect={"metrics": {"peak_memory": {"max": 20}}}).result
    assert (result.status, result.runs_ms, result.metrics["peak_memory"].runs) == ("passed", [2, 2], [10, 10])


def test_a_wrong_answer_stands_though_the_link_is_lost_after_it(tmp_path):
    rig = FakeRig(run=[printed(top1=7), LOST])
    result = measured(tmp_path, rig, runs=2, expect={"top1": "285"}).result
    assert (result.status, result.answer, result.attempts) == ("failed", "wrong", 1)
    assert "recover" in rig.steps


def test_a_board_that_stays_down_is_not_retried(tmp_path):
    result = measured(tmp_path, FakeRig(run=[LOST], recover=[LabError("b is quarantined")])).result
    assert (result.status, result.reason, result.attempts) == ("error", "b is quarantined", 1)


@pytest.mark.parametrize(
    ("error", "status"),
    [(CaseFailure("crashed"), "failed"), (LabError("busy"), "error"), (KeyError("bug"), "error")],
)
def test_other_faults_end_their_own_case_at_once(tmp_path, error, status):
    rig = FakeRig(run=[error])
    first, second = measure(rig, [plan(tmp_path, "a", runs=3), plan(tmp_path, "b")])
    assert (first.result.status, first.figures, second.result.status) == (status, None, "passed")
    assert rig.commands == ["a", "b"] and "recover" not in rig.steps


def test_cancelling_is_no_fault_of_a_case(tmp_path):
    with pytest.raises(Cancelled):
        measured(tmp_path, FakeRig(run=[Cancelled("stopped")]))


def test_throttling_is_retried_once_and_excuses_only_times(tmp_path):
    slow = {"run": [printed(9)] * 2, "finish": [HOT] * 2}
    cooled = measured(tmp_path, FakeRig(run=[printed(9)], finish=[HOT]), expect={"max_ms": 5}).result
    assert (cooled.status, cooled.runs_ms, cooled.retries[0].status) == ("passed", [2], "invalid")
    hot = measured(tmp_path, FakeRig(**slow), expect={"max_ms": 5})
    assert (hot.result.status, hot.result.attempts, hot.figures) == ("invalid", 2, None)
    wrong = measured(tmp_path, FakeRig(**slow), expect={"top1": "7"}).result
    assert (wrong.status, wrong.attempts) == ("failed", 1)


def test_a_throttled_case_that_breaks_a_memory_limit_has_no_fair_times(tmp_path):
    expect = {"metrics": {"peak_memory": {"max": 5}}}
    hot, cool = (measured(tmp_path, FakeRig(finish=[heat]), expect=expect).result for heat in (HOT, None))
    assert [(one.status, one.has_fair_figures) for one in (hot, cool)] == [
        ("failed", False),
        ("failed", True),
    ]


def test_a_lost_link_and_throttling_each_get_their_own_retry(tmp_path):
    result = measured(tmp_path, FakeRig(run=[LOST], finish=[HOT])).result
    assert (result.status, [retry.status for retry in result.retries]) == ("passed", ["error", "invalid"])


def test_a_lost_lease_voids_even_a_wrong_answer(tmp_path):
    result = measured(tmp_path, FakeRig(lease=[False]), expect={"top1": "7"}).result
    assert (result.status, result.answer) == ("invalid", "unchecked")


def test_pairs_alternate_and_share_a_retry(tmp_path):
    rig = FakeRig(run=[printed(), LOST])
    pair = measure(rig, [plan(tmp_path, "a"), plan(tmp_path, "b")], partial(alternating, rounds=3))
    assert "".join(rig.commands) == "ab" + "abbaab"
    assert [(side.result.attempts, len(side.result.runs_ms)) for side in pair] == [(2, 3), (2, 3)]


def test_a_plan_that_cannot_run_touches_no_board(tmp_path):
    (tmp_path / "empty.onnx").touch()
    plans = [plan(tmp_path, "a", skip="later"), plan(tmp_path, "b", model="empty.onnx")]
    rig = FakeRig()
    assert [one.result.status for one in measure(rig, plans)] == ["skipped", "failed"]
    assert rig.steps == []


def test_a_further_plan_runs_the_timed_input_and_is_never_retried(tmp_path):
    first = measured(tmp_path, FakeRig(), inputs=["a.bin", "b.bin"], runs=2, expect={"top1": "285"})
    (again,) = measure(rig := FakeRig(), [first.again(once=True)])
    assert (again.result.status, len(rig.commands), again.figures["latency"]) == ("passed", 1, 2)
    (soaked,) = measure(rig := FakeRig(), [first.again(soaking=True)])
    assert (soaked.result.status, len(rig.commands)) == ("passed", 2)
    for script, status in (({"run": [LOST]}, "error"), ({"finish": [HOT]}, "invalid")):
        (lost,) = measure(FakeRig(**script), [first.again()])
        assert (lost.result.status, lost.result.attempts, lost.figures) == (status, 1, None)
        assert first.with_further(lost, "in a re-run").result.status == "passed"


@pytest.mark.parametrize(
    "later", [printed(top1=7), printed(on="CPU"), printed(ms=9), "on NPU\nclass 285 1\n"]
)
def test_a_further_launch_is_held_to_every_limit(tmp_path, later):
    first = measured(tmp_path, FakeRig(), expect={"top1": "285", "max_ms": 5})
    (again,) = measure(FakeRig(run=[later]), [first.again()])
    whole = first.with_further(again, "in a re-run").result
    assert (first.result.status, whole.status) == ("passed", "failed")
    assert whole.reason.startswith("in a re-run: ")


def test_other_files_are_timed_with_nothing_expected_of_them(tmp_path):
    (tmp_path / "old.so").write_text("old")
    first = measured(tmp_path, FakeRig(), expect={"top1": "285", "max_ms": 5})
    (old,) = measure(FakeRig(run=[printed(9, top1=7)]), [first.plan.with_files(None, (tmp_path / "old.so",))])
    assert (old.figures["latency"], list(old.result.conditions.runtime_hashes)) == (9, ["old.so"])
    with pytest.raises(FrozenInstanceError):
        first.plan.launches = 2


def test_the_record_names_the_bytes_that_ran(tmp_path):
    (library := tmp_path / "lib.so").write_text("1")
    planned = plan(tmp_path, files=["lib.so"])
    library.write_text("22")
    (first,) = measure(FakeRig(), [planned])
    assert first.result.status == "passed"
    assert first.result.conditions.runtime_hashes != planned.files.hashes.runtime
    (during,) = measure(FakeRig(deploy=[partial(library.write_text, "333")]), [planned])
    (further,) = measure(FakeRig(), [first.again()])
    assert all(
        one.result.status == "error" and "lib.so changed" in one.result.reason for one in (during, further)
    )


LAUNCHES = [printed(), printed(top1=7), printed(ms=9), printed(on="CPU"), "", LOST, CaseFailure("crashed")]


@settings(max_examples=150)
@given(
    launches=st.lists(st.sampled_from(LAUNCHES), max_size=6),
    finish=st.lists(st.sampled_from([None, HOT, LOST]), max_size=3),
)
def test_a_pass_takes_one_whole_attempt_with_nothing_wrong(tmp_path, launches, finish):
    rig = FakeRig(run=launches, finish=finish)
    result = measured(tmp_path, rig, runs=2, expect={"top1": "285", "max_ms": 5}).result
    ran = (launches + [printed()] * 6)[: rig.steps.count("run")]
    ended = (finish + [None] * 3)[: rig.steps.count("finish")]
    assert result.attempts == rig.steps.count("connect") <= 3
    if result.status == "passed":
        assert ran[-2:] == [printed()] * 2 and ended[-1] is None
        assert printed(top1=7) not in ran and printed(on="CPU") not in ran
    else:
        assert set(ran) != {printed()} or any(ended)


def test_a_metric_that_one_launch_lacks_has_no_median(tmp_path):
    result = measured(tmp_path, FakeRig(run=[printed(), printed(memory=0), printed(memory=0)]), runs=3).result
    assert "peak_memory" not in result.metrics and "cannot be 0" in result.warnings[0]
