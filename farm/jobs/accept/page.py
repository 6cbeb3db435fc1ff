"""What `farm accept` says: the verdict, each limit with its margin, and why any went unmeasured."""

from collections import Counter
from typing import Any, NamedTuple

from farm.report.job_page import Finding, JobPage, Table, applying, cut_short
from farm.report.views import formatting, plots
from farm.report.views.formatting import count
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
from farm.results.run import JobRules, exit_code_of


def _all_checks(run: Run) -> list[Check]:
    own = run.acceptance.checks if run.acceptance else []
    return [*(check for case in run.cases for check in case.checks), *own]


def _exit_code(run: Run) -> int:
    """A unit is accepted only if it was checked, no case was skipped, and every limit held."""
    is_whole = run.acceptance is not None and all(case.status != "skipped" for case in run.cases)
    return exit_code_of(run, [is_whole or None, *(check.passed for check in _all_checks(run))])


RULES = JobRules(_exit_code, is_certificate=True)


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


def _listed(checks: list[Check], has_cause: bool) -> list[Check]:
    """Where one cause explains every unmeasured limit, their own words would only hide it."""
    return [
        check.model_copy(update={"detail": None}) if has_cause and check.passed is None else check
        for check in checks_worst_first(checks)
        if not (has_cause and check.name == "launch")
    ]


class Page(JobPage):
    title = "Hardware acceptance"
    nothing_to_run = "No suite has a case for this board."
    selection = ""  # the test is always of one board, and has a check for cases that were left out
    has_warnings = False  # ACCEPT is green

    @property
    def lead(self) -> str:
        return self.run.verdict

    def phrases(self) -> list[str]:
        return ([f"unit {self.run.acceptance.serial}"] if self.run.acceptance else []) + self.grounds()

    def grounds(self) -> list[str]:
        """Why the unit has its verdict."""
        run, checks = self.run, _all_checks(self.run)
        outcomes = Counter(check.passed for check in checks)
        statuses = Counter(case.status for case in run.cases)
        unjudged = statuses["error"] + statuses["invalid"] + statuses["skipped"] + len(run.unfinished)
        total = count(len(checks), "check")
        parts = applying(
            (cut_short(run), str(cut_short(run))),
            (not run.cases, "no case ran"),
            (statuses["failed"], f"{count(statuses['failed'], 'case')} failed"),
            (unjudged, f"{count(unjudged, 'case')} without a valid result"),
            (outcomes[False], f"{outcomes[False]} of {total} failed"),
            (checks and not outcomes[False], f"{outcomes[True]} of {total} passed"),
            (outcomes[None], f"{outcomes[None]} not measured"),
            (not run.acceptance, "the unit was not checked"),
            (run.gaps, count(len(run.gaps), "gap")),
            (run.warnings, count(len(run.warnings), "warning")),
        )
        return parts + self.doubts()

    def findings(self) -> list[Finding]:
        checks = self.run.acceptance.checks if self.run.acceptance else []
        return [Finding(one.name, one.reason, one.passed is False) for one in checks if not one.passed]

    def summary_tables(self) -> list[Table]:
        figures = (formatting.check_name, formatting.check_value, formatting.check_limit, formatting.margin)
        rows: list[list[str | DisplayStatus]] = [
            [check_status(check), block.case.id if block.case else "Unit", *(text(check) for text in figures)]
            for block in self.blocks()
            for check in block.checks
        ]
        return [Table("Limits", ("Result", "Unit or case", "Check", "Value", "Limit", "Margin"), rows)]

    def summary_cases(self) -> list[CaseResult]:
        return []

    def json(self) -> dict[str, Any]:
        return {"verdict": self.run.verdict}

    def causes(self) -> list[Cause]:
        """Each cause once, however many cases quote it."""
        stops = [
            (case.reason, case_status(case), case.id)
            for case in failures_first(self.run.cases)
            if _was_stopped(case)
        ]
        if unreached := _unreached(self.run):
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

    def blocks(self) -> list[Limits]:
        """The unit's checks, then each case's, with whatever went wrong lifted to the top."""
        found = [
            Limits(case, _listed(case.checks, _was_stopped(case))) for case in failures_first(self.run.cases)
        ]
        if self.run.acceptance and self.run.acceptance.checks:
            found.insert(
                0, Limits(None, _listed(self.run.acceptance.checks, _unreached(self.run) is not None))
            )
        return sorted(found, key=lambda block: urgency(block.status))

    def soak_charts(self) -> list[plots.Chart]:
        """The temperature, then each case's latency on a scale of its own."""
        series: dict[str, list[plots.Point]] = {"Temperature, °C": []}
        soak = self.run.acceptance.soak if self.run.acceptance else []
        for point in sorted(
            (p for p in soak if formatting.is_finite(p.elapsed_s)), key=lambda p: p.elapsed_s
        ):
            readings = {"Temperature, °C": point.temperature_c, f"{point.case}, ms": point.latency_ms}
            for title, value in readings.items():
                if formatting.is_finite(value):
                    series.setdefault(title, []).append((point.elapsed_s, value))
        charts = (
            plots.chart(title, points, [formatting.duration(points[end][0]) for end in (0, -1)])
            for title, points in series.items()
            if points
        )
        return list(filter(None, charts))
