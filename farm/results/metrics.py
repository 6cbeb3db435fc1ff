"""What a case cost, and how good it was: latency, other metrics, and the time of each layer."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from pydantic import ConfigDict

from farm.results.base import Placement, Record
from farm.results.trend import MetricTrend

Better = Literal["lower", "higher"]
MetricKind = Literal["timing", "resource", "quality"]


class MetricType(NamedTuple):
    unit: str
    better: Better
    kind: MetricKind


BUILT_IN_METRICS = {
    "latency": MetricType("ms", "lower", "timing"),
    "load": MetricType("ms", "lower", "timing"),
    "p90": MetricType("ms", "lower", "timing"),
    "p99": MetricType("ms", "lower", "timing"),
    "late_frames": MetricType("", "lower", "timing"),
    "sustained_fps": MetricType("1/s", "higher", "timing"),
    "contention": MetricType("x", "lower", "timing"),
    "throughput": MetricType("1/s", "higher", "timing"),
    "prefill_tokens_per_s": MetricType("tok/s", "higher", "timing"),
    "decode_tokens_per_s": MetricType("tok/s", "higher", "timing"),
    "peak_memory": MetricType("MiB", "lower", "resource"),
    "npu_memory": MetricType("MiB", "lower", "resource"),
    "cpu_share": MetricType("", "lower", "resource"),
    "power": MetricType("W", "lower", "resource"),
    "energy": MetricType("mJ", "lower", "resource"),
    "top1": MetricType("", "higher", "quality"),
    "map": MetricType("", "higher", "quality"),
    "map50": MetricType("", "higher", "quality"),
}
# A percentile needs ten samples beyond it, or it would be a guess.
SAMPLES_FOR_TAIL = {"p90": 100, "p99": 1000}
TAILS = (*SAMPLES_FOR_TAIL, "late_frames")
LOAD_METRICS = (*TAILS, "sustained_fps", "contention")


class Latency(Record):
    model_config = ConfigDict(frozen=False)  # runtimes in other packages may fill one in step by step

    n: int | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    median: float | None = None
    std: float | None = None
    p90: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, samples: Sequence[float]) -> Self:
        ordered = sorted(samples)
        count = len(ordered)
        return cls(
            n=count,
            min=ordered[0],
            max=ordered[-1],
            mean=statistics.mean(ordered),
            median=statistics.median(ordered),
            std=statistics.stdev(ordered) if count > 1 else None,
            p90=ordered[math.ceil(0.9 * count) - 1] if count >= SAMPLES_FOR_TAIL["p90"] else None,
            p99=ordered[math.ceil(0.99 * count) - 1] if count >= SAMPLES_FOR_TAIL["p99"] else None,
        )

    @property
    def typical(self) -> float | None:
        """The figure that limits and history use: the median, else the mean."""
        return self.median if self.median is not None else self.mean


class Metric(Record):
    """A named number with a unit and a direction."""

    name: str
    value: float | None
    unit: str = ""
    better: Better = "lower"
    kind: MetricKind = "resource"
    runs: list[float] = []  # one for each fresh process
    resolution: float | None = None  # one tick of the tool's printed figures
    interval: tuple[float, float] | None = None
    trend: MetricTrend | None = None

    @property
    def is_tail(self) -> bool:
        """A tail is noisy, so its history only warns, and a comparison counts only a gross rise."""
        return self.name in TAILS

    def worse(self, other: Self) -> Self:
        """The worse of two readings. One that is not a number is the worst of all."""
        sign = 1 if self.better == "lower" else -1
        return max(
            self, other, key=lambda m: math.inf if m.value is None or math.isnan(m.value) else sign * m.value
        )

    @classmethod
    def built_in(
        cls,
        name: str,
        value: float,
        *,
        runs: Sequence[float] = (),
        resolution: float | None = None,
        interval: tuple[float, float] | None = None,
    ) -> Self:
        unit, better, kind = BUILT_IN_METRICS[name]
        return cls(
            name=name,
            value=value,
            unit=unit,
            better=better,
            kind=kind,
            runs=list(runs),
            resolution=resolution,
            interval=interval,
        )


class Layer(Record):
    """One operator, or one partition that an accelerator took whole. `ms` is for one inference."""

    name: str
    op: str | None = None
    ms: float | None = None
    on: Placement = "unknown"
    estimate: bool = False  # a compiler's figure, not a measurement
    reason: str | None = None  # why the delegate left it on the CPU
