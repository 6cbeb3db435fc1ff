"""One night's verdicts: what history says, tested by re-runs and by an A/B test of the last good files."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.results import Metric
from farm.results.trend import ABVerdict, TrendVerdict
from farm.stats.ab import ABResult, Figures, PairedTest
from farm.stats.baseline_state import Point
from farm.stats.scale import JUMP, is_figure
from farm.stats.tracker import Proof, Tracker

RERUNS = 2
MOST_PAIRS = 60
SMALLEST_SUM_OF_CHANGES = 0.03  # against the baseline's own files, which many changes lie between

_JUMP_IN_EVERY_RERUN = math.log(1.2) - 1e-9
_TAIL_JUMP = math.log(2)
_AB_CASES = 10  # a night's A/B is as careful as a gate of this many cases


class TrackedFigure(NamedTuple):
    """One metric tonight, and its past."""

    metric: Metric
    point: Point
    tracker: Tracker


@dataclass
class Confirmation:
    """One metric's verdict tonight, and the launches behind it."""

    verdict: TrendVerdict = "learning"
    usual: float | None = None
    reruns: list[float] = field(default_factory=list)
    jump: bool = False
    doubted: bool = False  # no re-run refuted it
    unconfirmed: bool = False  # a large loss, whose re-runs could not be measured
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


class NightlyTest:
    """Says which launches tonight's figures call for, and then adds the figures to their trackers.

    The job makes `reruns_wanted` launches, then runs `paired_test` if the files have changed, and concludes.
    A job that may not launch concludes at once.
    """

    def __init__(self, figures: Mapping[str, TrackedFigure]) -> None:
        self._tails = {name: figure for name, figure in figures.items() if figure.metric.is_tail}
        self._figures = figures = {name: one for name, one in figures.items() if name not in self._tails}
        self._found = {name: _before(figure) for name, figure in figures.items()}
        self._reruns: list[Figures] = []
        self.in_doubt = [
            name
            for name, (_, point, tracker) in figures.items()
            if not tracker.alarm and (tracker.stands_out(point.value) or tracker.suspects_a_step())
        ]

    @property
    def reruns_wanted(self) -> int:
        return RERUNS - len(self._reruns) if self.in_doubt else 0

    def add_rerun(self, figures: Figures | None) -> None:
        """None if the launch gave no figures to trust."""
        self._reruns.append(figures or {})

    def paired_test(self, smallest: float = 0) -> PairedTest:
        """Tonight's files against earlier ones. It wants no pair where it could change nothing."""
        is_known = any(map(_is_still_bad, self._figures.values()))
        names = [] if is_known else [name for name, found in self._found.items() if found.usual is not None]
        metrics = {name: self._figures[name].metric for name in names}
        return PairedTest(metrics, cases=_AB_CASES, most_pairs=MOST_PAIRS, smallest=smallest)

    def conclude(self, ab: Mapping[str, ABResult], *, may_launch: bool = True) -> dict[str, Confirmation]:
        for name, found in self._found.items():
            if self._reruns and name in self.in_doubt:
                _weigh_reruns(found, self._figures[name], [launch.get(name) for launch in self._reruns])
            found.ab = ab.get(name)
            _conclude(found, self._figures[name], rerun=may_launch)
        return self._found | {name: _judge_tail(figure) for name, figure in self._tails.items()}


def _before(figure: TrackedFigure) -> Confirmation:
    tracker = figure.tracker
    tracker.ticks.see(figure.point.value)
    baseline = tracker.baseline()
    return Confirmation(usual=tracker.scale.value(baseline.centre) if baseline else tracker.usual())


def _judge_tail(figure: TrackedFigure) -> Confirmation:
    """A tail is too noisy to fail on or to launch for. It is suspect once it doubles, or stays worse."""
    found, (_, point, tracker) = _before(figure), figure
    score = tracker.scale.score
    doubled = found.usual is not None and score(point.value) - score(found.usual) >= _TAIL_JUMP
    verdict = tracker.add(point, "doubt" if doubled else None)
    found.verdict = (
        "suspect" if doubled or verdict == "regressed" else "ok" if verdict == "suspect" else verdict
    )
    found.usual = tracker.alarm.usual if tracker.alarm else found.usual
    return found


def _weigh_reruns(found: Confirmation, figure: TrackedFigure, values: list[float | None]) -> None:
    tracker, score = figure.tracker, figure.tracker.scale.score
    usual = tracker.usual()
    assert usual is not None
    found.reruns = [value for value in values if is_figure(value) and (tracker.scale.strict or value > 0)]
    if tracker.is_second_speed(level(figure.point.value, found.reruns)):
        return
    found.doubted = all(map(tracker.stands_out, [figure.point.value, *found.reruns]))
    is_large = score(figure.point.value) - score(usual) >= JUMP
    found.unconfirmed = is_large and found.doubted and len(found.reruns) < RERUNS
    found.jump = (
        len(found.reruns) == RERUNS
        and score(level(figure.point.value, found.reruns)) - score(usual) >= JUMP
        and min(map(score, found.reruns)) - score(usual) >= _JUMP_IN_EVERY_RERUN
    )


def _is_still_bad(figure: TrackedFigure) -> bool:
    """Whether tonight repeats a known regression with the same files, which no A/B could change."""
    _, point, tracker = figure
    alarm = tracker.alarm
    if alarm is None or not alarm.firm:
        return False
    return point.files == alarm.last_bad.files and tracker.is_beyond(alarm.limit, point.value)


def _conclude(found: Confirmation, figure: TrackedFigure, *, rerun: bool) -> None:
    _, point, tracker = figure
    proof = proof_of(found.jump, found.ab.verdict if found.ab else None, found.doubted)
    kept = point._replace(value=level(point.value, found.reruns)) if found.reruns else point
    found.verdict = tracker.add(kept, proof, point.value)
    if tracker.alarm:
        found.usual = tracker.alarm.usual
    elif found.doubted:
        found.verdict = "suspect"
    elif rerun and found.verdict == "suspect":
        found.verdict = "ok"
