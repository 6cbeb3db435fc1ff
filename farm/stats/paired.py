"""Student's t distribution: as much as paired measurements need."""

import math
import statistics
from collections.abc import Sequence
from functools import cache


@cache
def t_quantile(probability: float, freedom: int) -> float:
    """The t that this share of the distribution lies below, for a probability over one half."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        if _central_share(angle, freedom) < 2 * probability - 1:
            low = angle
        else:
            high = angle
    return math.sqrt(freedom) * math.tan(low)


def _central_share(angle: float, freedom: int) -> float:
    """P(|T| < t) where t = sqrt(freedom) tan(angle). For whole degrees of freedom it is a finite series."""
    odd = freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if odd else total


def log_ratio(above: Sequence[float], below: Sequence[float]) -> tuple[float, float]:
    """The mean log ratio of two or more pairs, and its standard error."""
    ratios = [math.log(first / second) for first, second in zip(above, below, strict=True)]
    mean = statistics.fmean(ratios)
    variance = sum((ratio - mean) ** 2 for ratio in ratios) / (len(ratios) - 1)
    return mean, math.sqrt(variance / len(ratios))
