"""The centre and spread of a metric's past runs, at one speed or two. It works on scores, not values."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

SUSPECT_DEVIATIONS = 2.5
SMALLEST_DEVIATION = 0.002
FEWEST_VISITS = 2  # to a slower level and back, before it counts as a second speed

_OUTLIER_DEVIATIONS = 4
MAD_TO_DEVIATION = 1.4826
# Each grid that figures may lie on, and the tick it stands for. A median can fall between two ticks.
_GRIDS = {1.0: 1.0, 0.1: 0.1, 0.01: 0.01, 0.005: 0.01, 0.001: 0.001, 0.0005: 0.001}
_USUAL_TICK = 0.01
_SEPARATION = 3.7  # of two speeds, in deviations; the two halves of one bell curve are 2.7 apart
_FEWEST_RUNS = 3
_SMALLEST_SHARE = 0.15
_FAST_DEVIATIONS = 4
_FAR_DEVIATIONS = 6
_FEWEST_NEAR_VISITS = 0.6  # as a share of those that chance would give
_STUCK_CHANCE = 0.001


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


@dataclass(frozen=True)
class Speeds:
    """The two steady speeds of a board that gives each process one of them by chance."""

    fast: Baseline
    slow: Baseline

    @classmethod
    def of(
        cls, scores: Iterable[float], ordered: list[float], floor: float, smallest: float
    ) -> "Speeds | None":
        """From a baseline's scores, by time and sorted, if they go to and fro between two levels."""
        count = len(ordered)
        low, high = ordered[count // 10], ordered[-1 - count // 10]
        for _ in range(2):
            if high - low <= smallest:
                return None
            split = bisect_right(ordered, (low + high) / 2)
            low, high = ordered[split // 2], ordered[(split + count - 1) // 2]
        reach = (high - low) * 0.75  # what lies beyond is a spike
        sides = (
            ordered[bisect_left(ordered, low - reach) : split],
            ordered[split : bisect_right(ordered, high + reach)],
        )
        if min(map(len, sides)) < max(_FEWEST_RUNS, _SMALLEST_SHARE * count):
            return None
        centres = [sum(side) / len(side) for side in sides]
        spreads = [math.dist(side, [centre] * len(side)) for side, centre in zip(sides, centres, strict=True)]
        runs = sum(map(len, sides))
        deviation = max(floor, math.hypot(*spreads) / math.sqrt(runs - 2))
        if centres[1] - centres[0] <= max(_SEPARATION * deviation, smallest):
            return None
        # Chance picks a speed afresh each time. Two levels that are near and last are one that wanders.
        by_chance = split * (count - split) / count
        is_near = centres[1] - centres[0] <= _FAR_DEVIATIONS * deviation
        if visits(score >= ordered[split] for score in scores) < max(
            FEWEST_VISITS, is_near * _FEWEST_NEAR_VISITS * by_chance
        ):
            return None
        kept = (sides[0][0], sides[1][-1])
        return cls(
            *(
                Baseline(centre, deviation * (1 + 3 / len(side)), runs, kept, smallest)
                for side, centre in zip(sides, centres, strict=True)
            )
        )

    @property
    def are_far_apart(self) -> bool:
        """Otherwise they may be one speed after all, and one baseline spans both."""
        return self.slow.centre - self.fast.centre > _FAR_DEVIATIONS * self.fast.deviation

    @property
    def boundary(self) -> float:
        """The worst score that is still the faster speed."""
        fast = self.fast
        return min(fast.centre + fast.margin(_FAST_DEVIATIONS), (fast.centre + self.slow.centre) / 2)

    def is_slow(self, score: float) -> bool:
        return abs(score - self.slow.centre) <= self.slow.margin(SUSPECT_DEVIATIONS)


def visits(slow: Iterable[bool]) -> int:
    """How often a board has come back from a slower level. A step has none, and a mended one has one."""
    return sum(before and not after for before, after in pairwise(slow))


def is_stuck(slow_runs: int, runs: int, in_a_row: int) -> bool:
    """Whether so many slow runs in a row are too unlikely, given how many of the earlier runs were slow."""
    return math.prod((slow_runs + run) / (runs + 1 + run) for run in range(in_a_row)) < _STUCK_CHANCE
