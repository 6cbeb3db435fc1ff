"""Benchmarks by boards: a grid, and a ranking of the boards for each model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from farm.report.views import formatting, plots
from farm.report.views.lab import CaseSummary
from farm.report.views.metrics import figure, main_name, name_under, noted_figure
from farm.report.views.status import SKIPPED, natural
from farm.results import CaseResult

Item = TypeVar("Item")


class Grid(NamedTuple, Generic[Item]):
    row_title: str
    columns: list[str]
    rows: list[tuple[str, list[list[Item]]]]


def grid_of(items: Iterable[Item], place: Callable[[Item], tuple[str, str]]) -> Grid[Item]:
    """Benchmarks by boards, in the order of `items`. Whichever there are more of run down the page."""
    cells: defaultdict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        cells[place(item)].append(item)
    benchmarks = list(dict.fromkeys(benchmark for benchmark, _ in cells))
    boards = list(dict.fromkeys(board for _, board in cells))
    if len(boards) > max(len(benchmarks), 6):
        return Grid("Board", benchmarks, [(row, [cells[key, row] for key in benchmarks]) for row in boards])
    return Grid("Benchmark", boards, [(row, [cells[row, key] for key in boards]) for row in benchmarks])


class BoardEntry(NamedTuple):
    brief: CaseSummary
    run: str  # that measured it

    def cell(self, column: str) -> str:
        name = name_under(column, self.brief.units)
        return (
            noted_figure(name, self.brief.value(name), self.brief.units[name]) if name else formatting.MISSING
        )


class Ranking:
    """One model wherever it ran, the best first, by its latency if any board gave one."""

    def __init__(self, name: str, entries: list[BoardEntry]) -> None:
        self.name, briefs = name, [entry.brief for entry in entries]
        self.metric = metric = main_name([name for brief in briefs for name in brief.units]) or ""
        self._largest = max((brief.metrics.get(metric, 0) for brief in briefs if brief.sound), default=0)
        sign = -1 if any(metric in brief.higher for brief in briefs) else 1
        self.entries = sorted(
            entries,
            key=lambda one: (not one.brief.sound, sign * one.brief.metrics.get(metric, sign * math.inf)),
        )

    def figure(self, brief: CaseSummary) -> str:
        if self.metric not in brief.units:
            return brief.figure or formatting.MISSING
        return figure(self.metric, brief.value(self.metric), brief.units[self.metric])

    def bar(self, brief: CaseSummary) -> str | None:
        """A wrong answer or a fallback has none: it is not in the race."""
        value = brief.metrics.get(self.metric)
        return plots.share(value, self._largest) if brief.sound and value is not None else None


class BoardTable(NamedTuple):
    models: list[Ranking]
    columns: list[str]  # those that some board measured

    @property
    def heading(self) -> str:
        """Of the figures that the bars show."""
        titles = {formatting.metric_title(model.metric) for model in self.models}
        return titles.pop() if len(titles) == 1 else "Main metric"

    @property
    def rows(self) -> int:
        return sum(len(model.entries) for model in self.models)

    @property
    def newest_run(self) -> str:
        return max((entry.run for model in self.models for entry in model.entries), default="")

    @property
    def has_rivals(self) -> bool:
        return any(len({entry.brief.board for entry in model.entries}) > 1 for model in self.models)


def table(entries: Iterable[BoardEntry]) -> BoardTable:
    by_model: defaultdict[str, list[BoardEntry]] = defaultdict(list)
    for entry in entries:
        if entry.brief.backend and entry.brief.status != SKIPPED:
            by_model[entry.brief.benchmark].append(entry)
    measured = {name for own in by_model.values() for entry in own for name in entry.brief.units}
    rankings = [Ranking(name, by_model[name]) for name in sorted(by_model, key=natural)]
    columns = [column for column in ("Accuracy", "Memory", "Energy") if name_under(column, measured)]
    return BoardTable([ranking for ranking in rankings if ranking.metric], columns)


def of_run(run_id: str, cases: Iterable[CaseResult]) -> BoardTable:
    return table(BoardEntry(CaseSummary.of(case), run_id) for case in cases)
