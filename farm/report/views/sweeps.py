"""Cases that differ only in a swept key, as one metric against that key."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from farm.report.views import formatting, plots
from farm.report.views.metrics import main_name
from farm.report.views.status import natural
from farm.results import CaseResult, Metric

_MOST_TICKS = 8


@dataclass(frozen=True)
class Sweep:
    cases: list[CaseResult]  # in the order of their values
    keys: list[str]
    metrics: list[Metric]  # one of each name; the first is drawn

    def setting(self, case: CaseResult) -> str:
        return ", ".join(formatting.quantity(case.parameters.get(key)) for key in self.keys)

    def value(self, case: CaseResult, column: int = 0) -> float | None:
        found = case.all_metrics.get(self.metrics[column].name) if self.metrics else None
        return found.value if found else None

    @property
    def largest(self) -> float | None:
        return max(filter(formatting.is_finite, map(self.value, self.cases)), default=None)

    @property
    def curve(self) -> plots.Chart | None:
        """None for names, or for several keys: those have no order to draw a line through, and get bars."""
        settings = [value for case in self.cases for value in case.parameters.values()]
        if len(self.keys) != 1 or not self.metrics or not all(map(formatting.is_finite, settings)):
            return None
        name, unit = self.metrics[0].name, self.metrics[0].unit
        scale, unit = (100, "%") if formatting.is_share(name, unit) else (1, unit)
        ticks = [self.setting(case) for case in self.cases]
        values = enumerate(map(self.value, self.cases))
        return plots.chart(
            f"{formatting.metric_title(name)}{unit and f', {unit},'} against {self.keys[0]}",
            [(place, value * scale) for place, value in values if value is not None],
            ticks if len(ticks) <= _MOST_TICKS else [ticks[0], ticks[-1]],
            bad=[place for place, case in enumerate(self.cases) if case.status == "failed"],
            x_range=(0, len(ticks) - 1),
        )


def sweeps(cases: Iterable[CaseResult]) -> list[Sweep]:
    groups: defaultdict[str, list[CaseResult]] = defaultdict(list)
    for case in cases:
        if case.sweep and case.parameters:
            groups[case.sweep].append(case)
    return [_sweep(group) for group in groups.values() if len(group) > 1]


def _sweep(cases: list[CaseResult]) -> Sweep:
    keys = list(dict.fromkeys(key for case in cases for key in case.parameters))

    def order(case: CaseResult) -> list[tuple[float, str]]:
        values = (case.parameters.get(key) for key in keys)
        return [(value, "") if formatting.is_finite(value) else (0, natural(str(value))) for value in values]

    metrics = {name: metric for case in cases for name, metric in case.all_metrics.items() if name != "load"}
    # A timing that the suite sets a limit on is the one that it cares about.
    limited = {check.metric for case in cases for check in case.checks if check.name != "regression"}
    timings = [name for name, metric in metrics.items() if name in limited and metric.kind == "timing"]
    main = main_name(timings or list(metrics))
    return Sweep(sorted(cases, key=order), keys, sorted(metrics.values(), key=lambda one: one.name != main))
