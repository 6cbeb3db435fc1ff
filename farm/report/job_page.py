"""What a job says of its run: on its page, in summary.md, in the terminal, and in JSON and JUnit.

A job subclasses `JobPage` as `Page` in `farm/jobs/NAME/page.py`, with `page.html` beside it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from farm.report.attachments import Attachments
from farm.report.views import formatting, status, trends
from farm.report.views.formatting import count, shortened
from farm.report.views.status import DisplayStatus, Tone, case_status, is_unchecked, is_unproven
from farm.report.views.tradeoffs import Tradeoff, tradeoffs
from farm.results import CaseResult, Reason, Run
from farm.results.checks import first_few
from farm.results.run import job_module
from farm.tasks.stored import answer_summary
from farm.text import printable

_LOG_BYTES, _LOG_LINES, _LINE_LENGTH = 256 << 10, 4, 200
_REFUSAL = re.compile(r"unsupported|not supported|fall(ing)? ?back|fail|cannot|could not", re.I)


class PlainTable(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | DisplayStatus]]
    note: str = ""


class Finding(NamedTuple):
    """Something beyond any one case that keeps a run from passing."""

    subject: str
    reason: Reason
    failed: bool  # False if it could not be measured or decided


class JobPage:
    """The defaults, which also draw a run whose job this release does not have."""

    title = "Run"
    nothing_to_run = "No case matched. `farm check` lists the cases; a disabled board has none."
    opens_cases = False  # whether a page of few cases shows them unfolded
    shows_costs = False  # whether page.html shows each case's metrics and layers itself
    shows_explanations = False  # the same for the layer at fault

    def __init__(self, run: Run, folder: Path | None = None) -> None:
        self.run, self.folder = run, folder

    def phrases(self) -> list[str]:
        """The headline, the most urgent part first."""
        return (trouble(self.run.cases, self.run) or [count(len(self.run.cases), "case")]) + self.doubts()

    def findings(self) -> list[Finding]:
        return []

    def notes(self) -> list[str]:
        """Lines for the terminal that are neither failures nor warnings."""
        return []

    def tables(self) -> list[PlainTable]:
        """For the terminal, below the cases."""
        return []

    @cached_property
    def tradeoffs(self) -> list[Tradeoff]:
        return tradeoffs(self.run.cases)

    def choice_tables(self) -> list[PlainTable]:
        return [
            PlainTable(one.title, one.columns, [one.row(choice) for _, choice in one.listed], one.note)
            for one in self.tradeoffs
        ]

    def summary_tables(self) -> list[PlainTable]:
        return [*self.tables(), case_table(status.failures_first(self.run.cases))]

    def json(self) -> dict[str, Any]:
        """Keys that `--json` has beside those of the record."""
        return {}

    @property
    def selection(self) -> str:
        """What narrowed the run."""
        return self.run.scope

    @property
    def has_warnings(self) -> bool:
        return bool(self.run.warnings) or any(case.warnings or is_unproven(case) for case in self.run.cases)

    @property
    def lead(self) -> str | None:
        """The word before the headline's colon."""
        return cut_short(self.run)

    @cached_property
    def headline(self) -> str:
        line = ": ".join(filter(None, [self.lead, ", ".join(self.phrases())]))
        line = " ".join(printable(line).split())
        return f"Void: {line}" if self.run.void else line[:1].upper() + line[1:]

    @cached_property
    def tone(self) -> Tone:
        """Follows the exit code, so a page is never green when the command was not."""
        if self.run.void:
            return "none"
        if code := self.run.exit_code:
            return "bad" if code == 1 else "lab"
        return "warn" if self.has_warnings else "good"

    def doubts(self) -> list[str]:
        """The end of a headline: what passed without evidence."""
        unproven = Counter(case.unit.title for case in self.run.cases if case.unit and is_unproven(case))
        unchecked = sum(map(is_unchecked, self.run.cases))
        unlimited = sum(case.answer == "unchecked" and status.is_scored(case) for case in self.run.cases)
        return [
            *(f"{cases} unproven on the {unit}" for unit, cases in unproven.items()),
            *[count(unchecked, "unchecked answer")] * bool(unchecked),
            *[f"{unlimited} scored with no limit"] * bool(unlimited),
        ]

    @cached_property
    def _boards_out(self) -> dict[str, str]:
        return status.boards_out(self.run.cases)

    def words(self, case: CaseResult) -> str:
        """What the page's filter looks through."""
        return f"{status.search_text(case)} {self._boards_out.get(case.board, '')}".rstrip()

    def log_lines(self, case: CaseResult) -> list[str]:
        """The tool's last lines where it gave no result, and what it refused where the model fell back."""
        gave_nothing = any(check.name == "launch" and check.passed is False for check in case.checks)
        if not (self.folder and (gave_nothing or status.fell_back(case))):
            return []
        log = Attachments(self.folder).log(case.log, _LOG_BYTES)
        lines = dict.fromkeys(line.strip() for line in printable(log.text if log else "").splitlines())
        said = [line for line in lines if line and not line.startswith(("$ ", "[exit status", "[…"))]
        if gave_nothing and (
            any(why.evidence for why in case.why) or "".join(said[-1:]) in (case.reason or "")
        ):
            return []  # the reason has the line that matters
        telling = said if gave_nothing else filter(_REFUSAL.search, said)
        fresh = [line for line in telling if line not in (case.reason or "")]
        return [shortened(line, _LINE_LENGTH) for line in fresh[-_LOG_LINES:]]

    def left_on_cpu(self, case: CaseResult) -> list[str]:
        """The operators that an accelerator did not take, with the delegate's reasons."""
        is_due = status.fell_back(case) or case.placement == "partial"
        profile = Attachments(self.folder).profile(case) if self.folder and is_due else None
        return first_few(list(map(str, profile.left_on_cpu)), _LOG_LINES) if profile else []


