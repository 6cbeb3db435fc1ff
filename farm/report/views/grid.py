"""The table of benchmarks by boards."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from farm.report.views.formatting import is_finite
from farm.report.views.metrics import main_figure
from farm.report.views.status import PASSED, case_status, failures_first, is_unchecked, natural, placement
from farm.report.views.trends import pasts
from farm.results import CaseResult, Run

Item = TypeVar("Item")


@dataclass(frozen=True)
class Grid(Generic[Item]):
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


def case_grid(run: Run) -> Grid[CaseResult]:
    cases = failures_first(case for case in run.cases if case.backend)
    grid = grid_of(cases, lambda case: (case.benchmark, case.board))
    for _, cells in grid.rows:
        for cell in cells:
            cell.sort(key=lambda case: natural(case.id))
    return grid


def cell_note(case: CaseResult) -> str:
    """The second line of a grid cell."""
    state = case_status(case)
    moved = [past.summary for past in pasts(case) if past.is_notable]
    told = state == PASSED or not main_figure(case)
    parts = [not told and state.word, placement(case), case.target, *moved[:1], case.retries and "retried"]
    return " · ".join(
        part for part in [*parts, is_unchecked(case) and "unchecked"] if isinstance(part, str) and part
    )


def longest_latency(grid: Grid[CaseResult]) -> float | None:
    """The scale of the bars that a grid of one column has room for."""
    if len(grid.columns) != 1:
        return None
    return max(
        filter(is_finite, (case.typical_ms for _, (cell,) in grid.rows for case in cell)), default=None
    )
