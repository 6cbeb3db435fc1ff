"""Cases that differ only in a swept key, as one metric against that key."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from farm.report.views import formatting, plots
from farm.report.views.metrics import main_name, stated_limits
from farm.report.views.status import natural
from farm.results import CaseResult, Metric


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
        settings = [case.parameters.get(self.keys[0]) for case in self.cases]
        if len(self.keys) != 1 or not self.metrics or not all(map(formatting.is_finite, settings)):
            return None
        name, unit = self.metrics[0].name, self.metrics[0].unit
        scale, unit = formatting.axis_scale(name, unit)
        places = {float(case.parameters[self.keys[0]]): case for case in self.cases}
        values = {x: value for x, case in places.items() if (value := self.value(case)) is not None}
        limits = {
            check.limit for case in self.cases for check in stated_limits(case.checks) if check.metric == name
        }
        limit = next(filter(formatting.is_finite, limits), None) if len(limits) == 1 else None
        return plots.chart(
            f"{formatting.metric_title(name)}{unit and f', {unit},'} against {self.keys[0]}",
            [(x, value * scale) for x, value in values.items()],
            {x: self.setting(case) for x, case in places.items()},
            level=None if limit is None else limit * scale,
            level_name=f"limit, {self._text(limit)}",
            bad=[x for x, case in places.items() if case.status not in ("passed", "skipped")],
            bad_name="did not pass",
            breaks=places.keys() - values.keys(),
            best=next((x for x, case in places.items() if case is self.best), None),
            tips={
                x: f"{self.setting(case)}: {self._text(values.get(x))}, {case.status}"
                for x, case in places.items()
            },
            x_range=(min(places), max(places)),
            from_zero=True,
        )

    def _text(self, value: float | None) -> str:
        return formatting.metric(value, self.metrics[0].unit, self.metrics[0].name)

    @cached_property
    def best(self) -> CaseResult | None:
        """Of the cases that passed."""
        timed = [
            case for case in self.cases if case.status == "passed" and formatting.is_finite(self.value(case))
        ]
        sign = -1 if self.metrics and self.metrics[0].better == "higher" else 1
        return min(timed, key=lambda case: sign * (self.value(case) or 0), default=None)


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
    limited = {check.metric for case in cases for check in stated_limits(case.checks)}
    timings = [name for name, metric in metrics.items() if name in limited and metric.kind == "timing"]
    main = main_name(timings or list(metrics))
    return Sweep(sorted(cases, key=order), keys, sorted(metrics.values(), key=lambda one: one.name != main))
