"""Paired measurements: their ratio, its interval, and as much of Student's t as that needs."""

import math
import statistics
from collections.abc import Sequence
from functools import cache

from farm.stats.baseline import is_latency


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


def speedup_interval(
    cpu_ms: Sequence[float],
    npu_ms: Sequence[float],
    *,
    cpu_resolution_ms: float | None = None,
    npu_resolution_ms: float | None = None,
) -> tuple[float, tuple[float, float] | None]:
    """The geometric mean of the rounds' ratios, and its 95% interval. One round gives no interval.

    A resolution is one tick of that side's printed figures. Rounds that all print the same figure
    hide their rounding error, which the interval then allows for.
    """
    cpu, npu = [float(ms) for ms in cpu_ms], [float(ms) for ms in npu_ms]
    if not cpu or len(cpu) != len(npu):
        raise ValueError(f"needs a CPU and an NPU time for each round, not {len(cpu)} and {len(npu)}")
    if not all(map(is_latency, cpu + npu)):
        raise ValueError("every time must be finite and above zero")
    if len(cpu) == 1:
        return cpu[0] / npu[0], None
    mean, error = log_ratio(cpu, npu)
    margin = math.hypot(
        t_quantile(0.975, len(cpu) - 1) * error,
        _hidden_rounding(cpu, cpu_resolution_ms),
        _hidden_rounding(npu, npu_resolution_ms),
    )
    return math.exp(mean), (math.exp(mean - margin), math.exp(mean + margin))


def _hidden_rounding(times: list[float], resolution_ms: float | None) -> float:
    """What 95% of rounding errors lie within, as a ratio."""
    return 0.95 * resolution_ms / 2 / times[0] if resolution_ms and len(set(times)) == 1 else 0.0
