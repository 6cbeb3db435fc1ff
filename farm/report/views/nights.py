"""Cases by nights: a strip of results and a trend for each case."""

import html
from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from markupsafe import Markup

from farm.report.views import plots
from farm.report.views.formatting import day
from farm.report.views.lab import CaseHistory, CaseSummary, Lab, Night
from farm.report.views.status import BY_RANK
from farm.report.views.trends import Axis, over_runs
from farm.text import printable

RUNS_A_DAY = 8  # more would be too thin to see
# These keep the page of a large lab small. The rows in trouble come first, and get them.
LINKED_RESULTS = 3000
FULL_ROWS = 40
_MOST_CHANGES = 5
_MOST_DOTS = 12
_CELLS = [f'<i class="{status.tone}"></i>' for status in BY_RANK]

Link = Callable[[str, str], str | None]  # to a case in a run


class SetupChange(NamedTuple):
    night: Night
    what: str
    old: str
    new: str


class CaseRow(NamedTuple):
    case: CaseHistory
    strip: Markup  # a cell for each day. A template is too slow for tens of thousands of them
    charts: list[plots.Chart]
    changes: list[SetupChange]  # the last few


def days(lab: Lab) -> dict[date, Night]:
    """Each day that had a run, and its last one."""
    return {night.started.date(): night for night in lab.nights}


def rows(lab: Lab, link: Link) -> Iterator[CaseRow]:
    columns = {when: column for column, when in enumerate(days(lab))}
    column_of = {night.name: columns[night.started.date()] for night in lab.nights}
    times = {night.name: night.started for night in lab.nights}
    axes: dict[tuple[str, ...], Axis] = {}
    results = 0
    for number, case in enumerate(lab.cases):
        results += len(case.results)
        cells: list[list[str]] = [[] for _ in columns]
        for night, brief in case.results:
            cell = _linked_cell(night, brief, link) if results <= LINKED_RESULTS else _CELLS[brief.rank]
            cells[column_of[night.name]].append(cell)
        strip = "".join(
            own[0] if len(own) == 1 else f"<span>{''.join(own[-RUNS_A_DAY:])}</span>" for own in cells
        )
        runs = tuple(night.name for night, _ in case.results)
        if runs not in axes:
            axes[runs] = Axis.of(runs, times)
        changes = list(_changes(case))
        in_full = number < FULL_ROWS
        charts = _charts(case, axes[runs], changes, every=in_full) if runs[1:] else []
        yield CaseRow(case, Markup(strip), charts, changes[-_MOST_CHANGES if in_full else -1 :])


def _linked_cell(night: Night, brief: CaseSummary, link: Link) -> str:
    url = link(night.name, brief.id)
    title = html.escape(printable(f"{day(night.started)}: {brief.status.word} {brief.figure}"))
    href = f' href="{html.escape(url)}"' if url else ""
    return f'<a class="{brief.status.tone}" tabindex="-1" title="{title}"{href}></a>'


def _changes(case: CaseHistory) -> Iterator[SetupChange]:
    known: dict[str, str] = {}
    before: CaseSummary | None = None
    for night, brief in case.results:
        if before and (brief.model, brief.setup) == (before.model, before.setup):
            continue
        setup = brief.setup | ({"model": brief.model} if brief.model else {})
        yield from (
            SetupChange(night, what, known[what], new)
            for what, new in setup.items()
            if known.get(what, new) != new
        )
        known, before = known | setup, brief


def _charts(case: CaseHistory, axis: Axis, changes: list[SetupChange], *, every: bool) -> list[plots.Chart]:
    newest = case.last_measured.brief if case.last_measured else None
    if newest is None or newest.main is None:
        return []
    bad = [night.name for night, brief in case.results if brief.status.tone == "bad"]
    changed = [change.night.name for change in changes]
    charts = []
    for name in dict.fromkeys([newest.main, *(newest.units if every else ())]):
        unit = newest.units[name]
        values = {
            night.name: brief.value(name) for night, brief in case.results if brief.units.get(name) == unit
        }
        charts.append(over_runs(name, unit, axis, values, bad, changed, most_dots=_MOST_DOTS))
    return list(filter(None, charts))
