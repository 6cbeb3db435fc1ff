"""Paired measurements: their ratio, its interval, and as much of Student's t as that needs."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement

from farm.stats.scale import is_latency

_RANKED_FROM = 24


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


def _mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    count, mean = len(values), statistics.fmean(values)
    return mean, math.dist(values, [mean] * count) / math.sqrt(count * (count - 1) or 1)


class Shift:
    """The typical difference within pairs.

    A few pairs get Student's t. Enough of them get Wilcoxon's signed ranks and the estimate of Hodges
    and Lehmann, which neither spikes nor a board with two speeds can blind.
    """

    def __init__(self, differences: Sequence[float]) -> None:
        self._count = len(differences)
        self.size, self._error = _mean_and_error(differences)
        if self._count >= _RANKED_FROM:
            self._sums = sorted(map(sum, combinations_with_replacement(differences, 2)))
            self.size = statistics.median(self._sums) / 2

    def interval(self, confidence: float) -> tuple[float, float]:
        """Each end holds with this confidence. It takes two pairs or more."""
        count = self._count
        if count < _RANKED_FROM:
            margin = t_quantile(confidence, count - 1) * self._error
            return self.size - margin, self.size + margin
        spread = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
        rank = int(statistics.NormalDist(len(self._sums) / 2, spread).inv_cdf(1 - confidence) // 1)
        return (self._sums[rank] / 2, self._sums[-1 - rank] / 2) if rank >= 0 else (-math.inf, math.inf)

    def is_sure(self, confidence: float) -> bool:
        low, high = self.interval(confidence)
        return low > 0 or high < 0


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
    mean, error = _mean_and_error([math.log(slow / fast) for slow, fast in zip(cpu, npu, strict=True)])
    margin = math.hypot(
        t_quantile(0.975, len(cpu) - 1) * error,
        _hidden_rounding(cpu, cpu_resolution_ms),
        _hidden_rounding(npu, npu_resolution_ms),
    )
    return math.exp(mean), (math.exp(mean - margin), math.exp(mean + margin))


def _hidden_rounding(times: list[float], resolution_ms: float | None) -> float:
    """What 95% of rounding errors lie within, as a ratio."""
    return 0.95 * resolution_ms / 2 / times[0] if resolution_ms and len(set(times)) == 1 else 0.0
