"""The table of an acceptance sheet."""

from typing import NamedTuple

from farm.report.views.status import (
    FAILED,
    PASSED,
    DisplayStatus,
    case_status,
    check_status,
    failures_first,
    urgency,
)
from farm.results import CaseResult, Check, Run


class Limits(NamedTuple):
    """One block of an acceptance sheet: the unit's own checks, or a case's."""

    case: CaseResult | None
    checks: list[Check]

    @property
    def status(self) -> DisplayStatus:
        return min([*map(check_status, self.checks), case_status(self.case) if self.case else PASSED])

    @property
    def needs_own_row(self) -> bool:
        """Whether the checks leave the case's status untold, as when its tool crashed."""
        if self.case is None:
            return False
        told = self.case.status == "failed" and FAILED in map(check_status, self.checks)
        return not self.checks or not (told or self.case.status == "passed")


def blocks(run: Run) -> list[Limits]:
    """The unit's checks, then each case's, with whatever went wrong lifted to the top."""
    found = [Limits(case, _worst_first(case.checks)) for case in failures_first(run.cases)]
    if run.acceptance and run.acceptance.checks:
        found.insert(0, Limits(None, _worst_first(run.acceptance.checks)))
    return sorted(found, key=lambda block: urgency(block.status))


def _worst_first(checks: list[Check]) -> list[Check]:
    return sorted(checks, key=check_status)
