"""What `farm gate` says: whether to merge, and each metric's change, the worst first."""

from collections import Counter

from farm.report.job_page import JobPage, Table, trouble
from farm.report.views import formatting
from farm.report.views.status import DIFFERENCES
from farm.results import CaseResult, Difference
from farm.results.differences import WORST_FIRST
from farm.results.run import JobRules, exit_code_of

_OUTCOMES = {"worse": False, "undecided": None}
_STATUS_OF_VERDICT = {"worse": "failed", "undecided": "invalid"}

RULES = JobRules(lambda run: exit_code_of(run, [_OUTCOMES.get(one.verdict, True) for one in run.differences]))


class Page(JobPage):
    title = "Pull-request gate"
    columns = ("Verdict", "Case", "Metric", "Old", "New", "Change")

    def phrases(self) -> list[str]:
        run = self.run
        tally = Counter(difference.verdict for difference in run.differences)
        found = [f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict]]
        # A case that is worse or undecided has a status to match, which would count it twice.
        told = {(one.id, _STATUS_OF_VERDICT.get(one.verdict)) for one in run.differences}
        rest = trouble((case for case in run.cases if (case.id, case.status) not in told), run)
        start = [] if run.exit_code else ["nothing is worse"]
        return start + rest + (found or ["nothing compared"]) + self.doubts()

    def tables(self) -> list[Table]:
        return [Table("Old against new", self.columns, list(map(self._cells, self.differences)))]

    def summary_tables(self) -> list[Table]:
        """Short enough for a pull request's comment: what is the same is only counted."""
        rows = [self._cells(one) for one in self.differences if one.verdict != "same"]
        same = len(self.differences) - len(rows)
        note = f"The same: {formatting.count(same, 'figure')}." if same else ""
        return [Table("Old against new", self.columns, rows, note)]

    def summary_cases(self) -> list[CaseResult]:
        return []

    @property
    def differences(self) -> list[Difference]:
        return sorted(
            self.run.differences, key=lambda one: (DIFFERENCES[one.verdict], -abs(one.change or 0), one.id)
        )

    def _cells(self, one: Difference) -> list[str]:
        figures = [formatting.metric(value, one.unit, one.metric) for value in (one.old, one.new)]
        return [one.verdict, one.id, one.metric, *figures, self.change(one)]

    @staticmethod
    def change(one: Difference) -> str:
        if one.change is None:
            return ""
        size, *ends = map(formatting.signed_percent, (one.change, *(one.interval or ())))
        return f"{size} ({' to '.join(ends)})" if len(set(ends)) == 2 and one.verdict != "same" else size
