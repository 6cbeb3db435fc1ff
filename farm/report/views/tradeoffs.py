"""Which model on which board: quality against latency, and the choices that nothing beats."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from farm.report.views import formatting, plots
from farm.report.views.formatting import is_finite
from farm.report.views.metrics import name_under, noted_figure
from farm.report.views.status import DisplayStatus, case_status, natural, placement
from farm.results import CaseResult, Metric

_MEMORY_NOISE = 0.02  # a smaller saving does not make up for being slower
_LOGARITHMIC_FROM = 20  # the slowest latency over the fastest


class Choice(NamedTuple):
    case: CaseResult
    ms: float
    value: float
    is_best: bool  # no other is as good on both axes and better on one


class Tradeoff:
    """Cases with a latency and the same second metric. One whose figures do not count beats nothing."""

    def __init__(self, measured: Sequence[tuple[CaseResult, Metric]]) -> None:
        self.metric = metric = measured[0][1]
        self._beside = [column for column in ("Memory", "Energy") if not name_under(column, [metric.name])]
        sign = -1 if metric.better == "higher" else 1
        points = [(case.typical_ms or 0, own.value or 0, case) for case, own in measured]
        self.choices: list[Choice] = []  # the fastest first
        gain = 1 if metric.kind == "quality" else 1 - _MEMORY_NOISE
        leader: tuple[float, float] | None = None
        for ms, value, case in sorted(points, key=lambda one: (one[0], sign * one[1], natural(one[2].id))):
            is_ahead = leader is None or sign * value < sign * leader[1] * gain or (ms, value) == leader
            self.choices.append(Choice(case, ms, value, case.has_fair_figures and is_ahead))
            leader = (ms, value) if self.choices[-1].is_best else leader

    @property
    def title(self) -> str:
        size = self.choices[0].case.set_size if self.metric.kind == "quality" else None
        scored_on = f", on {formatting.count(size, 'labelled input')}" if size else ""
        return f"{formatting.metric_title(self.metric.name)} against latency{scored_on}"

    @property
    def note(self) -> str:
        if self.metric.kind == "quality":
            return "No other case is both as fast and as good as one that is marked best."
        return "Quality was not measured (--dataset does that), so best means fastest for its memory."

    @property
    def columns(self) -> list[str]:
        own = formatting.metric_title(self.metric.name)
        return ["Case", "Ran on", "Latency", own, *self._beside, "Choice"]

    @property
    def listed(self) -> list[tuple[int, Choice]]:
        """Each with its number on the chart: the best first, then by latency."""
        return list(enumerate(sorted(self.choices, key=lambda choice: not choice.is_best), 1))

    def row(self, choice: Choice) -> list[str | DisplayStatus]:
        case, metrics = choice.case, choice.case.all_metrics
        names = (name_under(column, metrics) for column in self._beside)
        beside = [
            noted_figure(n, metrics[n].value, metrics[n].unit) if n else formatting.MISSING for n in names
        ]
        status = case_status(case)
        if choice.is_best:
            status = status._replace(word="best" if case.status == "passed" else "best, but failed")
        elif case.status == "passed":
            status = DisplayStatus(
                status.rank, "beaten" if case.has_fair_figures else "not comparable", "none"
            )
        figures = [formatting.ms(choice.ms), _text(self.metric, choice.value), *beside]
        return [case.id, placement(case), *figures, status]

    def chart(self, anchor: Callable[[str], str]) -> plots.Chart:
        scale, unit = formatting.axis_scale(self.metric.name, self.metric.unit)
        low, high = plots.axis_ends([choice.value * scale for choice in self.choices])
        across, ticks = _latency_axis(self.choices[0].ms, self.choices[-1].ms)

        def place(choice: Choice) -> tuple[float, float]:
            return across(choice.ms), (high - choice.value * scale) / (high - low)

        front = [place(choice) for choice in self.choices if choice.is_best]
        steps = [f"{round(x * plots.WIDTH)}V{round(y * plots.HEIGHT)}" for x, y in front]
        pins = [
            plots.Pin(
                plots.share(place(choice)[0], 1),
                plots.share(place(choice)[1], 1),
                str(number),
                f"{choice.case.id}: {formatting.ms(choice.ms)}, {_text(self.metric, choice.value)}",
                f"#{anchor(choice.case.id)}",
                "front" if choice.is_best else "beaten" if choice.case.has_fair_figures else "unfair",
            )
            for number, choice in reversed(self.listed)
        ]
        return plots.Chart(
            title=f"{formatting.metric_title(self.metric.name)}, {unit}".rstrip(", "),
            y_labels=plots.axis_labels(high, low),
            x_labels=[formatting.ms(tick) for tick in ticks],
            line="M" + "H".join(steps).replace("V", " ", 1) if steps else "",
            legend="● best \N{EM SPACE}○ beaten \N{EM SPACE}□ its figures do not count",
            pins=pins,
        )


def _text(metric: Metric, value: float | None) -> str:
    return formatting.metric(value, metric.unit, metric.name)


def _latency_axis(fastest: float, slowest: float) -> tuple[Callable[[float], float], list[float]]:
    """A latency's place from 0 to 1, and evenly spaced ticks. A wide range is drawn in powers of ten."""
    if slowest < _LOGARITHMIC_FROM * fastest:
        _, end = plots.axis_ends([0, slowest])
        return lambda ms: ms / end, [0, end / 2, end]
    first, last = math.floor(math.log10(fastest)), math.ceil(math.log10(slowest))
    powers = range(first, last + 1) if last - first < 8 else (first, last)
    return lambda ms: (math.log10(ms) - first) / (last - first), [10.0**power for power in powers]


def tradeoffs(cases: Iterable[CaseResult], *, by_memory: bool = False) -> list[Tradeoff]:
    """One for each quality metric and labelled set, since scores on different sets do not compare.

    With `by_memory`, cases that have no quality metric are held against their memory instead.
    """
    groups: defaultdict[tuple[object, ...], list[tuple[CaseResult, Metric]]] = defaultdict(list)
    for case in cases:
        if not (is_finite(case.typical_ms) and case.typical_ms > 1e-9):
            continue
        known = [metric for metric in case.metrics.values() if is_finite(metric.value)]
        known.sort(key=lambda metric: metric.kind != "quality")
        usable = (m for m in known if m.kind == "quality" or (by_memory and m.name == "peak_memory"))
        if metric := next(usable, None):
            key = (metric.name, metric.unit, case.set_size, case.dataset and case.dataset.content_hash)
            groups[key].append((case, metric))
    return [Tradeoff(group) for group in groups.values() if group[1:]]
