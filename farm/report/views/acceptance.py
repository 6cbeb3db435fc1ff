"""The table of an acceptance sheet, and the causes of what it lacks."""

from typing import NamedTuple

from farm.report.views.status import (
    NOT_MEASURED,
    PASSED,
    DisplayStatus,
    case_status,
    check_status,
    checks_worst_first,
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
        return self.case is not None and (not self.checks or _was_stopped(self.case))


class Cause(NamedTuple):
    """Why limits went unmeasured, and what it stopped."""

    text: str
    status: DisplayStatus
    subjects: list[str]


def _was_stopped(case: CaseResult) -> bool:
    """Whether the checks leave the case's status untold, as when its tool crashed."""
    broken = [check for check in case.checks if check.passed is False and check.name != "launch"]
    return case.status != "passed" and not broken


def _unreached(run: Run) -> Check | None:
    checks = run.acceptance.checks if run.acceptance else []
    return next((c for c in checks if c.name == "identity" and c.passed is None and c.value is None), None)


def causes(run: Run) -> list[Cause]:
    """Each cause once, however many cases quote it."""
    stops = [
        (case.reason, case_status(case), case.id) for case in failures_first(run.cases) if _was_stopped(case)
    ]
    if unreached := _unreached(run):
        stops.insert(0, (unreached.detail, NOT_MEASURED, "the unit"))
    found: list[Cause] = []
    for text, status, subject in stops:
        if same := next(
            (cause for cause in found if text and (cause.text in text or text in cause.text)), None
        ):
            same.subjects.append(subject)
        elif text:
            found.append(Cause(text, status, [subject]))
    return found


def blocks(run: Run) -> list[Limits]:
    """The unit's checks, then each case's, with whatever went wrong lifted to the top."""
    found = [Limits(case, _listed(case.checks, _was_stopped(case))) for case in failures_first(run.cases)]
    if run.acceptance and run.acceptance.checks:
        found.insert(0, Limits(None, _listed(run.acceptance.checks, _unreached(run) is not None)))
    return sorted(found, key=lambda block: urgency(block.status))


def _listed(checks: list[Check], has_cause: bool) -> list[Check]:
    """Where one cause explains every unmeasured limit, their own words would only hide it."""
    return [
        check.model_copy(update={"detail": None}) if has_cause and check.passed is None else check
        for check in checks_worst_first(checks)
        if not (has_cause and check.name == "launch")
    ]
