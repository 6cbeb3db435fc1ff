"""One night's verdicts: what history says, tested by re-runs and by an A/B test of the last good files."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.results import LatencyVerdict, Metric
from farm.results.trend import ABVerdict
from farm.stats.ab import ABResult, Measure, ab_test
from farm.stats.alarm import Point, Proof
from farm.stats.scale import JUMP, is_figure
from farm.stats.tracker import Tracker

RERUNS = 2
MOST_PAIRS = 60

_JUMP_IN_EVERY_RERUN = math.log(1.2) - 1e-9
_AB_CASES = 10  # a night's A/B is as careful as a gate of this many cases


class Entrant(NamedTuple):
    """One metric tonight, and its past."""

    metric: Metric
    point: Point
    tracker: Tracker


@dataclass
class Confirmation:
    verdict: LatencyVerdict = "learning"
    usual: float | None = None
    reruns: list[float] = field(default_factory=list)
    jump: bool = False
    doubted: bool = False
    ab: ABResult | None = None


def level(value: float, reruns: Sequence[float]) -> float:
    """The figure that history keeps of a night: with re-runs, the middle one, so a spike leaves no mark."""
    return statistics.median([value, *reruns]) if len(reruns) == RERUNS else value


def proof_of(jump: bool, ab: ABVerdict | None, doubted: bool) -> Proof | None:
    if ab == "worse":
        return "trial"
    if jump:
        return "board" if ab in ("same", "better") else "jump"
    return "doubt" if doubted else None


def judge_night(
    entrants: Mapping[str, Entrant],
    again: Measure | None,
    last_good: Measure | None,
    ab_timeout: float = math.inf,
) -> dict[str, Confirmation]:
    """Add tonight's figures to their trackers, after measuring more where any is in doubt.

    `again` runs tonight's files once more; `last_good` runs the last good files, if those differ.
    """
    nights = {name: _before(entrant) for name, entrant in entrants.items()}
    if again:
        high = {
            name: entrant
            for name, entrant in entrants.items()
            if not entrant.tracker.alarm and entrant.tracker.stands_out(entrant.point.value)
        }
        launches = [again() or {} for _ in range(RERUNS)] if high else []
        for name, entrant in high.items():
            _weigh_reruns(nights[name], entrant, [launch.get(name) for launch in launches])
    if again and last_good and not any(map(_is_still_bad, entrants.values())):
        metrics = {name: entrants[name].metric for name, night in nights.items() if night.usual is not None}
        deadline = time.monotonic() + ab_timeout
        results = ab_test(
            last_good, again, metrics, deadline=deadline, cases=_AB_CASES, most_pairs=MOST_PAIRS
        )
        for name, result in results.items():
            nights[name].ab = result
    for name, night in nights.items():
        _conclude(night, entrants[name], rerun=again is not None)
    return nights


def _before(entrant: Entrant) -> Confirmation:
    tracker = entrant.tracker
    tracker.ticks.see(entrant.point.value)
    baseline = tracker.baseline()
    return Confirmation(usual=tracker.scale.value(baseline.centre) if baseline else tracker.usual())


def _weigh_reruns(night: Confirmation, entrant: Entrant, values: list[float | None]) -> None:
    tracker, score = entrant.tracker, entrant.tracker.scale.score
    usual = tracker.usual()
    assert usual is not None
    night.reruns = [value for value in values if is_figure(value) and (tracker.scale.strict or value > 0)]
    if tracker.is_second_speed(level(entrant.point.value, night.reruns)):
        return
    night.doubted = all(map(tracker.stands_out, night.reruns))
    night.jump = (
        len(night.reruns) == RERUNS
        and score(level(entrant.point.value, night.reruns)) - score(usual) >= JUMP
        and min(map(score, night.reruns)) - score(usual) >= _JUMP_IN_EVERY_RERUN
    )


def _is_still_bad(entrant: Entrant) -> bool:
    """Whether tonight repeats a known regression with the same files, which no A/B could change."""
    _, point, tracker = entrant
    alarm = tracker.alarm
    if alarm is None or not alarm.firm:
        return False
    return point.files == alarm.last_bad.files and tracker.is_beyond(alarm.limit, point.value)


def _conclude(night: Confirmation, entrant: Entrant, *, rerun: bool) -> None:
    _, point, tracker = entrant
    proof = proof_of(night.jump, night.ab.verdict if night.ab else None, night.doubted)
    kept = point._replace(value=level(point.value, night.reruns)) if night.reruns else point
    night.verdict = tracker.add(kept, proof, point.value)
    if tracker.alarm:
        night.usual = tracker.alarm.usual
    elif night.doubted:
        night.verdict = "suspect"
    elif rerun and night.verdict == "suspect":
        night.verdict = "ok"
