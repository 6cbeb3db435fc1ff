"""Cases by nights: a strip of results for each case, and the figures from which the page draws its charts."""

import html
from collections.abc import Callable, Iterator
from datetime import date
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from farm.report.views import plots
from farm.report.views.formatting import day, is_share, metric_title
from farm.report.views.lab import CaseHistory, CaseSummary, Lab, Night
from farm.report.views.status import BY_RANK
from farm.text import printable

RUNS_A_DAY = 8  # more would be too thin to see
# This keeps the page of a large lab small. The rows in trouble come first, and get the links.
LINKED_RESULTS = 3000
_MOST_CHANGES = 5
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
    spark: str  # the path of its main metric
    figures: str  # see `_figures`
    changes: list[SetupChange]  # the last few


def days(lab: Lab) -> dict[date, Night]:
    """Each day that had a run, and its last one."""
    return {night.started.date(): night for night in lab.nights}


def rows(lab: Lab, link: Link) -> Iterator[CaseRow]:
    columns = {when: column for column, when in enumerate(days(lab))}
    column_of = {night.name: columns[night.started.date()] for night in lab.nights}
    numbers = {night.name: place for place, night in enumerate(lab.nights)}
    results = 0
    for case in lab.cases:
        results += len(case.results)
        cells: list[list[str]] = [[] for _ in columns]
        for night, brief in case.results:
            cell = _linked_cell(night, brief, link) if results <= LINKED_RESULTS else _CELLS[brief.rank]
            cells[column_of[night.name]].append(cell)
        strip = "".join(
            own[0] if len(own) == 1 else f"<span>{''.join(own[-RUNS_A_DAY:])}</span>" for own in cells
        )
        changes, series = list(_changes(case)), _series(case)
        main = next(iter(series.values()), [])
        spark = plots.chart("", [(x, y) for x, y in enumerate(main) if y is not None], (), most_dots=0)
        figures = _figures(case, series, numbers, changes)
        yield CaseRow(case, Markup(strip), spark.line if spark else "", figures, changes[-_MOST_CHANGES:])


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


def _series(case: CaseHistory) -> dict[tuple[str, str], list[float | None]]:
    """Each metric's value in each of the case's runs, by its name and unit. The main one comes first."""
    series: dict[tuple[str, str], list[float | None]] = {}
    if (newest := case.failure or case.last_measured) and (main := newest.brief.main):
        series[main, newest.brief.units[main]] = [None] * len(case.results)
    start = 0
    for (_, units), alike in groupby(
        (one.brief for one in case.results), lambda one: ([*one.units], one.units)
    ):
        rows = [brief.values for brief in alike]
        for metric, values in zip(units.items(), zip(*rows, strict=True), strict=True):
            series.setdefault(metric, [None] * len(case.results))[start : start + len(rows)] = values
        start += len(rows)
    return series


def _figures(
    case: CaseHistory,
    series: dict[tuple[str, str], list[float | None]],
    numbers: dict[str, int],
    changes: list[SetupChange],
) -> str:
    """What js/2-dashboard.js needs to draw a row's charts. Drawn here, 1000 cases would take over 10 MB.

    The first line has the number of each run, marked `!` if it was bad and `*` if the setup changed.
    Each other line has a metric's title, its unit and its values, separated by tabs.
    """
    changed = {change.night.name for change in changes}
    runs = (
        f"{numbers[night.name]}{'!' * (brief.status.tone == 'bad')}{'*' * (night.name in changed)}"
        for night, brief in case.results
    )
    lines = ["\t".join(runs)]
    for (name, unit), values in series.items():
        scale, shown_unit = (100, "%") if is_share(name, unit) else (1, unit)
        form = "%.6g" if max(filter(None, values), default=0) * scale >= 10_000 else "%.4g"
        words = [" ".join(text.split()) for text in (metric_title(name), shown_unit)]
        lines.append("\t".join(words + ["" if value is None else form % (value * scale) for value in values]))
    return "\n".join(lines)
