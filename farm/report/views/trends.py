"""A metric against its own past, over real dates."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from farm.report.views import formatting, plots
from farm.results import CaseResult, MetricTrend
from farm.results.trend import TrendVerdict

_NOTABLE = ("regressed", "suspect", "improved")


class Past(NamedTuple):
    """One metric beside its baseline."""

    name: str
    unit: str
    now: float | None
    baseline: float | None
    verdict: TrendVerdict | None
    first_bad_run: str | None
    last_good_run: str | None

    @property
    def is_notable(self) -> bool:
        return self.verdict in _NOTABLE and bool(self.change)

    @property
    def change(self) -> str:
        return formatting.change(self.now, self.baseline)

    @property
    def summary(self) -> str:
        return (
            self.change if self.name == "latency" else f"{formatting.metric_title(self.name)} {self.change}"
        )

    def text(self, value: float | None) -> str:
        return formatting.metric(value, self.unit, self.name)


def pasts(case: CaseResult) -> list[Past]:
    """Regressed metrics first, then latency."""
    found = []
    if own := case.trend:  # not through `metric_trends`, which would copy its points at every call
        found.append(Past("latency", "ms", case.typical_ms, own.baseline_ms, own.verdict, *since(case)))
    for name, metric in case.metrics.items():
        if trend := metric.trend:
            ends = trend.first_bad_run, trend.last_good_run
            found.append(Past(name, metric.unit, metric.value, trend.baseline, trend.verdict, *ends))
    return sorted(found, key=lambda past: (past.verdict != "regressed", past.now is None))


def shown_on_failure(case: CaseResult) -> list[Past]:
    """The metrics that moved, or else the first that has a baseline."""
    known = [past for past in pasts(case) if past.change]
    return [past for past in known if past.is_notable] or known[:1]


def charted_runs(cases: Sequence[CaseResult]) -> set[str]:
    bad = {run for case in cases if case.trend for run in case.trend.bad_runs}
    trends = (trend for case in cases for trend in (case.trend, *(m.trend for m in case.metrics.values())))
    return bad | {point.run for trend in trends if trend for point in trend.recent}


def since(case: CaseResult) -> tuple[str | None, str | None]:
    """A case's first bad run, and its last good one."""
    return (case.trend.first_bad_run, case.trend.last_good_run) if case.trend else (None, None)


def charts(case: CaseResult, run_id: str, most: int | None = None) -> list[plots.Chart]:
    """Each metric's recent runs up to this one, with the bad ones marked."""
    trends = case.metric_trends
    return list(filter(None, (_chart(past, trends[past.name], case, run_id) for past in pasts(case)[:most])))


def _chart(past: Past, trend: MetricTrend, case: CaseResult, run_id: str) -> plots.Chart | None:
    values = {point.run: point.value for point in trend.recent}
    if past.now is not None:
        values.setdefault(run_id, past.now)
    bad = list(case.trend.bad_runs) if case.trend else []
    if case.status == "failed":
        bad += filter(None, [past.first_bad_run, run_id])
    axis = _axis_up_to(run_id, tuple(values), tuple(bad))
    if axis is None:
        return None
    if past.first_bad_run in axis.places and past.verdict == "regressed":
        runs = list(axis.places)
        bad += runs[runs.index(past.first_bad_run) :]
    changed = [past.first_bad_run] if past.first_bad_run and case.trend and case.trend.changes else []
    scale, unit = (100, "%") if formatting.is_share(past.name, past.unit) else (1, past.unit)
    places, title = axis.places, formatting.metric_title(past.name)
    told = dict(zip(values, formatting.metrics(values.values(), past.unit, past.name), strict=True))
    tips = {x: told.get(run, "no figure") + ", failed" * (run in bad) for run, x in places.items()}
    return plots.chart(
        f"{title} over {formatting.count(len(places), 'run')}, {unit}".rstrip(", "),
        [(x, values[run] * scale) for run, x in places.items() if run in values],
        axis.labels,
        level=None if past.baseline is None else past.baseline * scale,
        level_name="baseline",
        bad={places[run] for run in bad if run in places},
        changes={places[run] for run in changed if run in places},
        tips=tips,
        runs=tuple({x: run for run, x in places.items()}.values()),
        x_range=(min(places.values()), max(places.values())),
    )


@lru_cache(maxsize=64)  # the charts of a page mostly share their runs
def _axis_up_to(run_id: str, measured: tuple[str, ...], bad: tuple[str, ...]) -> "Axis | None":
    runs = list(dict.fromkeys(measured + bad))
    times = {run: time for run in runs if (time := formatting.run_time(run))}
    if len(times) == len(runs):
        # A run dated after this one has a wrong date, and a first bad run may be older than the chart.
        oldest = min(measured, default=run_id)
        runs = sorted(run for run in runs if oldest <= run <= max(run_id, oldest))
    return Axis.of(runs, times) if runs[1:] else None


class Axis(NamedTuple):
    places: dict[str, float]  # by run, oldest first
    labels: list[str]

    @classmethod
    def of(cls, runs: Sequence[str], times: Mapping[str, datetime]) -> "Axis":
        """Runs of several days stand at their dates. Those of one day are evenly spaced."""
        even = {run: float(place) for place, run in enumerate(runs)}
        if not all(run in times for run in runs):
            return cls(even, ["oldest", "newest"])
        first, last = times[runs[0]], times[runs[-1]]
        if last - first < timedelta(days=1):
            return cls(even, [f"{formatting.day(time)} {time:%H:%M}" for time in (first, last)])
        days = [formatting.day(time) for time in (first, first + (last - first) / 2, last)]
        return cls({run: times[run].timestamp() for run in runs}, days if len(set(days)) == 3 else days[::2])
