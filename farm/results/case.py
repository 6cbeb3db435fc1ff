"""One case's part of the record."""

from datetime import datetime

from pydantic import Field

from farm.backends import BACKENDS, Backend, BackendName
from farm.results.answers import AccuracyResult, DatasetResult, InputResult, Prediction
from farm.results.base import Fact, Placement, Record, Status
from farm.results.checks import Answered, Check, Reason
from farm.results.conditions import Conditions, Trace
from farm.results.explanations import Explanation
from farm.results.metrics import Latency, Metric
from farm.results.stream import NeighbourResult, StreamResult
from farm.results.trend import MetricTrend, Trend


class Attempt(Record):
    """A try that was set aside, and what was done before the next one."""

    status: Status
    reason: str
    recovery: list[str] = []


class CaseResult(Record):
    """One case, or one Python test of a suite (`backend` is then None)."""

    id: str
    benchmark: str
    board: str
    backend: BackendName | None = None
    status: Status
    reason: str | None = None  # `reasons` on one line
    reasons: list[Reason] = []
    spoiled: str | None = None  # why its times do not count, such as throttling, whatever its status
    throttled: str | None = None  # set even under `throttling: warn`
    task: str = "classify"
    answer: Answered | None = None  # None for a Python test
    placement: Placement | None = None
    latency_ms: Latency | None = None
    samples_ms: list[float] = []
    runs_ms: list[float] = []  # the typical figure of each fresh process
    topk: list[Prediction] = []
    inputs: list[InputResult] = []
    metrics: dict[str, Metric] = {}
    checks: list[Check] = []
    warnings: list[str] = []
    notes: list[str] = []  # what the tool could not do as asked
    conditions: Conditions = Field(default_factory=Conditions)
    attempts: int = 1
    retries: list[Attempt] = []
    accuracy: AccuracyResult | None = None
    dataset: DatasetResult | None = None
    traces: list[Trace] = []
    stream: StreamResult | None = None  # with several `runs`, the one with the lowest sustained rate
    beside: list[NeighbourResult] = []
    alone_ms: float | None = None  # its latency without them
    profile: str | None = None  # the file of its layers
    explanation: Explanation | None = None  # the layer at fault, where that was looked for
    saved_outputs: dict[str, str] = {}  # the .npz file of each input, under --save-outputs
    parameters: dict[str, Fact] = {}  # its values of the swept keys
    sweep: str | None = None  # the same in the cases that differ only by `parameters`
    trend: Trend | None = None
    board_type: str | None = None
    target: str | None = None
    suite: str | None = None
    reproduce: str | None = None
    started: datetime | None = None
    duration_s: float | None = None
    log: str | None = None
    evidence: dict[str, str] = {}  # dmesg, console, build: the path of each

    @property
    def unit(self) -> Backend | None:
        """The rules of its backend."""
        return BACKENDS[self.backend] if self.backend else None

    @property
    def why(self) -> list[Reason]:
        """`reasons`, or the whole `reason` as one where its parts were not recorded."""
        return self.reasons or ([Reason(what=self.reason)] if self.reason else [])

    @property
    def typical_ms(self) -> float | None:
        return self.latency_ms.typical if self.latency_ms else None

    @property
    def set_size(self) -> int | None:
        """How many samples its labelled set has."""
        return self.accuracy.images if self.accuracy else self.dataset.samples if self.dataset else None

    @property
    def has_fair_figures(self) -> bool:
        """The one rule for whether a result's figures may be judged or compared.

        They may if the right model ran where it should, under valid conditions, and failed at most on cost.
        """
        broken = [check for check in self.checks if check.passed is False]
        too_costly = (
            self.status == "failed"
            and bool(broken)
            and all(check.is_cost or check.name == "regression" for check in broken)
        )
        return (self.status == "passed" or too_costly) and not self.spoiled

    @property
    def metric_trends(self) -> dict[str, MetricTrend]:
        """How each metric stands against its history, latency first."""
        trends = {name: metric.trend for name, metric in self.metrics.items() if metric.trend}
        return {"latency": self.trend.latency} | trends if self.trend else trends

    @property
    def all_metrics(self) -> dict[str, Metric]:
        """`metrics`, with the figures that have fields of their own: latency, load time and top-1."""
        views = []
        if (ms := self.typical_ms) is not None:
            tick = self.conditions.resolution_ms
            views.append(Metric.built_in("latency", ms, runs=self.runs_ms, resolution=tick))
        if self.conditions.load_ms is not None:
            views.append(Metric.built_in("load", self.conditions.load_ms))
        if self.accuracy:
            views.append(Metric.built_in("top1", self.accuracy.top1, interval=self.accuracy.top1_interval))
        return {metric.name: metric for metric in views} | self.metrics
