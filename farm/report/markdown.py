"""The short Markdown summary that a CI job shows."""

import html
import re
from collections.abc import Sequence

from farm.report.job_page import JobPage, Table
from farm.report.views import answers, formatting, trends
from farm.report.views.lab import StandingTrouble
from farm.report.views.metrics import main_figure
from farm.report.views.status import (
    MARKS,
    WARNING,
    DisplayStatus,
    case_status,
    failures_first,
    is_unchecked,
    lab_faults,
    placement,
)
from farm.results import CaseResult
from farm.text import printable

# CI services cap the size of a summary, and the HTML report has everything.
MAX_ROWS = 50
MAX_FAILURES = 20
MAX_TEXT = 300
# An underscore inside a word is plain text; "://", "www." and "@" would make a link.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def markdown_summary(page: JobPage, standing: Sequence[StandingTrouble] = ()) -> str:
    """`standing` holds the failures of earlier runs that a selection left untouched."""
    run = page.run
    about = [f"Run {run.run}", formatting.moment(run.started), run.title, run.label]
    about.append(run.git_commit and f"commit {formatting.short_hash(run.git_commit)}")
    blocks = [f"## {MARKS[page.tone]} {_text(page.headline)}", _text(" · ".join(filter(None, about)))]
    if run.void:
        blocks.append(_text(f"Set aside by {run.void.by}: {run.void.why}"))
    if page.selection:
        blocks.append(f"This run is a selection: {_code(run.scope[:MAX_TEXT])}")
    earlier = [
        f"- {_code(old.brief.id)} {old.brief.status.word} since {_text(old.first_bad_run)}"
        for old in standing
    ]
    blocks += _section("Problems from earlier runs, not tested again", earlier, MAX_FAILURES)
    cases = failures_first(run.cases)
    failures = [case for case in cases if case.status == "failed"]
    blocks += _section("Failures", [_failure(case) for case in failures], MAX_FAILURES)
    blocks += _section("Errors and invalid results", [_fault(group) for group in lab_faults(run)])
    warned = [case for case in cases if case_status(case) == WARNING]
    warnings = [f"- {_text(warning)}" for warning in run.warnings]
    warnings += [f"- {_code(case.id)}: {_text('; '.join(case.warnings))}" for case in warned]
    blocks += _section("Warnings", warnings)
    blocks += _section("Gaps: asked for, and not measured", [f"- {_text(gap)}" for gap in run.gaps])
    blocks += _section("Cases with no result", [f"- {_code(case_id)}" for case_id in run.unfinished])
    for table in [*page.summary_tables(), _cases(page.summary_cases())]:
        blocks += _table(table)
    return "\n\n".join(blocks) + "\n"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def _text(text: str) -> str:
    line = _one_line(text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…")
    return _SPECIAL.sub(r"\\\g<0>", html.escape(line, quote=False))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {_one_line(text)} {fence}"


def _cell(cell: str | DisplayStatus) -> str:
    return _text(cell if isinstance(cell, str) else f"{MARKS[cell.tone]} {cell.word}")


def _section(title: str, items: Sequence[str], limit: int = MAX_ROWS) -> list[str]:
    return [f"### {title}", "\n".join(items[:limit]), *_more(len(items) - limit)] if items else []


def _table(table: Table) -> list[str]:
    title, columns, rows, note = table
    head, *lines = ("| " + " | ".join(map(_cell, row)) + " |" for row in (columns, *rows[:MAX_ROWS]))
    text = "\n".join([head, "|" + "---|" * len(columns), *lines])
    blocks = [f"### {_text(title)}", text, *_more(len(rows) - MAX_ROWS)] if rows else []
    return blocks + [_text(note)] * bool(note)


def _more(left_out: int) -> list[str]:
    return [f"And {left_out} more in the HTML report."] if left_out > 0 else []


def _failure(case: CaseResult) -> str:
    lines = [f"- {_code(case.id)} {case_status(case).word}: {_text(case.reason or 'no reason recorded')}"]
    for past in trends.shown_on_failure(case):
        moved = f"{past.text(past.baseline)} → {past.text(past.now)} ({past.change})"
        lines.append(_text(f"{formatting.metric_title(past.name)}: {moved}"))
    if first_bad := trends.since(case)[0]:
        lines.append(f"First bad run: {_text(first_bad)}")
    if trend := case.trend:
        for change in trend.changes:
            old, new = formatting.short_hash(change.old), formatting.short_hash(change.new)
            lines.append(_text(f"Changed: {change.what}, {old} → {new}"))
    if case.reproduce:
        lines.append(f"Reproduce: {_code(case.reproduce)}")
    return "\n  - ".join(lines)


def _fault(group: Sequence[CaseResult]) -> str:
    first = group[0]
    subject = first.id if len(group) == 1 else f"{first.board}, {len(group)} cases"
    return f"- {_code(subject)} {first.status}: {_text(first.reason or 'no reason recorded')}"


def _cases(cases: Sequence[CaseResult]) -> Table:
    rows = [
        (
            case_status(case),
            case.id,
            placement(case),
            main_figure(case) or formatting.MISSING,
            next((past.summary for past in trends.pasts(case) if past.change), ""),
            _answer(case),
        )
        for case in cases
    ]
    return Table("Cases", ("Status", "Case", "Placement", "Latency", "Against baseline", "Answer"), rows)


def _answer(case: CaseResult) -> str:
    found = [formatting.class_name(case.topk[0])] if case.topk else []
    if case.task == "detect" and case.inputs:
        found = [answers.found(case.inputs[0])]
    return ", ".join(found + ["unchecked"] * is_unchecked(case))
