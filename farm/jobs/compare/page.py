"""What `farm compare` says: each speed-up with its interval, and any reason to doubt it."""

import math
from collections import Counter
from functools import cached_property

from farm.report.job_page import JobPage, PlainTable, applying, case_table, trouble
from farm.report.views import status
from farm.report.views.boards import Grid, grid_of
from farm.report.views.formatting import MISSING, is_finite, number, percent, times, times_range
from farm.report.views.status import NOT_MEASURED, WARNING, DisplayStatus, case_status, placement
from farm.results import CaseResult, Comparison
from farm.results.run import JobRules, exit_code_of

UNPROVEN, SLOWER, NO_GAIN, PARTIAL = (
    WARNING._replace(word=word) for word in ("not proven", "slower", "no proven gain", "partial")
)


RULES = JobRules(
    lambda run: exit_code_of(run, [bool(pair.speedup) or None for pair in run.comparisons] or [None]),
    ranks_boards=True,
)


class Pair:
    """A comparison with its two cases."""

    def __init__(self, result: Comparison, cpu: CaseResult | None, npu: CaseResult | None) -> None:
        self.result, self.cpu, self.npu = result, cpu, npu
        self.sides = [case for case in (cpu, npu) if case]
        self.unit = npu.unit.title if npu and npu.unit else "NPU"
        self.speedup = result.speedup if is_finite(result.speedup) else None
        self.interval = None if self.speedup is None else result.interval
        # The time of a run that fell back to the CPU is not the NPU's.
        self.npu_ms = None if npu and status.fell_back(npu) else result.npu_ms
        self.troubled = next((case for case in self.sides if case.status not in ("passed", "skipped")), None)
        unmeasured = NOT_MEASURED if self.speedup is None or not self.sides else None
        self.status = min(filter(None, [*map(case_status, self.sides), self.doubt, unmeasured]))
        self.search_text = " ".join([self.status.word, *map(status.search_text, self.sides)])

    @property
    def doubt(self) -> DisplayStatus | None:
        """Why the ratio is not a plain speed-up of the accelerator's."""
        if self.speedup is None:
            return None
        if self.npu and self.npu.unit and not self.npu.unit.is_proven(self.npu.placement):
            return UNPROVEN
        low, high = self.interval or (0, math.inf)
        if low <= 1:
            return SLOWER if high < 1 else NO_GAIN
        return PARTIAL if self.npu and self.npu.placement == "partial" else None

    @property
    def remark(self) -> str:
        """The target's name, and any doubt about where the NPU side ran."""
        if self.npu is None:
            return ""
        doubt = self.npu.placement not in (self.npu.backend, None) and placement(self.npu)
        return " · ".join(part for part in (self.npu.target, doubt) if part)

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


class Page(JobPage):
    title = "CPU against NPU"
    nothing_to_run = "Nothing to compare: no benchmark has both a cpu and an npu case on one board."

    @cached_property
    def pairs(self) -> list[Pair]:
        """Failures first, then the greatest speed-up."""
        cases = {case.id: case for case in self.run.cases}
        found = [Pair(one, cases.get(one.cpu_case), cases.get(one.npu_case)) for one in self.run.comparisons]
        return sorted(found, key=lambda pair: (status.urgency(pair.status), -(pair.speedup or 0)))

    @property
    def units(self) -> str:
        return " and ".join(sorted({pair.unit for pair in self.pairs}, reverse=True)) or "NPU"

    @property
    def has_warnings(self) -> bool:
        return super().has_warnings or any(pair.doubt for pair in self.pairs)

    def phrases(self) -> list[str]:
        run, measured = self.run, [pair for pair in self.pairs if pair.speedup is not None]
        found = self._one(*measured) if measured and not self.pairs[1:] else self._many(measured)
        return trouble(run.cases, run) + found + self.doubts() + ["in a selection"] * bool(run.scope)

    def _one(self, pair: Pair) -> list[str]:
        ratio = times(pair.speedup) + (
            f" (95% interval {times_range(pair.interval)})" if pair.interval else ""
        )
        return {
            None: [f"{pair.unit} speed-up {ratio}"],
            PARTIAL: [f"{pair.unit} speed-up {ratio}", "partly on the CPU"],
            NO_GAIN: [f"no proven gain from the {pair.unit}: {ratio}"],
            SLOWER: [f"{pair.unit} slower than the CPU: {ratio}"],
            UNPROVEN: [f"ratio {ratio}"],
        }[pair.doubt]

    def _many(self, measured: list[Pair]) -> list[str]:
        doubts = Counter(pair.doubt for pair in measured)
        gains = sorted(pair.speedup or 0 for pair in measured if pair.doubt in (None, PARTIAL))
        span = " to ".join(dict.fromkeys(map(times, gains[:1] + gains[-1:])))
        return applying(
            (gains, f"{self.units} speed-up {span}"),
            (doubts[PARTIAL], f"{doubts[PARTIAL]} partly on the CPU"),
            (doubts[NO_GAIN], f"{doubts[NO_GAIN]} with no proven gain"),
            (doubts[SLOWER], f"{doubts[SLOWER]} slower than the CPU"),
            (measured, f"{len(measured)} of {len(self.pairs)} compared"),
            (not measured, "no speed-up measured"),
        )

    def tables(self) -> list[PlainTable]:
        rows = [
            (
                pair.status,
                pair.result.npu_case,
                placement(pair.npu) if pair.npu else MISSING,
                number(pair.result.cpu_ms),
                number(pair.npu_ms),
                times(pair.speedup),
                times_range(pair.interval) if pair.interval else MISSING,
            )
            for pair in self.pairs
        ]
        columns = ("Status", "Case", "Placement", "CPU ms", f"{self.units} ms", "Speed-up", "95% interval")
        return [PlainTable("Speed-up", columns, rows)]

    def summary_tables(self) -> list[PlainTable]:
        return [
            *self.tables(),
            case_table(self.unpaired())._replace(title="With no other side on their board"),
        ]

    def unpaired(self) -> list[CaseResult]:
        """The cases with no other side on their board, the fastest first."""
        paired = {case.id for pair in self.pairs for case in pair.sides}
        alone = [case for case in self.run.cases if case.backend and case.id not in paired]
        return sorted(
            alone, key=lambda case: (status.urgency(case_status(case)), case.typical_ms or math.inf)
        )

    @property
    def longest_bar(self) -> float:
        ends = [end for pair in self.pairs for end in (pair.speedup, *(pair.interval or ()))]
        return max([1.25, *filter(is_finite, ends)])

    @property
    def grid(self) -> Grid[Pair]:
        return grid_of(self.pairs, lambda pair: (pair.result.benchmark, pair.result.board))
