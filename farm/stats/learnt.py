"""What a metric's good runs have shown: its baseline, its usual level, and any second speed.

"Slower" and "faster" stand for worse and better, whichever way the metric runs.
"""

import math
import statistics
from array import array
from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field

from farm.stats.alarm import Point
from farm.stats.baseline import SMALLEST_DEVIATION, SUSPECT_DEVIATIONS, Baseline, Ticks
from farm.stats.scale import JUMP, Scale
from farm.stats.speeds import FEWEST_VISITS, Speeds, visits

LEARNING_RUNS = 20
BACK_WITHOUT_STATISTICS = math.log(1.1)

_WINDOW = 5
_ALIKE_WITHOUT_STATISTICS = math.log(1.06)
_APART_DEVIATIONS = 3.5
_GLIMPSES = 30
_RAREST_SPEED = 0.07  # as a share of the runs


@dataclass(slots=True)
class Fit:
    """What the first `runs` settled scores show, at one resolution."""

    runs: int
    tick: float
    middle: float | None = None
    baseline: Baseline | None = None
    speeds: Speeds | None = None


@dataclass
class Learnt:
    scale: Scale = field(default_factory=Scale)
    ticks: Ticks = field(default_factory=Ticks)
    first_settled: Point | None = None
    last_settled: Point | None = None
    waiting: list[Point] = field(default_factory=list)  # too new for the baseline
    faster: list[Point] = field(default_factory=list)  # an improvement, until it is long enough to learn
    since_faster: int = 0
    slower: list[Point] = field(default_factory=list)  # at a known slower speed, until a fast run follows
    glimpses: list[float] = field(default_factory=list)  # slow scores that did not last
    fitted: Fit | None = None

    def __post_init__(self) -> None:
        self.settled = array("d")  # the baseline's scores, oldest first
        self._ordered: list[float] = []

    def baseline(self) -> Baseline | None:
        """What the next run is held against: the slower of two speeds, and None while runs are too few."""
        return self._fit().baseline

    def usual(self) -> float | None:
        """The level that a large slowdown is measured from. It needs only one run."""
        fit = self._fit()
        middle, speeds = fit.middle, fit.speeds
        if speeds and not self.faster:
            return self.scale.value(speeds.slow.centre)
        newest = (self.faster if self.faster and not self.since_faster else self.waiting)[-_WINDOW:]
        if not newest:
            return None
        files = newest[-1].files
        alike = sorted([point.value for point in newest if point.files == files], reverse=self.scale.sign < 0)
        lately = alike[len(alike) // 2]
        gain = 0 if middle is None else middle - self.scale.score(lately)
        if middle is None or 0 <= gain < BACK_WITHOUT_STATISTICS:
            return lately
        # A faster level that has come and gone before is a second speed, and no gain that could be lost.
        is_gain = gain > 0 and not visits(seen < middle - gain / 2 for seen in self._past())
        return lately if is_gain else self.scale.value(middle)

    def stands_out(self, value: float) -> bool:
        """Whether a figure is worth measuring again."""
        score, fit, usual = self.scale.score(value), self._fit(), self.usual()
        if usual is None:
            return False
        jumps = score - self.scale.score(usual) >= JUMP and not self._is_flicker(usual, value)
        is_high = jumps or bool(fit.baseline and fit.baseline.is_suspect(score))
        return is_high and not (fit.speeds and fit.speeds.is_slow(score))

    def is_second_speed(self, value: float) -> bool:
        return bool(self._runs_as_slow(self.scale.score(value)))

    def is_beyond(self, limit: float, value: float) -> bool:
        return self.scale.sign * (value - limit) > 0

    def restart(self, points: Iterable[Point]) -> None:
        """Forget the past, and learn from these runs."""
        self.waiting, self.faster, self.slower, self.glimpses = [], [], [], []
        self.first_settled = self.last_settled = self.fitted = None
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

    def _fit(self) -> Fit:
        fit, tick = self.fitted, self.ticks.size
        if fit is None or fit.runs != len(self.settled) or fit.tick != tick:
            fit = self.fitted = self._fit_afresh(tick)
        return fit

    def _fit_afresh(self, tick: float) -> Fit:
        ordered, scale, runs = self._ordered, self.scale, len(self.settled)
        if runs == len(ordered) + 1:
            insort(ordered, self.settled[-1])
        else:
            ordered[:] = sorted(self.settled)
        if runs < LEARNING_RUNS - _WINDOW:
            return Fit(runs, tick, ordered[runs // 2] if runs else None)
        middle = ordered[runs // 2]
        floor = max(SMALLEST_DEVIATION, scale.step(scale.value(middle), tick / 2))
        speeds = Speeds.of(self.settled, ordered, floor, scale.smallest_change)
        slow = speeds.slow if speeds and speeds.are_far_apart else None
        return Fit(runs, tick, middle, slow or Baseline.of(ordered, floor, scale.smallest_change), speeds)

    def _scores(self, points: Iterable[Point]) -> list[float]:
        return [self.scale.score(point.value) for point in points]

    def _past(self) -> list[float]:
        return [*self.settled, *self._scores(self.waiting)]

    def _is_flicker(self, usual: float, value: float) -> bool:
        """Whether a value is only the next figure that the tool can print, and good runs have shown it."""
        if abs(value - usual) > 1.5 * (self.ticks.stated or 0):
            return False
        return self.scale.score(value) in self._past()

    def _runs_as_slow(self, score: float) -> int:
        """How many earlier runs had this slower speed, if the board is known to have it; else 0."""
        fit = self._fit()
        baseline, speeds = fit.baseline, fit.speeds
        if speeds and not speeds.slow.is_suspect(score):
            if score <= speeds.boundary:
                return 0
            boundary, past = speeds.boundary, self._past()
            return min(sum(seen > boundary for seen in past + self.glimpses), len(past) - 1)
        if baseline:
            back, apart = (baseline.centre + baseline.margin(size) for size in (1, _APART_DEVIATIONS))
            reach = baseline.margin(SUSPECT_DEVIATIONS)
        elif (usual := self.usual()) is not None:
            back = apart = self.scale.score(usual) + BACK_WITHOUT_STATISTICS
            reach = _ALIKE_WITHOUT_STATISTICS
        else:
            return 0
        if score <= apart:
            return 0
        low, high = max(apart, score - reach), score + reach
        past = self._past()
        slow = [seen > back for seen in past if seen <= back or low < seen < high]
        glimpsed = sum(low < seen < high for seen in self.glimpses)
        runs = sum(slow) + glimpsed
        # In a long history two spikes may well be alike.
        return runs if visits(slow) + glimpsed >= FEWEST_VISITS and runs >= _RAREST_SPEED * len(past) else 0

    def _boundary(self) -> float:
        """The worst score that ends a row of slower runs."""
        if speeds := self._fit().speeds:
            return speeds.boundary
        return statistics.fmean(map(self.scale.score, (self._fast_level(), self.slower[0].value)))

    def _fast_level(self) -> float:
        fit = self._fit()
        baseline, speeds = fit.baseline, fit.speeds
        if baseline:
            return self.scale.value((speeds.fast if speeds else baseline).centre)
        usual = self.usual()
        assert usual is not None
        return usual

    def _newest(self) -> Point:
        if self.faster and not self.since_faster:
            return self.faster[-1]
        newest = self.waiting[-1] if self.waiting else self.last_settled
        assert newest
        return newest

    def _take_newest(self, count: int) -> list[Point]:
        self.waiting, taken = self.waiting[:-count], self.waiting[-count:]
        return taken
