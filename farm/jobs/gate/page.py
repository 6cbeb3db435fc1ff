"""What `farm gate` says: whether to merge, and each metric's change, the worst first."""

from collections import Counter
from functools import cached_property
from typing import Any

from farm.report.job_page import JobPage, PlainTable, applying, cut_short, trouble
from farm.report.views import formatting
from farm.report.views.status import DIFFERENCES
from farm.results import Difference
from farm.results.differences import WORST_FIRST, gate_verdict, outcome_of
from farm.results.run import JobRules, exit_code_of

_STATUS_OF_VERDICT = {"worse": "failed", "undecided": "invalid"}

RULES = JobRules(lambda run: exit_code_of(run, [outcome_of(one.verdict) for one in run.differences]))


def _named(cases: list[str]) -> str:
    names = [formatting.shortened(name, 70) for name in dict.fromkeys(cases)]
    return f"{names[0]} and {len(names) - 1} more" if names[2:] else " and ".join(names)


class Page(JobPage):
    title = "Pull-request gate"
    columns = ("Verdict", "Case", "Metric", "Old", "New", "Change")

    @property
    def lead(self) -> str:
        return {0: "ready to merge", 1: "do not merge", 3: "not ready to merge"}[self.run.exit_code]

    @property
    def has_warnings(self) -> bool:
        return super().has_warnings or bool(self._dropped)

    def phrases(self) -> list[str]:
        run, dropped = self.run, self._dropped
        tally = Counter(one.verdict for one in run.differences if one.id not in dropped)
        found = [f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict]]
        # A case that is worse or undecided has a status to match, which would count it twice.
        told = {(one.id, _STATUS_OF_VERDICT.get(one.verdict)) for one in run.differences}
        rest = trouble([case for case in run.cases if (case.id, case.status) not in told], run)
        renamed = [f"{one.old_id} to {one.id}" for one in run.differences if one.old_id]
        return [
            *filter(None, [cut_short(run) if run.exit_code else "nothing is worse"]),
            *rest,
            *(found or ["nothing compared"]),
            *applying((dropped, f"dropped {_named(dropped)}"), (renamed, f"renamed {_named(renamed)}")),
            *self.doubts(),
        ]

    @cached_property
    def _dropped(self) -> list[str]:
        kept = {case.id for case in self.run.cases if case.status != "skipped"}
        return [one.id for one in self.run.differences if one.verdict == "removed" and one.id not in kept]

    def json(self) -> dict[str, Any]:
        return {"verdict": gate_verdict(self.run.exit_code, self.run.differences)}

    def tables(self) -> list[PlainTable]:
        """Short enough for a pull request's comment: what is the same is only counted."""
        rows = [
            (one.verdict, one.id, one.metric, *self.figures(one))
            for one in self.differences
            if one.verdict != "same"
        ]
        same = len(self.differences) - len(rows)
        note = f"The same: {formatting.count(same, 'figure')}." if same else ""
        return [PlainTable("Old against new", self.columns, rows, note)]

    summary_tables = tables

    @property
    def differences(self) -> list[Difference]:
        return sorted(
            self.run.differences, key=lambda one: (DIFFERENCES[one.verdict], -abs(one.change or 0), one.id)
        )

    @staticmethod
    def figures(one: Difference) -> tuple[str, str, str]:
        """The old value, the new one, and the change with its interval."""
        old, new = (formatting.metric(value, one.unit, one.metric) for value in (one.old, one.new))
        if one.change is None:
            return old, new, ""
        size, *ends = map(formatting.signed_percent, (one.change, *(one.interval or ())))
        has_interval = len(set(ends)) == 2 and one.verdict != "same"
        return old, new, f"{size} ({' to '.join(ends)})" if has_interval else size
