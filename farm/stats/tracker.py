"""The verdict on a latency from the runs before it. docs/nightly.md describes the method."""

import math
import statistics
from bisect import insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from farm.results import LatencyVerdict
from farm.stats.baseline import SUSPECT_DEVIATIONS, Baseline, Ticks, is_latency

LEARNING_RUNS = 20
CLEARING_RUNS = 3

_WINDOW = 5
# Tuned with benchmarks/regression.py. The threshold is over clip less slack, so one run never suffices.
_CLIP = 3.0
_SLACK = 1.0
_THRESHOLD = 3.9
_BACK_DEVIATIONS = 2
_BACK_WITHOUT_STATISTICS = math.log(1.1)

# What a night's own measurements showed: a large slowdown that re-runs confirmed ("jump"), one that the
# last good files shared ("board"), an A/B trial that the new files lost ("trial"), or a slowdown that
# re-runs neither refuted nor proved ("doubt").
Proof = Literal["jump", "board", "trial", "doubt"]


class Point(NamedTuple):
    """One run's latency. `files` names its model and runtime files; `offset` is its place in the record."""

    ms: float
    run: str = ""
    files: str | None = None
    offset: int = 0


@dataclass
class Alarm:
    from_ms: float
    limit_ms: float  # at or under this, the latency is back
    last_good: Point
    first_bad: Point
    last_bad: Point
    raised_in: str
    firm: bool = True  # otherwise it waits for the next run to agree
    proved: bool = True  # otherwise only the CUSUM speaks for it, and no later run has agreed
    back: list[Point] = field(default_factory=list)


