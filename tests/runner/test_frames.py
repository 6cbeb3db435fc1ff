"""A stream's figures, against a plain loop and against cases worked out on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import CaseFailure
from farm.results import Latency
from farm.runner import frames as module
from farm.runner.frames import MOST_POINTS, Frames, queued

TIMES = st.lists(st.floats(0.01, 500), min_size=1, max_size=200)


def figures(ms, fps=None, waited=None):
    frames = Frames(fps)
    frames.add(ms, waited)
    frames.end_process(0, 1e6)
    summary, fifths, metrics, stream = frames.figures(1, origin=0)
    return summary, fifths, {metric.name: metric.value for metric in metrics}, stream


@given(TIMES, st.floats(1, 1000))
def test_the_queue_agrees_with_a_plain_loop(ms, fps):
    due, free, expected = np.arange(len(ms)) * 1000 / fps, 0, []
    for moment, own in zip(due, ms, strict=True):
        free = max(free, moment) + own
        expected.append(free - moment)
    assert queued(np.array(ms), due) == pytest.approx(expected, abs=1e-6)


@given(TIMES, st.floats(1, 1000), st.floats(1, 5))
def test_a_slower_tool_is_never_less_late(ms, fps, factor):
    fast, slow = (figures([own * scale for own in ms], fps)[2] for scale in (1, factor))
    assert 0 <= fast["late_frames"] <= slow["late_frames"] <= 1
    assert 0 < slow["sustained_fps"] <= fps


def test_one_stall_shows_in_the_frames_tail_and_not_in_the_calls():
    ms = [5.0] * 1000
    ms[99] += 500
    summary, _, metrics, _ = figures(ms, 100)
    # The backlog drains by 5 ms a frame, so the 11th slowest frame waited 50 ms less than the stalled one.
    assert (summary.p99, metrics["p99"], metrics["late_frames"]) == (5, 455, 0.099)
    assert summary.model_dump(exclude={"std"}) == Latency.of(ms).model_dump(exclude={"std"})


def test_a_slow_end_shows_in_the_fifths_the_rate_and_the_time_line():
    _, fifths, metrics, stream = figures([20] * 600 + [90] * 400, 30)
    assert (fifths, metrics["late_frames"]) == ([20, 20, 90, 90, 90], 0.4)  # the slow end is most of its time
    assert metrics["sustained_fps"] == pytest.approx(1000 / 90)
    assert (stream.slowed_from_ms, stream.slowed_to_ms, len(stream.points)) == (20, 90, MOST_POINTS)
    assert stream.slowed_at_s - stream.points[0].at_s == pytest.approx(20, abs=0.2)


def test_a_tool_that_just_keeps_up_is_never_late_and_never_slowed():
    _, _, metrics, stream = figures([1000 / 30] * 3000, 30)
    assert (metrics["late_frames"], metrics["sustained_fps"], stream.slowed_at_s) == (0, 30, None)
    assert figures([1] * 3000, 30)[2]["sustained_fps"] == 30


def test_frames_that_a_paced_tool_never_reached_are_late():
    """It answers 100 frames on time, and hangs for 10 s on the next. The stream ends there."""
    metrics = figures([1] * 100 + [10_000], 100, waited=[0] * 101)[2]
    assert metrics["late_frames"] == pytest.approx(1000 / 1100, abs=0.002)
    assert metrics["p99"] > 9800 and metrics["sustained_fps"] < 1


def test_back_to_back_nothing_is_late_and_too_few_frames_give_no_tail():
    assert figures([10] * 999)[2] == {"sustained_fps": 100, "p90": 10}


@pytest.mark.parametrize("ms", [-1, float("nan"), float("inf")])
def test_an_impossible_time_is_refused(ms):
    with pytest.raises(CaseFailure, match="negative or not a number"):
        Frames(30).add([1, ms])


def test_the_number_of_frames_has_a_limit(monkeypatch):
    monkeypatch.setattr(module, "MAX_FRAMES", 10)
    with pytest.raises(CaseFailure, match="limit of 10 frames"):
        Frames(None).add_window(1, 10**12)


@given(st.lists(st.floats(0.01, 30), min_size=1, max_size=200))
def test_with_no_late_frame_the_rate_is_the_one_asked_for(ms):
    assert figures(ms, 30, waited=[1] * len(ms))[2]["sustained_fps"] == 30
