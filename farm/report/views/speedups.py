"""CPU against NPU, as the compare report shows it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from farm.report.views.formatting import count, is_finite, number, percent
from farm.report.views.grid import Grid, grid_of
from farm.report.views.status import (
    NOT_MEASURED,
    DisplayStatus,
    case_status,
    fell_back,
    placement,
    search_text,
    speedup_doubt,
    urgency,
)
from farm.results import CaseResult, Comparison, Run


@dataclass(frozen=True)
class Pair:
    """A comparison with its two cases."""

    result: Comparison
    cpu: CaseResult | None
    npu: CaseResult | None

    @property
    def sides(self) -> list[CaseResult]:
        return [case for case in (self.cpu, self.npu) if case]

    @property
    def speedup(self) -> float | None:
        return self.result.speedup if is_finite(self.result.speedup) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.speedup is None else self.result.interval

    @property
    def npu_ms(self) -> float | None:
        """The time of a run that fell back to the CPU is not the NPU's."""
        return None if self.npu and fell_back(self.npu) else self.result.npu_ms

    @property
    def status(self) -> DisplayStatus:
        states = [case_status(case) for case in self.sides]
        if self.speedup is None or not states:
            return min([*states, NOT_MEASURED])
        return min([*states, self.doubt] if self.doubt else states)

    @property
    def doubt(self) -> DisplayStatus | None:
        return speedup_doubt(self.result, self.npu)

    @property
    def reason(self) -> str | None:
        return self.result.reason or next((case.reason for case in self.sides if case.reason), None)

    @property
    def remark(self) -> str:
        """The target's name, and any doubt about where the NPU side ran."""
        if self.npu is None:
            return ""
        doubt = self.npu.placement not in ("npu", None) and placement(self.npu)
        return " · ".join(part for part in (self.npu.target, doubt) if part)

    @property
    def search_text(self) -> str:
        return " ".join(
            [self.result.benchmark, self.result.board, self.status.word, *map(search_text, self.sides)]
        )

    @property
    def agreement(self) -> list[str]:
        found = self.result.agreement
        lines = [
            (found.top1_same, "same top-1" if found.top1_same else "top-1 DIFFERS"),
            (found.topk_overlap, f"top-k overlap {percent(found.topk_overlap)}"),
            (found.cosine, f"cosine {number(found.cosine, 5)}"),
            (found.box_match, f"{percent(found.box_match)} of the boxes match"),
            (found.max_abs_error, f"largest error {number(found.max_abs_error, 3)}"),
        ]
        return [line for value, line in lines if value is not None]


def pairs(run: Run) -> list[Pair]:
    """Failures first, then the greatest speed-up."""
    cases = {case.id: case for case in run.cases}
    found = [
        Pair(result, cases.get(result.cpu_case), cases.get(result.npu_case)) for result in run.comparisons
    ]
    return sorted(found, key=lambda pair: (urgency(pair.status), -(pair.speedup or 0)))


def unpaired(run: Run) -> list[CaseResult]:
    """The cases with no other side on their board, the fastest first."""
    paired = {case_id for pair in run.comparisons for case_id in (pair.cpu_case, pair.npu_case)}
    alone = [case for case in run.cases if case.backend and case.id not in paired]
    return sorted(alone, key=lambda case: (urgency(case_status(case)), case.typical_ms or math.inf))


def longest_bar(found: Iterable[Pair]) -> float:
    ends = [end for pair in found for end in (pair.speedup, *(pair.interval or ()))]
    return max([1.25, *filter(is_finite, ends)])


def settings(case: CaseResult) -> str:
    precision, threads = case.conditions.precision, case.conditions.threads
    return f"{precision or 'precision unknown'}, {count(threads, 'thread') if threads else 'threads unknown'}"


def pair_grid(found: Iterable[Pair]) -> Grid[Pair]:
    return grid_of(found, lambda pair: (pair.result.benchmark, pair.result.board))