@dataclass
class Tracker:
    """Takes one case's runs, oldest first. It can be stored, so that a new run needs no replay."""

    settled: list[float] = field(default_factory=list)  # the baseline's logarithms, sorted
    first_settled: Point | None = None
    last_settled: Point | None = None
    waiting: list[Point] = field(default_factory=list)  # too new for the baseline
    faster: list[Point] = field(default_factory=list)  # an improvement, until it is long enough to learn
    since_faster: int = 0
    alarm: Alarm | None = None
    ticks: Ticks = field(default_factory=Ticks)

    def baseline(self) -> Baseline | None:
        """What the next run is held against; None while there are too few runs."""
        if len(self.settled) < LEARNING_RUNS - _WINDOW:
            return None
        return Baseline.of(self.settled, self.ticks.ms)

    def usual_ms(self) -> float | None:
        """The level that a large slowdown is measured from. It needs only one run."""
        newest = (self.faster if self.faster and not self.since_faster else self.waiting)[-_WINDOW:]
        if not newest:
            return None
        lately = statistics.median_high(point.ms for point in newest if point.files == newest[-1].files)
        return min(lately, math.exp(self.settled[len(self.settled) // 2])) if self.settled else lately

    def is_flicker(self, usual_ms: float, ms: float) -> bool:
        """Whether `ms` is only the next figure that the tool can print, and good runs have shown it too."""
        if ms - usual_ms > 1.5 * (self.ticks.stated or 0):
            return False
        return math.log(ms) in self.settled or any(point.ms == ms for point in self.waiting)

    def add(self, point: Point, proof: Proof | None = None) -> LatencyVerdict:
        self.ticks.see(point.ms)
        if self.alarm:
            if verdict := self._follow(self.alarm, point):
                return verdict
            proof = None
        baseline = self.baseline()
        if proof == "doubt" and baseline is None:
            return "suspect"  # and not learnt: among so few runs it would pass for usual
        self.alarm = self._raise_alarm(baseline, point, None if proof == "doubt" else proof)
        if self.alarm:
            self.faster = []
            return "regressed"
        if baseline and self._improves(baseline, point):
            return "improved"
        self._keep(point)
        if baseline is None:
            return "learning"
        return "suspect" if baseline.is_suspect(point.ms) else "ok"

    def restart(self, points: Iterable[Point]) -> None:
        """Forget the past, and learn from these runs."""
        self.settled, self.waiting, self.faster = [], [], []
        self.first_settled = self.last_settled = self.alarm = None
        for point in points:
            self._keep(point)

    def settle(self, point: Point) -> None:
        insort(self.settled, math.log(point.ms))
        if self.last_settled:
            self.ticks.see_step(abs(point.ms - self.last_settled.ms))
        self.first_settled = self.first_settled or point
        self.last_settled = point

    def _keep(self, point: Point) -> None:
        self.waiting.append(point)
        if len(self.waiting) == _WINDOW:
            self.settle(self.waiting.pop(0))

    def _follow(self, alarm: Alarm, point: Point) -> LatencyVerdict | None:
        """The verdict while the baseline is frozen; None when this run clears the alarm."""
        if point.ms > alarm.limit_ms:
            alarm.firm = alarm.proved = True
            alarm.last_bad, alarm.back = point, []
            return "regressed"
        if alarm.firm and len(alarm.back) + 1 < CLEARING_RUNS:
            alarm.back.append(point)
            # Other files and the old latency are a mend, not luck: nobody should wait two nights for green.
            return "regressed" if alarm.proved and point.files == alarm.last_bad.files else "ok"
        for earlier in alarm.back:
            self._keep(earlier)
        self.alarm = None
        return None

    def _raise_alarm(self, baseline: Baseline | None, point: Point, proof: Proof | None) -> Alarm | None:
        if baseline and proof != "trial" and (count := _shifted(baseline, [*self.waiting, point], 1)):
            alarm = self._alarm(baseline, [*self._take_newest(count - 1), point])
            alarm.proved = proof is not None
            return alarm
        usual = self.usual_ms() if proof else None
        if usual is None:
            return None
        if baseline and baseline.is_high(point.ms):
            alarm = self._alarm(baseline, [point])
        else:
            last_good = self._newest()
            alarm = Alarm(
                usual, usual * math.exp(_BACK_WITHOUT_STATISTICS), last_good, point, point, point.run
            )
        alarm.firm = proof == "trial" or (proof == "jump" and point.files != alarm.last_good.files)
        return alarm

    def _alarm(self, baseline: Baseline, bad: list[Point]) -> Alarm:
        # A small regression lies partly within the baseline's own spread, and must not clear by luck.
        halfway = statistics.fmean(baseline.excess(point.ms) for point in bad) / 2
        margin = min(max(halfway, baseline.margin(_BACK_DEVIATIONS)), baseline.margin(SUSPECT_DEVIATIONS))
        return Alarm(
            baseline.ms, baseline.ms * math.exp(margin), self._newest(), bad[0], bad[-1], bad[-1].run
        )

    def _newest(self) -> Point:
        if self.faster and not self.since_faster:
            return self.faster[-1]
        newest = self.waiting[-1] if self.waiting else self.last_settled
        assert newest
        return newest

    def _take_newest(self, count: int) -> list[Point]:
        self.waiting, taken = self.waiting[:-count], self.waiting[-count:]
        return taken

    def _improves(self, baseline: Baseline, point: Point) -> bool:
        """Faster runs are set aside, and become the baseline once there are enough of them."""
        if not self.faster and (count := _shifted(baseline, [*self.waiting, point], -1)):
            self.faster = self._take_newest(count - 1)
        if not self.faster:
            return False
        if -baseline.excess(point.ms) <= baseline.margin(1):
            self.since_faster += 1
            if self.since_faster >= CLEARING_RUNS:
                self.faster = []
            return False
        self.faster.append(point)
        self.since_faster = 0
        if len(self.faster) >= LEARNING_RUNS:
            self.restart(self.faster)
        return True


def _shifted(baseline: Baseline, window: list[Point], direction: int) -> int:
    """The CUSUM: how many of the newest runs have moved in this direction, or 0 if that is not shown."""
    margin = baseline.margin(1)
    if len(window) < 2 or any(direction * baseline.excess(point.ms) <= margin for point in window[-2:]):
        return 0
    scores = [direction * baseline.excess(point.ms) / baseline.deviation for point in window]
    total = 0.0
    for score in scores:
        total = max(0.0, total + min(score, _CLIP) - _SLACK)
    if total <= _THRESHOLD:
        return 0
    capped = [min(score, max(scores[-1], _CLIP)) for score in scores]
    return max(range(2, len(window) + 1), key=lambda count: sum(capped[-count:]) / math.sqrt(count))


def judge_latency(values: Sequence[float], *, resolution_ms: float | None = None) -> LatencyVerdict:
    """The verdict on the last of one case's latencies, which are in milliseconds, oldest first.

    Earlier values that are missing, NaN, infinite or not above zero are nights without a measurement.
    Such a last value has no verdict, and raises ValueError. `resolution_ms` is one tick of the tool's
    printed figures; without it, the decimals of the values stand in.
    """
    latencies = [_number(value) for value in values]
    if latencies and not is_latency(latencies[-1]):
        raise ValueError(f"the last latency is {latencies[-1]}; it must be finite and above zero")
    tracker = Tracker(ticks=Ticks(stated=resolution_ms))
    verdict: LatencyVerdict = "learning"
    for ms in filter(is_latency, latencies):
        verdict = tracker.add(Point(ms))
    return verdict


def _number(value: float | None) -> float:
    # pandas.NA is told by its name, so that pandas need not be imported.
    return math.nan if value is None or type(value).__name__ == "NAType" else float(value)
