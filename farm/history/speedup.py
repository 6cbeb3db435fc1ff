"""How much faster the NPU is than the CPU, from rounds that ran them in turn."""

import math
from collections.abc import Sequence

from farm.stats.baseline import is_latency
from farm.stats.paired import log_ratio, t_quantile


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
