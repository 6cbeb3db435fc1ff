"""What a terminal says below its tables: for each failure, what happened, the evidence and what to do."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from farm.report.job_page import page_of
from farm.report.views.status import was_measured
from farm.results import CaseResult, Reason, Run
from farm.text import shown


def remarks(run: Run, folder: Path | None = None) -> list[str]:
    """Each reason and warning is said once, however many cases share it."""
    page, lines = page_of(run, folder), []
    troubled = ((case, case.reason) for case in run.cases if case.reason and case.status != "passed")
    for case, subject in _sharing(troubled).values():
        said = _labelled("on CPU", page.left_on_cpu(case)) + _labelled("printed", page.log_lines(case))
        for number, reason in enumerate(case.why):
            lines += _parts(subject, reason, [] if number else said)
        if folder and case.log and (said or not was_measured(case)):
            lines += _labelled("log", [shown(folder / case.log)])
    for finding in page.findings():
        lines += _parts(finding.subject, finding.reason)
    warned = _sharing((case, warning) for case in run.cases for warning in case.warnings)
    lines += [f"{subject}: warning: {warning}" for warning, (_, subject) in warned.items()]
    return [*lines, *(f"warning: {warning}" for warning in run.warnings), *run.gaps, *page.notes()]


def _sharing(said: Iterable[tuple[CaseResult, str]]) -> dict[str, tuple[CaseResult, str]]:
    """For each text, the first case that has it, and a name for all that do."""
    by_text: dict[str, list[CaseResult]] = {}
    for case, text in said:
        by_text.setdefault(text, []).append(case)
    return {
        text: (case, case.id + f" and {len(rest)} more" * bool(rest))
        for text, (case, *rest) in by_text.items()
    }


def _parts(subject: str, reason: Reason, more: Sequence[str] = ()) -> list[str]:
    advice = _labelled("to do", [reason.advice] if reason.advice else [])
    return [f"{subject}: {reason.what}", *_labelled("evidence", reason.evidence), *more, *advice]


def _labelled(label: str, texts: Sequence[str]) -> list[str]:
    return [f"  {'' if number else label + ':':<10}{text}" for number, text in enumerate(texts)]
