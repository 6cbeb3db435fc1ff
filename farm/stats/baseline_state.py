"""Keeps a metric's good runs, and gives their baseline, usual level and any second speed.

"Slower" and "faster" stand for worse and better, whichever way the metric runs.
"""

import math
import statistics
from array import array
from bisect import insort
from collections.abc import Iterable, MutableSequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from farm.stats.baseline import (
    FEWEST_VISITS,
    SMALLEST_DEVIATION,
    SUSPECT_DEVIATIONS,
    Baseline,
    Speeds,
    Ticks,
    visits,
)
from farm.stats.paired import t_quantile
from farm.stats.scale import JUMP, Scale

LEARNING_RUNS = 20
BACK_WITHOUT_STATISTICS = math.log(1.1)

_WINDOW = 5
_ALIKE_WITHOUT_STATISTICS = math.log(1.06)
_APART_DEVIATIONS = 3.5
_GLIMPSES = 30
_FEWEST_FOR_SPREAD = 3
_EARLY_DEVIATIONS = 6
_SMALLEST_EARLY_STEP = math.log(1.03)
_RAREST_SPEED = 0.07  # as a share of the runs


# A year's scores as JSON numbers would be most of the cost of judging a case, so they are stored as bytes.
_AS_BYTES = core_schema.no_info_after_validator_function(
    partial(array, "d"),
    core_schema.bytes_schema(),
    serialization=core_schema.plain_serializer_function_ser_schema(
        bytes, return_schema=core_schema.bytes_schema()
    ),
)
_Scores = Annotated[MutableSequence[float], GetPydanticSchema(lambda *_: _AS_BYTES)]


class Point(NamedTuple):
    """One run's figure. `files` names its model and runtime files; `offset` is its place in the record."""

    value: float
    run: str = ""
    files: str | None = None
    offset: int = 0
    setup: str | None = None  # names the versions of the driver, kernel, image and tool


@dataclass(slots=True)
class BaselineFit:
    """What the first `runs` settled scores show, at one resolution."""

    runs: int
    tick: float
    middle: float | None = None
    baseline: Baseline | None = None
    speeds: Speeds | None = None


@dataclass
class BaselineState:
    scale: Scale = field(default_factory=Scale)
    ticks: Ticks = field(default_factory=Ticks)
    first_settled: Point | None = None
    last_settled: Point | None = None
    waiting: list[Point] = field(default_factory=list)  # too new for the baseline
    faster: list[Point] = field(default_factory=list)  # an improvement, until it is long enough to learn
    since_faster: int = 0
    slower: list[Point] = field(default_factory=list)  # at a known slower speed, until a fast run follows
    glimpses: list[float] = field(default_factory=list)  # slow scores that did not last
    doubted: list[Point] = field(default_factory=list)  # the newest runs, if far beyond a short history
    fitted: BaselineFit | None = None
    settled: _Scores = field(default_factory=lambda: array("d"))  # the baseline's, oldest first

    def __post_init__(self) -> None:
        self._ordered: list[float] = []
        self.replayed_runs: list[
            str
        ] = []  # those of `settled`. They are not stored, so only a replay has all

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
        loss = score - self.scale.score(usual)
        jumps = loss >= JUMP or (fit.baseline is None and self._is_far_beyond_spread(loss, usual))
        jumps = jumps and not self._is_flicker(usual, value)
        is_high = jumps or bool(fit.baseline and fit.baseline.is_suspect(score))
        return is_high and not (fit.speeds and fit.speeds.is_slow(score))

    def is_second_speed(self, value: float) -> bool:
        return bool(self._runs_as_slow(self.scale.score(value)))

    def is_beyond(self, limit: float, value: float) -> bool:
        return self.scale.sign * (value - limit) > 0

    def restart(self, points: Iterable[Point]) -> None:
        """Forget the past, and learn from these runs."""
        self.waiting, self.faster, self.slower, self.glimpses, self.doubted = [], [], [], [], []
        self.first_settled = self.last_settled = self.fitted = None
        self.settled, self._ordered, self.replayed_runs = array("d"), [], []
        self._keep(points)

    def settle(self, point: Point) -> None:
        self.settled.append(self.scale.score(point.value))
        self.replayed_runs.append(point.run)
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

    def _fit(self) -> BaselineFit:
        fit, tick = self.fitted, self.ticks.size
        if fit is None or fit.runs != len(self.settled) or fit.tick != tick:
            fit = self.fitted = self._fit_afresh(tick)
        return fit

    def _fit_afresh(self, tick: float) -> BaselineFit:
        ordered, scale, runs = self._ordered, self.scale, len(self.settled)
        if runs == len(ordered) + 1:
            insort(ordered, self.settled[-1])
        else:
            ordered[:] = sorted(self.settled)
        if runs < LEARNING_RUNS - _WINDOW:
            return BaselineFit(runs, tick, ordered[runs // 2] if runs else None)
        middle = ordered[runs // 2]
        floor = self._least_deviation(scale.value(middle))
        speeds = Speeds.of(self.settled, ordered, floor, scale.smallest_change)
        slow = speeds.slow if speeds and speeds.are_far_apart else None
        return BaselineFit(
            runs, tick, middle, slow or Baseline.of(ordered, floor, scale.smallest_change), speeds
        )

    def _scores(self, points: Iterable[Point]) -> list[float]:
        return [self.scale.score(point.value) for point in points]

    def _past(self) -> list[float]:
        return [*self.settled, *self._scores(self.waiting)]

    def _is_far_beyond_spread(self, loss: float, usual: float) -> bool:
        """For a history that is too short for a baseline. A few runs say little, so Student's t is wide."""
        if loss <= _SMALLEST_EARLY_STEP or len(past := self._past()) < _FEWEST_FOR_SPREAD:
            return False
        spread = max(statistics.stdev(past), self._least_deviation(usual))
        by_chance = min(t_quantile(0.9995, len(past) - 1) * spread, BACK_WITHOUT_STATISTICS)
        return loss > max(by_chance, _EARLY_DEVIATIONS * spread)

    def _least_deviation(self, value: float) -> float:
        return max(SMALLEST_DEVIATION, self.scale.step(value, self.ticks.size / 2))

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
