"""What `farm run` says: new failures apart from known ones, and a grid of benchmarks by boards."""

from collections import Counter
from functools import cached_property

from farm.report.job_page import JobPage, cut_short, trouble
from farm.report.views import status
from farm.report.views.boards import Grid, grid_of
from farm.report.views.formatting import count, is_finite
from farm.report.views.metrics import main_figure
from farm.report.views.status import FAILED, KNOWN, case_status
from farm.report.views.trends import pasts
from farm.results import CaseResult
from farm.results.run import JobRules

RULES = JobRules(feeds_history=True)


class Page(JobPage):
    title = "Benchmark run"
    opens_cases = True

    def phrases(self) -> list[str]:
        run = self.run
        tally = Counter(map(case_status, run.cases))
        parts = [count(tally[FAILED], "new failure")] if tally[FAILED] else []
        if known := tally[KNOWN]:
            parts.append(f"{known} known" if parts else count(known, "known failure"))
        parts += trouble([case for case in run.cases if case.status != "failed"], run)
        if run.exit_code == 0:
            is_flawless = not parts and not any(map(status.is_unproven, run.cases))
            subject = "selected cases " if run.scope else "all " if is_flawless else ""
            parts.insert(0, f"{subject}passed")
        elif run.cases or not cut_short(run):
            if tally[status.SKIPPED] == len(run.cases):
                parts.insert(0, "nothing ran")
            elif not parts and not any(case.board for case in run.cases):
                parts.append("nothing measured")
        benchmarks = [case for case in run.cases if case.backend]
        if total := len(benchmarks) + len(run.unfinished):
            parts.append(f"{sum(map(status.was_measured, benchmarks))} of {total} measured")
        elif run.cases:
            parts.append(f"{count(len(run.cases), 'Python test')} and no benchmark")
        ending = self.doubts() + ["in a selection"] * bool(run.scope and run.exit_code)
        return (parts or ["nothing ran"]) + ending

    @cached_property
    def grid(self) -> Grid[CaseResult]:
        cases = status.failures_first(case for case in self.run.cases if case.backend)
        grid = grid_of(cases, lambda case: (case.benchmark, case.board))
        for _, cells in grid.rows:
            for cell in cells:
                cell.sort(key=lambda case: status.natural(case.id))
        return grid

    @property
    def longest_latency(self) -> float | None:
        """The scale of the bars that a grid of one column has room for."""
        times = (case.typical_ms for case in self.run.cases) if len(self.grid.columns) == 1 else ()
        return max(filter(is_finite, times), default=None)

    @staticmethod
    def cell_note(case: CaseResult) -> str:
        """The second line of a grid cell."""
        state = case_status(case)
        moved = [past.summary for past in pasts(case) if past.is_notable]
        word = [] if state == status.PASSED or not main_figure(case) else [state.word]
        marks = ["retried"] * bool(case.retries) + ["unchecked"] * status.is_unchecked(case)
        return " · ".join(filter(None, [*word, status.placement(case), case.target, *moved[:1], *marks]))
