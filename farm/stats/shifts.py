"""Whether the newest runs have moved away from the baseline together."""

import math
from typing import NamedTuple

from farm.stats.baseline import Baseline


class _Tuning(NamedTuple):
    clip: float
    slack: float
    threshold: float


# Tuned with benchmarks/regression.py. One run never reaches latency's threshold, nor two the strict one.
_LATENCY = _Tuning(3.0, 1.0, 3.9)
_STRICT = _Tuning(3.5, 1.5, 4.5)


def shifted(baseline: Baseline, window: list[float], direction: int, *, strict: bool) -> int:
    """How many of the newest scores have moved in this direction, or 0 if that is not shown."""
    moves = [direction * (score - baseline.centre) for score in window]
    if len(window) < 2 or min(moves[-2:]) <= baseline.margin(1):
        return 0
    clip, slack, threshold = _STRICT if strict else _LATENCY
    deviations = [move / baseline.deviation for move in moves]
    total = 0.0
    for size in deviations:
        total = max(0.0, total + min(size, clip) - slack)
    if total <= threshold:
        return 0
    capped = [min(size, max(deviations[-1], clip)) for size in deviations]
    return max(range(2, len(window) + 1), key=lambda count: sum(capped[-count:]) / math.sqrt(count))
