"""What `farm accept` says: the verdict, each limit with its margin, and why any went unmeasured."""

from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

from farm.report.job_page import Finding, JobPage, PlainTable, applying, cut_short
from farm.report.views import formatting, plots, status
from farm.report.views.formatting import count
from farm.report.views.status import DisplayStatus, case_status, check_status, failures_first
from farm.results import CaseResult, Check, Reason, Run, Trace
from farm.results.run import JobRules, exit_code_of


def _own_checks(run: Run) -> list[Check]:
    return run.acceptance.checks if run.acceptance else []


def _all_checks(run: Run) -> list[Check]:
    return [*(check for case in run.cases for check in case.checks), *_own_checks(run)]


def _exit_code(run: Run) -> int:
    """A unit is accepted only if it was checked, no case was skipped, and every limit held."""
    is_whole = run.acceptance is not None and all(case.status != "skipped" for case in run.cases)
    return exit_code_of(run, [is_whole or None, *(check.passed for check in _all_checks(run))])


RULES = JobRules(_exit_code, is_certificate=True)


class SheetBlock:
    """The rows of one case, or the unit's own. `has_cause` if one cause, given above, stopped it."""

    def __init__(self, case: CaseResult | None, checks: list[Check], has_cause: bool) -> None:
        self.case = case
        self.checks = [
            check.model_copy(update={"detail": None}) if has_cause and check.passed is None else check
            for check in sorted(checks, key=check_status)
            if not (has_cause and check.name == "launch")
        ]
        self.status = min([*map(check_status, self.checks), case_status(case) if case else status.PASSED])
        self.needs_own_row = case is not None and (has_cause or not self.checks)


class StopCause(NamedTuple):
    """Why limits went unmeasured, and what it stopped."""

    text: str
    status: DisplayStatus
    subjects: list[str]


def _was_stopped(case: CaseResult) -> bool:
    """Whether the checks leave the case's status untold, as when its tool crashed."""
    broken = [check for check in case.checks if check.passed is False and check.name != "launch"]
    return case.status != "passed" and not broken


def _unreached(run: Run) -> Check | None:
    return next(
        (c for c in _own_checks(run) if (c.name, c.passed, c.value) == ("identity", None, None)), None
    )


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
        unmet = [check for check in _own_checks(self.run) if not check.passed]
        return [Finding(check.name, check.reason, check.passed is False) for check in unmet]

    def failures(self) -> list[tuple[str, list[Reason]]]:
        """The unit's broken limits, then the cases with theirs. A case that was stopped is among `causes`."""
        own = [(formatting.titled(one.subject), [one.reason]) for one in self.findings() if one.failed]
        failed = [case for case in failures_first(self.run.cases) if case.status == "failed"]
        return own + [(case.id, case.why) for case in failed if not _was_stopped(case)]

    def notes(self) -> list[str]:
        unit = self.run.acceptance
        if not (unit and (unit.soak or unit.soak_s)):
            return ["no soak was run"] if unit else []
        outcomes = {check.passed for check in unit.checks if check.name.startswith("soak")}
        outcome = "failed" if False in outcomes else "passed" if outcomes == {True} else "is incomplete"
        readings = [point.temperature_c for point in unit.soak if point.temperature_c is not None]
        heat = f"at most {max(readings):.3g} °C" if readings else "no temperature was read"
        length = formatting.duration(unit.soak_s)
        return [f"the soak of {length} {outcome}: {count(len(unit.soak), 'measurement')}, {heat}"]

    def summary_tables(self) -> list[PlainTable]:
        figures = (formatting.check_name, formatting.check_value, formatting.check_limit, formatting.margin)
        rows: list[list[str | DisplayStatus]] = [
            [check_status(check), block.case.id if block.case else "Unit", *(text(check) for text in figures)]
            for block in self.blocks()
            for check in block.checks
        ]
        return [PlainTable("Limits", ("Result", "Unit or case", "Check", "Value", "Limit", "Margin"), rows)]

    def json(self) -> dict[str, Any]:
        return {"verdict": self.run.verdict}

    def causes(self) -> list[StopCause]:
        """Each cause once, however many cases quote it."""
        stopped = filter(_was_stopped, failures_first(self.run.cases))
        stops = [(case.reason or "", case_status(case), case.id) for case in stopped]
        if unreached := _unreached(self.run):
            stops.insert(0, (unreached.detail or "", status.NOT_MEASURED, "the unit"))
        found: list[StopCause] = []
        for text, state, subject in filter(itemgetter(0), stops):
            if same := next((cause for cause in found if cause.text in text or text in cause.text), None):
                same.subjects.append(subject)
            else:
                found.append(StopCause(text, state, [subject]))
        return found

    def blocks(self) -> list[SheetBlock]:
        """The unit's checks, then each case's, with whatever went wrong lifted to the top."""
        found = [SheetBlock(case, case.checks, _was_stopped(case)) for case in failures_first(self.run.cases)]
        if own := _own_checks(self.run):
            found.insert(0, SheetBlock(None, own, _unreached(self.run) is not None))
        return sorted(found, key=lambda block: status.urgency(block.status))

    def soak_charts(self) -> list[plots.Chart]:
        """The temperature, then each case's latency on a scale of its own."""
        traces: dict[str, Trace] = {}
        for point in self.run.acceptance.soak if self.run.acceptance else ():
            for name, unit, value in (
                ("temperature", "°C", point.temperature_c),
                (point.case, "ms", point.latency_ms),
            ):
                trace = traces.setdefault(name, Trace(name=name, unit=unit, points=[]))
                trace.points.extend([] if value is None else [(point.elapsed_s, value)])
        return plots.trace_charts(list(traces.values()))
