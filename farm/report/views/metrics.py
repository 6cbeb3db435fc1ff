"""What a case cost: each metric beside its limits and its past, and the layers that took the time."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from farm.report.views import formatting
from farm.report.views.formatting import is_finite
from farm.report.views.plots import Chart
from farm.report.views.status import DisplayStatus, check_status
from farm.report.views.trends import Past, charts, pasts
from farm.results import CaseResult, Check, Layer, Metric

_MAIN = ("latency", "decode_tokens_per_s", "throughput")
_SLOWEST_LAYERS = 10
_COLUMNS = {"Memory": ("peak_memory", "npu_memory"), "Energy": ("energy", "power")}
_NOTES = {"npu_memory": " on the NPU", "power": " of power"}


class MetricRow(NamedTuple):
    metric: Metric
    limits: list[Check]
    past: Past | None

    @property
    def status(self) -> DisplayStatus | None:
        """None where nothing judged it."""
        return min(map(check_status, self.limits), default=None)

    @property
    def value(self) -> str:
        return "not measured" if self.metric.value is None else self.text(self.metric.value)

    @property
    def interval(self) -> str:
        return " to ".join(map(self.text, self.metric.interval or ()))

    def text(self, value: float | None) -> str:
        return formatting.metric(value, self.metric.unit, self.metric.name)


def stated_limits(checks: Sequence[Check]) -> list[Check]:
    """Those that a suite states. The threshold of a regression moves with the noise, and would mislead."""
    return [check for check in checks if check.name != "regression"]


def rows(case: CaseResult) -> list[MetricRow]:
    """Broken limits first."""
    known = {past.name: past for past in pasts(case)}
    found = [
        MetricRow(metric, [check for check in case.checks if check.metric == name], known.get(name))
        for name, metric in case.all_metrics.items()
    ]
    return sorted(found, key=lambda row: all(check.passed for check in row.limits))


def untold_moves(case: CaseResult) -> list[Past]:
    """The failed case's metrics that moved from their baseline, unless a reason gives those figures."""
    broken = [check for check in case.checks if check.passed is False]
    told = {check.metric for check in broken if check.name == "regression"}
    limited = {check.metric for check in broken}
    moved = [past for past in pasts(case) if past.change and (past.is_notable or past.name in limited)]
    return [past for past in moved if past.name not in told]


def failure_chart(case: CaseResult, run_id: str) -> Chart | None:
    """The history of the metric that failed. A latency curve says nothing of a wrong answer or a crash."""
    failed = {check.metric for check in case.checks if check.passed is False}
    failed |= {past.name for past in pasts(case) if past.verdict == "regressed"}
    titles = tuple(f"{formatting.metric_title(name)} over " for name in failed if name)
    return next((plot for plot in charts(case, run_id) if plot.title.startswith(titles)), None)


def main_name(names: list[str]) -> str | None:
    """The metric that stands for a case, where there is room for one."""
    others = [name for name in names if name != "load"]
    return next((name for name in _MAIN if name in names), others[0] if others else None)


def main_figure(case: CaseResult) -> str:
    if case.typical_ms is not None:  # most cases, and much the quickest
        return formatting.ms(case.typical_ms)
    measured = {name: metric for name, metric in case.all_metrics.items() if metric.value is not None}
    name = main_name(list(measured))
    return figure(name, measured[name].value, measured[name].unit) if name else ""


def figure(name: str, value: float | None, unit: str) -> str:
    """A value that is understood without a heading."""
    text = formatting.metric(value, unit, name)
    return text if unit else f"{formatting.metric_title(name)} {text}"


def name_under(column: str, measured: Collection[str]) -> str | None:
    """Which of the measured metrics stands in the column "Memory", "Energy" or "Accuracy"."""
    names = _COLUMNS.get(column) or filter(formatting.is_score, measured)
    return next((name for name in names if name in measured), None)


def noted_figure(name: str, value: float | None, unit: str) -> str:
    """For such a column, whose heading does not say which metric it is."""
    return figure(name, value, unit) + _NOTES.get(name, "")


class LeftOnCpu(NamedTuple):
    """The layers of one operator."""

    op: str
    layers: int
    share: float | None
    reasons: list[str]

    def __str__(self) -> str:
        share = "" if self.share is None else f", {formatting.percent(self.share)} of the time"
        why = f": {'; '.join(self.reasons[:2])}" if self.reasons else ""
        return f"{formatting.shortened(self.op)} ({formatting.count(self.layers, 'layer')}{share}){why}"


class Profile:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        timed = (layer for layer in layers if is_finite(layer.ms))
        self.timed = sorted(timed, key=lambda layer: -(layer.ms or 0))
        self.on_cpu = [layer for layer in layers if layer.on == "cpu"]
        self.total_ms = sum(layer.ms or 0 for layer in self.timed)
        self.slowest = self.timed[:_SLOWEST_LAYERS]
        self.rest = self.timed[_SLOWEST_LAYERS:]
        self.is_estimate = any(layer.estimate for layer in self.timed)

    def share(self, layers: Sequence[Layer]) -> float | None:
        """Of the time of all layers. None where these were not timed."""
        times = [layer.ms for layer in layers if is_finite(layer.ms)]
        return sum(times) / self.total_ms if times and self.total_ms > 0 else None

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
