"""Puts every metric on one scale, where a difference is the logarithm of a ratio and more is worse."""

import math
from dataclasses import dataclass
from typing import TypeGuard

from farm.results import Metric

JUMP = math.log(1.25) - 1e-9  # a loss that needs no statistics

_NEAR_ZERO = 1e-12
# A share of the time that goes from 0.1% to 0.2% has doubled, and does not matter. From 0 to 5% does.
_OFFSETS = {"cpu_share": 0.2, "late_frames": 0.05}


def is_figure(value: float | None) -> TypeGuard[float]:
    """Not missing or NaN, nor so absurd that a ratio of two could overflow."""
    return value is not None and abs(value) < 1e15


def is_latency(ms: float | None) -> TypeGuard[float]:
    """Not missing, NaN or zero, nor so absurd that a ratio of two could overflow."""
    return ms is not None and 1e-12 < ms < 1e15


@dataclass(frozen=True)
class Scale:
    """The default is latency's. Every other metric is `strict`, so that false alarms do not add up."""

    sign: int = 1
    offset: float = _NEAR_ZERO  # added before the logarithm, which gives zero a place
    strict: bool = False

    @classmethod
    def of(cls, metric: Metric) -> "Scale":
        sign = 1 if metric.better == "lower" else -1
        return cls(sign, _OFFSETS.get(metric.name, _NEAR_ZERO), strict=metric.name != "latency")

    @property
    def smallest_change(self) -> float:
        """No test fails on less."""
        return math.log(1.02 if self.strict else 1.01)

    def score(self, value: float) -> float:
        if value >= 0:
            return self.sign * math.log(value + self.offset)
        return self.sign * (2 * math.log(self.offset) - math.log(self.offset - value))

    def value(self, score: float) -> float:
        log, zero = self.sign * score, math.log(self.offset)
        size = math.exp(min(zero + abs(log - zero), 700)) - self.offset
        return float(f"{math.copysign(round(size, 11), log - zero):.11g}") + 0.0

    def step(self, value: float, tick: float) -> float:
        """How far one step of the tool's resolution moves the score."""
        return math.log1p(tick / (abs(value) + self.offset))
