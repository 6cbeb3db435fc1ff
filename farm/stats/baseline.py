"""The centre and spread of a metric's past. All of it works on scores, so changes are ratios."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import TypeGuard

SUSPECT_DEVIATIONS = 2.5
SMALLEST_DEVIATION = 0.002

_OUTLIER_DEVIATIONS = 4
MAD_TO_DEVIATION = 1.4826
# Each grid that figures may lie on, and the tick it stands for. A median can fall between two ticks.
_GRIDS = {1.0: 1.0, 0.1: 0.1, 0.01: 0.01, 0.005: 0.01, 0.001: 0.001, 0.0005: 0.001}
_USUAL_TICK = 0.01


def is_latency(ms: float | None) -> TypeGuard[float]:
    """Not missing, NaN or zero, nor so absurd that a ratio of two could overflow."""
    return ms is not None and 1e-12 < ms < 1e15


@dataclass(frozen=True)
class Baseline:
    centre: float
    deviation: float
    count: int
    kept: tuple[float, float]  # runs outside this range were dropped as outliers
    smallest_change: float

    @classmethod
    def of(cls, ordered: list[float], floor: float, smallest_change: float) -> "Baseline":
        """From the sorted scores of at least one run. `floor` is the least deviation."""
        middle = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        reach = _OUTLIER_DEVIATIONS * max(floor, MAD_TO_DEVIATION * _median_distance(ordered, middle))
        kept = ordered[bisect_left(ordered, middle - reach) : bisect_right(ordered, middle + reach)]
        count = len(kept)
        centre = sum(kept) / count
        spread = math.dist(kept, [centre] * count) / math.sqrt(max(count - 1, 1))
        return cls(centre, max(spread, floor) * (1 + 3 / count), count, (kept[0], kept[-1]), smallest_change)

    @property
    def detectable_change(self) -> float:
        """The smallest loss that makes a run suspect, as a fraction."""
        return math.expm1(min(self.margin(SUSPECT_DEVIATIONS), 100))

    def margin(self, deviations: float) -> float:
        """The distance from the centre that is both this many deviations and large enough to matter."""
        return max(deviations * self.deviation, self.smallest_change)

    def is_high(self, score: float) -> bool:
        return score - self.centre > self.margin(1)

    def is_suspect(self, score: float) -> bool:
        return score - self.centre > self.margin(SUSPECT_DEVIATIONS)


def _median_distance(ordered: list[float], middle: float) -> float:
    """The median distance from `middle`. The nearer half of a sorted list is a slice, found by bisection."""
    span = len(ordered) // 2
    low, high = 0, len(ordered) - span - 1
    while low < high:
        start = (low + high) // 2
        if middle - ordered[start] > ordered[start + span + 1] - middle:
            low = start + 1
        else:
            high = start
    return max(middle - ordered[low], ordered[low + span] - middle)


@dataclass
class Ticks:
    """The resolution that a tool prints in: as stated, or else as far as its figures show it."""

    stated: float | None = None
    grid: float = 1.0
    smallest_step: float | None = None

    def see(self, value: float) -> None:
        if self.grid and not _on_grid(value, self.grid):
            self.grid = next((grid for grid in _GRIDS if grid < self.grid and _on_grid(value, grid)), 0.0)

    def see_step(self, step: float) -> None:
        """Take note of the difference between two neighbouring runs of the baseline."""
        if step:
            self.smallest_step = min(step, self.smallest_step or step)

    @property
    def size(self) -> float:
        if self.stated is not None:
            return self.stated
        if not self.grid:
            return 0.0
        tick = _GRIDS[self.grid]
        # A steady 10.0 does not show that a tool prints whole numbers; flicker between 10 and 11 does.
        flickers = self.smallest_step is not None and self.smallest_step < 1.5 * tick
        return tick if flickers else min(tick, _USUAL_TICK)


def _on_grid(value: float, grid: float) -> bool:
    return abs(math.remainder(value, grid)) <= 2e-7 * abs(value)  # loose enough for float32
