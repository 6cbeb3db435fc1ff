"""Where a model's time went: its slowest layers, and what was left on the CPU."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from farm.report.views.formatting import is_finite
from farm.results import Layer

SLOWEST = 10


class LeftOnCpu(NamedTuple):
    """The layers of one operator."""

    op: str
    layers: int
    share: float | None
    reasons: list[str]


class Profile:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self.timed = sorted(
            (layer for layer in layers if is_finite(layer.ms)), key=lambda one: -(one.ms or 0)
        )
        self.total_ms = sum(layer.ms or 0 for layer in self.timed)
        self.slowest = self.timed[:SLOWEST]
        self.rest = self.timed[SLOWEST:]
        self.is_estimate = any(layer.estimate for layer in self.timed)

    def share(self, layers: Sequence[Layer]) -> float | None:
        """Of the time of all layers. None where these were not timed."""
        times = [layer.ms for layer in layers if is_finite(layer.ms)]
        return sum(times) / self.total_ms if times and self.total_ms > 0 else None

    @property
    def on_cpu(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.on == "cpu"]

    @property
    def left_on_cpu(self) -> list[LeftOnCpu]:
        """By operator, the costliest first."""
        by_op: defaultdict[str, list[Layer]] = defaultdict(list)
        for layer in self.on_cpu:
            by_op[layer.op or layer.name].append(layer)
        found = [
            LeftOnCpu(
                op, len(own), self.share(own), list(dict.fromkeys(one.reason for one in own if one.reason))
            )
            for op, own in by_op.items()
        ]
        return sorted(found, key=lambda left: -(left.share or 0))
