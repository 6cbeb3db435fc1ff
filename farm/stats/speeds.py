"""Boards with two steady speeds, one of which each process gets by chance."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from farm.stats.baseline import SUSPECT_DEVIATIONS, Baseline

FEWEST_VISITS = 2

_SEPARATION = 3.7  # in deviations; the two halves of one bell curve are 2.7 apart
_FEWEST_RUNS = 3
_SMALLEST_SHARE = 0.15
_FAST_DEVIATIONS = 4
_FAR_DEVIATIONS = 6
_STUCK_CHANCE = 0.001


@dataclass(frozen=True)
class Speeds:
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
        if visits(score >= ordered[split] for score in scores) < FEWEST_VISITS:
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
