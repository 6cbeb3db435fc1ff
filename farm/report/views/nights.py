"""Cases by nights: a strip of results and a trend for each case."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from farm.report.views import plots
from farm.report.views.brief import Brief
from farm.report.views.lab import CaseHistory, Lab, Night, Result
from farm.report.views.trends import Axis, over_runs

RUNS_A_DAY = 8  # more would be too thin to see
# These keep the page of a large lab small. The rows in trouble come first, and get them.
LINKED_RESULTS = 4000
ROWS_WITH_EVERY_CHART = 60
_MOST_CHANGES = 5
_MOST_DOTS = 12


class Change(NamedTuple):
    night: Night
    what: str
    old: str
    new: str


class Row(NamedTuple):
    case: CaseHistory
    days: list[list[Result]]
    is_linked: bool
    charts: list[plots.Chart]
    changes: list[Change]  # the last few


def days(lab: Lab) -> dict[date, Night]:
    """Each day that had a run, and its last one."""
    return {night.started.date(): night for night in lab.nights}


def rows(lab: Lab) -> Iterator[Row]:
    columns = {day: column for column, day in enumerate(days(lab))}
    column_of = {night.name: columns[night.started.date()] for night in lab.nights}
    times = {night.name: night.started for night in lab.nights}
    axes: dict[tuple[str, ...], Axis] = {}
    results = 0
    for number, case in enumerate(lab.cases):
        by_day: list[list[Result]] = [[] for _ in columns]
        for result in case.results:
            by_day[column_of[result.night.name]].append(result)
        results += len(case.results)
        runs = tuple(result.night.name for result in case.results)
        if runs not in axes:
            axes[runs] = Axis.of(runs, times)
        changes = list(_changes(case))
        charts = _charts(case, axes[runs], changes, every=number < ROWS_WITH_EVERY_CHART) if runs[1:] else []
        shown = [own[-RUNS_A_DAY:] for own in by_day]
        yield Row(case, shown, results <= LINKED_RESULTS, charts, changes[-_MOST_CHANGES:])


def _changes(case: CaseHistory) -> Iterator[Change]:
    known: dict[str, str] = {}
    before: Brief | None = None
    for night, brief in case.results:
        if before and (brief.model, brief.setup) == (before.model, before.setup):
            continue
        setup = brief.setup | ({"model": brief.model} if brief.model else {})
        yield from (
            Change(night, what, known[what], new)
            for what, new in setup.items()
            if known.get(what, new) != new
        )
        known, before = known | setup, brief


def _charts(case: CaseHistory, axis: Axis, changes: list[Change], *, every: bool) -> list[plots.Chart]:
    newest = case.last_measured.brief if case.last_measured else None
    if newest is None or newest.main is None:
        return []
    bad = [night.name for night, brief in case.results if brief.status.tone == "bad"]
    changed = [change.night.name for change in changes]
    charts = []
    for name in dict.fromkeys([newest.main, *(newest.units if every else ())]):
        unit = newest.units[name]
        values = {
            night.name: brief.metrics[name] for night, brief in case.results if brief.units.get(name) == unit
        }
        charts.append(over_runs(name, unit, axis, values, bad, changed, most_dots=_MOST_DOTS))
    return list(filter(None, charts))
