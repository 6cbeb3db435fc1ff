"""One night's verdict: what history says, tested by re-runs and by a trial of the last good files."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from farm.results import ABTest, LatencyVerdict
from farm.stats.baseline import SMALLEST_CHANGE, is_latency
from farm.stats.paired import log_ratio, t_quantile
from farm.stats.tracker import Point, Proof, Tracker

RERUNS = 2
PAIRS = 6

_JUMP = 1.25 - 1e-9
_JUMP_IN_EVERY_RERUN = 1.2
_CONFIDENCE = 0.995  # one side of a two-sided 0.99
_TRIAL_DEVIATIONS = 1.5
_SPARE_PAIRS = 3
_SPIKE_DEVIATIONS = 3.5

Measure = Callable[[], float | None]


@dataclass
class Confirmation:
    verdict: LatencyVerdict = "learning"
    from_ms: float | None = None
    reruns_ms: list[float] = field(default_factory=list)
    trial: ABTest | None = None
    jump: bool = False
    trial_spoiled: bool = False


def level(ms: float, reruns_ms: Sequence[float]) -> float:
    """The figure that history keeps of a night: with re-runs, the middle one, so a spike leaves no mark."""
    return statistics.median([ms, *reruns_ms]) if len(reruns_ms) == RERUNS else ms


def proof_of(jump: bool, trial: ABTest | None, doubted: bool) -> Proof | None:
    if trial and trial.slower:
        return "trial"
    if jump:
        return "board" if trial else "jump"
    return "doubt" if doubted else None


def judge_night(
    tracker: Tracker, point: Point, again: Measure | None, last_good: Measure | None
) -> Confirmation:
    """Add tonight's run to `tracker`, after measuring more where it is in doubt.

    `again` runs tonight's files once more; `last_good` runs the last good files, if those differ.
    """
    tracker.ticks.see(point.ms)
    baseline, usual = tracker.baseline(), tracker.usual_ms()
    night = Confirmation(from_ms=baseline.ms if baseline else usual)
    doubted = False
    if again and usual and not tracker.alarm:

        def stands_out(ms: float) -> bool:
            jumps = ms >= usual * _JUMP and not tracker.is_flicker(usual, ms)
            return jumps or bool(baseline and baseline.is_suspect(ms))

        if stands_out(point.ms):
            night.reruns_ms = [ms for ms in (again() for _ in range(RERUNS)) if is_latency(ms)]
            doubted = all(map(stands_out, night.reruns_ms))
            point = point._replace(ms=level(point.ms, night.reruns_ms))
            night.jump = _is_jump(usual, point.ms, night.reruns_ms)
        if last_good and baseline and baseline.excess(point.ms) > baseline.margin(_TRIAL_DEVIATIONS):
            night.trial = paired_trial(last_good, again, baseline.deviation)
            night.trial_spoiled = night.trial is None
    night.verdict = tracker.add(point, proof_of(night.jump, night.trial, doubted))
    if tracker.alarm:
        night.from_ms = tracker.alarm.from_ms
    elif doubted:
        night.verdict = "suspect"
    elif again and night.verdict == "suspect":
        night.verdict = "ok"
    return night


def _is_jump(usual: float, ms: float, reruns_ms: list[float]) -> bool:
    return len(reruns_ms) == RERUNS and ms >= usual * _JUMP and min(reruns_ms) >= usual * _JUMP_IN_EVERY_RERUN


def paired_trial(old: Measure, new: Measure, deviation: float) -> ABTest | None:
    """Alternate old and new files, and test whether the new are slower. None if too few runs were valid."""
    pairs: list[tuple[float, float]] = []
    tries = PAIRS + _SPARE_PAIRS
    for turn in range(tries):
        # Each side goes first in turn, so that a board that warms up favours neither.
        if turn % 2:
            new_ms, old_ms = new(), old()
        else:
            old_ms, new_ms = old(), new()
        if is_latency(old_ms) and is_latency(new_ms):
            pairs.append((old_ms, new_ms))
        spare = tries - turn - 1
        if len(pairs) + spare < PAIRS:
            return None
        if len(pairs) == PAIRS and not (spare and _drop_spike(pairs, deviation)):
            break
    if len(pairs) < PAIRS:
        return None
    olds, news = ([pair[side] for pair in pairs] for side in (0, 1))
    mean, error = log_ratio(news, olds)
    slower = mean > max(SMALLEST_CHANGE, t_quantile(_CONFIDENCE, PAIRS - 1) * error)
    return ABTest(old_ms=olds, new_ms=news, slower=slower)


def _drop_spike(pairs: list[tuple[float, float]], deviation: float) -> bool:
    """Remove a pair with a run far above the others of its own side: one spike would blind the t-test."""
    middles = [statistics.median(side) for side in zip(*pairs, strict=True)]

    def spike(pair: tuple[float, float]) -> float:
        return max(math.log(ms / middle) for ms, middle in zip(pair, middles, strict=True))

    worst = max(pairs, key=spike)
    if spike(worst) <= _SPIKE_DEVIATIONS * deviation:
        return False
    pairs.remove(worst)
    return True
