"""The verdict on a time or a resource from the runs before it. docs/nightly.md describes the method.

"Slower" and "faster" stand for worse and better, whichever way the metric runs.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.results import LatencyVerdict
from farm.stats.alarm import CLEARING_RUNS, Alarm, Point, Proof
from farm.stats.baseline import SMALLEST_DEVIATION, SUSPECT_DEVIATIONS, Baseline, Ticks, is_latency
from farm.stats.cusum import shifted
from farm.stats.scale import JUMP, Scale
from farm.stats.speeds import FEWEST_VISITS, Speeds, is_stuck, visits

LEARNING_RUNS = 20

_WINDOW = 5
_BACK_DEVIATIONS = 2
_BACK_WITHOUT_STATISTICS = math.log(1.1)
_ALIKE_WITHOUT_STATISTICS = math.log(1.06)
_APART_DEVIATIONS = 3.5
_GLIMPSES = 30
_YOUNG_RUNS = 25


class _Fit(NamedTuple):
    middle: float | None
    baseline: Baseline | None = None
    speeds: Speeds | None = None


@dataclass
class Tracker:
    """Takes one metric's runs, oldest first. It can be stored, so that a new run needs no replay."""

    scale: Scale = field(default_factory=Scale)
    ticks: Ticks = field(default_factory=Ticks)
    settled: list[float] = field(default_factory=list)  # the baseline's scores
    first_settled: Point | None = None
    last_settled: Point | None = None
    waiting: list[Point] = field(default_factory=list)  # too new for the baseline
    faster: list[Point] = field(default_factory=list)  # an improvement, until it is long enough to learn
    since_faster: int = 0
    slower: list[Point] = field(default_factory=list)  # at a known slower speed, until a fast run follows
    glimpses: list[float] = field(default_factory=list)  # slow scores that did not last
    alarm: Alarm | None = None

    def __post_init__(self) -> None:
        self._fitted: tuple[object, _Fit] = (None, _Fit(None))

    def baseline(self) -> Baseline | None:
        """What the next run is held against: the slower of two speeds, and None while runs are too few."""
        return self._fit().baseline

    def usual(self) -> float | None:
        """The level that a large slowdown is measured from. It needs only one run."""
        middle, _, speeds = self._fit()
        if speeds and not self.faster:
            return self.scale.value(speeds.slow.centre)
        newest = (self.faster if self.faster and not self.since_faster else self.waiting)[-_WINDOW:]
        if not newest:
            return None
        alike = sorted(
            (point.value for point in newest if point.files == newest[-1].files), key=self.scale.score
        )
        lately = alike[len(alike) // 2]
        gain = 0 if middle is None else middle - self.scale.score(lately)
        if middle is None or 0 <= gain < _BACK_WITHOUT_STATISTICS:
            return lately
        # A faster level that has come and gone before is a second speed, and no gain that could be lost.
        past = self.settled + self._scores(self.waiting)
        is_gain = gain > 0 and not visits(seen < middle - gain / 2 for seen in past)
        return lately if is_gain else self.scale.value(middle)

    def stands_out(self, value: float) -> bool:
        """Whether a figure is worth measuring again."""
        score, baseline, usual = self.scale.score(value), self.baseline(), self.usual()
        if usual is None:
            return False
        jumps = score - self.scale.score(usual) >= JUMP and not self._is_flicker(usual, value)
        is_high = jumps or bool(baseline and baseline.is_suspect(score))
        return is_high and not ((speeds := self._fit().speeds) and speeds.is_slow(score))

    def is_second_speed(self, value: float) -> bool:
        return bool(self._runs_as_slow(self.scale.score(value)))

    def is_beyond(self, limit: float, value: float) -> bool:
        return self.scale.sign * (value - limit) > 0

    def add(self, point: Point, proof: Proof | None = None, first: float | None = None) -> LatencyVerdict:
        """`first` is what the night's first launch gave, where re-runs put another figure in its place."""
        self.ticks.see(point.value)
        if self.alarm:
            if verdict := self._follow(self.alarm, point, proof):
                return verdict
            proof = None
        baseline, score = self.baseline(), self.scale.score(point.value)
        if proof != "trial" and (slow_runs := self._runs_as_slow(score)):
            return self._hold(point, slow_runs)
        if first is not None and self.is_beyond(point.value, first) and not self.stands_out(point.value):
            self._glimpse(first)
        if proof == "doubt" and baseline is None:
            return "suspect"  # and not learnt: among so few runs it would pass for usual
        if self.slower and score <= self._boundary():
            for held in self.slower:  # they do not wait, or the CUSUM would count them
                self.settle(held)
            self.slower = []
        self.alarm = self._raise_alarm(baseline, point, None if proof == "doubt" else proof)
        if self.alarm:
            self.faster, self.slower = [], []
            return "regressed"
        if baseline and self._improves(baseline, point):
            return "improved"
        self._keep([point])
        if baseline is None:
            return "learning"
        return "suspect" if baseline.is_suspect(score) else "ok"

    def restart(self, points: Iterable[Point]) -> None:
        """Forget the past, and learn from these runs."""
        self.settled, self.waiting, self.faster, self.slower, self.glimpses = [], [], [], [], []
        self.first_settled = self.last_settled = self.alarm = None
        self.__post_init__()
        self._keep(points)

    def settle(self, point: Point) -> None:
        self.settled.append(self.scale.score(point.value))
        if self.last_settled:
            self.ticks.see_step(abs(point.value - self.last_settled.value))
        self.first_settled = self.first_settled or point
        self.last_settled = point

    def _keep(self, points: Iterable[Point]) -> None:
        self.waiting += points
        while len(self.waiting) >= _WINDOW:
            self.settle(self.waiting.pop(0))

    def _glimpse(self, value: float) -> None:
        self.glimpses = [*self.glimpses[1 - _GLIMPSES :], self.scale.score(value)]

    def _fit(self) -> _Fit:
        key = (len(self.settled), self.ticks.size)
        if self._fitted[0] != key:
            ordered, scale = sorted(self.settled), self.scale
            middle = ordered[len(ordered) // 2] if ordered else None
            fit = _Fit(middle)
            if middle is not None and len(ordered) >= LEARNING_RUNS - _WINDOW:
                floor = max(SMALLEST_DEVIATION, scale.step(scale.value(middle), self.ticks.size / 2))
                speeds = Speeds.of(self.settled, ordered, floor, scale.smallest_change)
                slow = speeds.slow if speeds and speeds.are_far_apart else None
                fit = _Fit(middle, slow or Baseline.of(ordered, floor, scale.smallest_change), speeds)
            self._fitted = (key, fit)
        return self._fitted[1]

    def _scores(self, points: Iterable[Point]) -> list[float]:
        return [self.scale.score(point.value) for point in points]

    def _is_flicker(self, usual: float, value: float) -> bool:
        """Whether a value is only the next figure that the tool can print, and good runs have shown it."""
        if abs(value - usual) > 1.5 * (self.ticks.stated or 0):
            return False
        return self.scale.score(value) in self.settled + self._scores(self.waiting)

    def _runs_as_slow(self, score: float) -> int:
        """How many earlier runs had this slower speed, if the board is known to have it; else 0."""
        _, baseline, speeds = self._fit()
        if speeds and not speeds.slow.is_suspect(score):
            if score <= speeds.boundary:
                return 0
            boundary, past = speeds.boundary, self.settled + self._scores(self.waiting)
            return min(sum(seen > boundary for seen in past + self.glimpses), len(past) - 1)
        if baseline:
            back, apart = (baseline.centre + baseline.margin(size) for size in (1, _APART_DEVIATIONS))
            reach = baseline.margin(SUSPECT_DEVIATIONS)
        elif (usual := self.usual()) is not None:
            back = apart = self.scale.score(usual) + _BACK_WITHOUT_STATISTICS
            reach = _ALIKE_WITHOUT_STATISTICS
        else:
            return 0
        if score <= apart:
            return 0
        low, high = max(apart, score - reach), score + reach
        past = self.settled + self._scores(self.waiting)
        slow = [seen > back for seen in past if seen <= back or low < seen < high]
        glimpsed = sum(low < seen < high for seen in self.glimpses)
        return sum(slow) + glimpsed if visits(slow) + glimpsed >= FEWEST_VISITS else 0

    def _boundary(self) -> float:
        """The worst score that ends a row of slower runs."""
        if speeds := self._fit().speeds:
            return speeds.boundary
        return statistics.fmean(map(self.scale.score, (self._fast_level(), self.slower[0].value)))

    def _fast_level(self) -> float:
        _, baseline, speeds = self._fit()
        if baseline:
            return self.scale.value((speeds.fast if speeds else baseline).centre)
        usual = self.usual()
        assert usual is not None
        return usual

    def _hold(self, point: Point, slow_runs: int) -> LatencyVerdict:
        """A slower speed that the board has had before is no alarm, until it is the only one."""
        self.slower.append(point)
        if not is_stuck(slow_runs, len(self.settled) + len(self.waiting), len(self.slower)):
            return "ok" if self.baseline() else "learning"
        limit, good = self.scale.value(self._boundary()), self._newest()
        self.alarm = Alarm(
            self._fast_level(), limit, limit, good, self.slower[0], point, point.run, stuck=True
        )
        self.faster, self.slower = [], []
        return "regressed"

    def _follow(self, alarm: Alarm, point: Point, proof: Proof | None) -> LatencyVerdict | None:
        """The verdict while the baseline is frozen; None when this run clears the alarm."""
        # Other files and the old level are a mend, not luck: nobody should wait two nights for green.
        waits: LatencyVerdict = "regressed" if alarm.proved and point.files == alarm.last_bad.files else "ok"
        if proof == "trial" or self.is_beyond(alarm.limit, point.value):
            score, speeds = self.scale.score(point.value), self._fit().speeds
            is_between = speeds and score < speeds.slow.centre and not speeds.is_slow(score)
            if proof != "trial" and not (alarm.stuck or is_between) and self._runs_as_slow(score):
                if alarm.by_files or (speeds and speeds.is_slow(score) and alarm.firm and alarm.proved):
                    return waits
                self.alarm = None  # the board was only at its other speed
                return None
            alarm.firm = alarm.proved = True
            alarm.last_bad, alarm.back = point, []
            return "regressed"
        if not alarm.back and self._may_be_second_speed(alarm, point):
            self._glimpse(alarm.last_bad.value)
        if alarm.firm and not alarm.stuck and len(alarm.back) + 1 < CLEARING_RUNS:
            alarm.back.append(point)
            return waits
        self._keep(alarm.back)
        self.alarm = None
        return None

    def _may_be_second_speed(self, alarm: Alarm, point: Point) -> bool:
        """Whether a young history came fully back by itself. An older one would have shown that speed."""
        baseline = self.baseline()
        if alarm.stuck or len(self.settled) >= _YOUNG_RUNS:
            return False
        return not (baseline and baseline.is_high(self.scale.score(point.value)))

    def _raise_alarm(self, baseline: Baseline | None, point: Point, proof: Proof | None) -> Alarm | None:
        if baseline and proof != "trial" and (count := self._shifted(baseline, point, 1)):
            alarm = self._alarm(baseline, [*self._take_newest(count - 1), point])
            alarm.proved = proof is not None
            return alarm
        usual = self.usual() if proof else None
        if usual is None:
            return None
        if baseline and baseline.is_high(self.scale.score(point.value)):
            alarm = self._alarm(baseline, [point])
        else:
            limit = self.scale.value(self.scale.score(usual) + _BACK_WITHOUT_STATISTICS)
            alarm = Alarm(usual, limit, limit, self._newest(), point, point, point.run)
        if proof != "trial":
            alarm.first_limit = self.scale.value(self.scale.score(usual) + JUMP)
        alarm.by_files = proof == "trial"
        alarm.firm = alarm.by_files or (proof == "jump" and point.files != alarm.last_good.files)
        return alarm

    def _alarm(self, baseline: Baseline, bad: list[Point]) -> Alarm:
        # A small regression lies partly within the baseline's own spread, and must not clear by luck.
        halfway = (statistics.fmean(self._scores(bad)) - baseline.centre) / 2
        margin = min(max(halfway, baseline.margin(_BACK_DEVIATIONS)), baseline.margin(SUSPECT_DEVIATIONS))
        speeds = self._fit().speeds
        back = speeds.boundary if speeds and speeds.are_far_apart else baseline.centre + margin
        levels = map(self.scale.value, (baseline.centre, back, baseline.centre + baseline.margin(1)))
        usual, limit, first_limit = levels
        return Alarm(usual, limit, first_limit, self._newest(), bad[0], bad[-1], bad[-1].run)

    def _shifted(self, baseline: Baseline, point: Point, direction: int) -> int:
        return shifted(baseline, self._scores([*self.waiting, point]), direction, strict=self.scale.strict)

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
        if (speeds := self._fit().speeds) and speeds.are_far_apart:
            baseline = speeds.fast
        if not self.faster and (count := self._shifted(baseline, point, -1)):
            self.faster = self._take_newest(count - 1)
        if not self.faster:
            return False
        if baseline.centre - self.scale.score(point.value) <= baseline.margin(1):
            self.since_faster += 1
            if self.since_faster >= CLEARING_RUNS:
                for passing in self.faster[:CLEARING_RUNS]:
                    self.settle(passing)
                self.faster = []
            return False
        self.faster.append(point)
        self.since_faster = 0
        if len(self.faster) >= LEARNING_RUNS:
            self.restart(self.faster)
        return True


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