def page_of(run: Run, folder: Path | None = None) -> JobPage:
    page: JobPage = getattr(job_module(run.kind), "Page", JobPage)(run, folder)
    return page


def headline(run: Run) -> str:
    """Such as "1 new failure, 2 known, 1 board down, 46 of 50 measured"."""
    return page_of(run).headline


def cut_short(run: Run) -> str | None:
    if run.interrupted:
        return "interrupted"
    return "unfinished" if run.finished is None or run.unfinished else None


def trouble(cases: Sequence[CaseResult], run: Run) -> list[str]:
    """A headline's phrases for what went wrong with these cases, and with the run as a whole."""
    tally, out = Counter(map(case_status, cases)), status.boards_out(run.cases)
    boards = Counter(out.values())
    failures = sum(case.status == "failed" for case in cases)
    invalid, skipped = tally[status.INVALID], tally[status.SKIPPED]
    errors = sum(case.status == "error" and case.board not in out for case in cases)
    warnings = tally[status.WARNING] + len(run.warnings)
    return applying(
        (failures, count(failures, "failure")),
        *((boards[word], f"{count(boards[word], 'board')} {word}") for word in ("down", "busy")),
        (errors, count(errors, "error")),
        (invalid, f"{invalid} invalid"),
        (run.gaps, count(len(run.gaps), "gap")),
        (warnings, count(warnings, "warning")),
        (skipped, f"{skipped} skipped"),
    )


def applying(*phrases: tuple[object, str]) -> list[str]:
    """The phrases whose condition holds."""
    return [text for applies, text in phrases if applies]


def case_table(cases: Sequence[CaseResult]) -> PlainTable:
    other = "Other figures" if any(case.metrics for case in cases) else ""
    return PlainTable(
        "Cases", ("Case", "Status", "Latency", "Ran on", "Answer", other), list(map(_row, cases))
    )


def _row(case: CaseResult) -> list[str | DisplayStatus]:
    state = case_status(case)._replace(word=case.status + f", try {case.attempts}" * (case.attempts > 1))
    moved = {past.name: f" ({past.change})" for past in trends.pasts(case) if past.change}
    figures = {
        name: formatting.metric(one.value, one.unit, name) + moved.get(name, "")
        for name, one in case.all_metrics.items()
    }
    others = ", ".join(f"{name} {figures[name]}" for name in case.metrics)
    ran_on = status.placement(case) if case.placement else ""
    return [case.id, state, figures.get("latency", ""), ran_on, _answer(case), others]


def _answer(case: CaseResult) -> str:
    if summary := answer_summary(case):
        return summary
    return "unchecked" if is_unchecked(case) else (case.inputs and case.answer) or ""
