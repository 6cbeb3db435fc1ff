"""The short Markdown summary that a CI job shows."""

import html
import re
from collections.abc import Sequence

from farm.report.views import acceptance as limits
from farm.report.views import formatting as figures
from farm.report.views import speedups
from farm.report.views.headline import headline
from farm.report.views.status import (
    MARKS,
    WARNING,
    DisplayStatus,
    check_standing,
    failures_first,
    lab_faults,
    placement,
    run_tone,
    standing,
)
from farm.results import CaseResult, Run
from farm.text import printable

# CI services cap the size of a summary, and the HTML report has everything.
MAX_ROWS = 50
MAX_FAILURES = 20
MAX_TEXT = 300
# An underscore inside a word is plain text; "://", "www." and "@" would make a link.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def markdown_summary(run: Run) -> str:
    about = [f"Run {run.run}", figures.moment(run.started), run.title]
    about.append(run.git_commit and f"commit {figures.short_hash(run.git_commit)}")
    blocks = [f"## {MARKS[run_tone(run)]} {_text(headline(run))}", _text(" · ".join(filter(None, about)))]
    cases = failures_first(run.cases)
    failures = [case for case in cases if case.status == "failed"]
    blocks += _section("Failures", [_failure(case) for case in failures], MAX_FAILURES)
    blocks += _section("Errors and invalid results", [_fault(group) for group in lab_faults(run)])
    warned = [case for case in cases if standing(case) == WARNING]
    blocks += _section(
        "Warnings", [f"- {_code(case.id)}: {_text('; '.join(case.warnings))}" for case in warned]
    )
    blocks += _section("No result", [f"- {_code(case_id)}" for case_id in run.unfinished])
    if run.kind == "compare":
        blocks += _speedups(run)
    elif run.kind == "accept":
        blocks += _limits(run)
    else:
        blocks += _cases(cases)
    return "\n\n".join(blocks) + "\n"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def _text(text: str) -> str:
    line = _one_line(text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "…")
    return _SPECIAL.sub(r"\\\g<0>", html.escape(line, quote=False))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {_one_line(text)} {fence}"


def _status(state: DisplayStatus) -> str:
    return f"{MARKS[state.tone]} {state.word}"


def _section(title: str, items: Sequence[str], limit: int = MAX_ROWS, head: Sequence[str] = ()) -> list[str]:
    if not items:
        return []
    more = [f"And {len(items) - limit} more in the HTML report."] if len(items) > limit else []
    return [f"### {title}", "\n".join([*head, *items[:limit]]), *more]


def _table(title: str, columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    head, *lines = ("| " + " | ".join(map(_text, row)) + " |" for row in (columns, *rows))
    return _section(title, lines, head=[head, "|" + "---|" * len(columns)])


def _failure(case: CaseResult) -> str:
    lines = [f"- {_code(case.id)} {standing(case).word}: {_text(case.reason or 'no reason recorded')}"]
    if trend := case.trend:
        if moved := figures.change(case.typical_ms, trend.baseline_ms):
            lines.append(
                f"Latency: {figures.ms(trend.baseline_ms)} → {figures.ms(case.typical_ms)} ({moved})"
            )
        if trend.first_bad_run:
            lines.append(f"First bad run: {_text(trend.first_bad_run)}")
        lines += [
            _text(
                f"Changed: {change.what}, {figures.short_hash(change.old)} → {figures.short_hash(change.new)}"
            )
            for change in trend.changes
        ]
    if case.reproduce:
        lines.append(f"Reproduce: {_code(case.reproduce)}")
    return "\n  - ".join(lines)


def _fault(group: Sequence[CaseResult]) -> str:
    first = group[0]
    subject = first.id if len(group) == 1 else f"{first.board}, {len(group)} cases"
    return f"- {_code(subject)} {first.status}: {_text(first.reason or 'no reason recorded')}"


def _cases(cases: Sequence[CaseResult]) -> list[str]:
    rows = [
        (
            _status(standing(case)),
            case.id,
            placement(case),
            figures.ms(case.typical_ms),
            figures.change(case.typical_ms, case.trend.baseline_ms if case.trend else None),
            figures.class_name(case.topk[0]) if case.topk else "",
        )
        for case in cases
    ]
    return _table("Cases", ("Status", "Case", "Placement", "Latency", "Against baseline", "Top-1"), rows)


def _speedups(run: Run) -> list[str]:
    rows = [
        (
            _status(pair.standing),
            pair.result.npu_case,
            placement(pair.npu) if pair.npu else figures.MISSING,
            figures.number(pair.result.cpu_ms),
            figures.number(pair.npu_ms),
            figures.times(pair.speedup),
            figures.times_range(pair.interval) if pair.interval else figures.MISSING,
        )
        for pair in speedups.pairs(run)
    ]
    return _table(
        "Speed-up", ("Status", "Case", "Placement", "CPU ms", "NPU ms", "Speed-up", "95% interval"), rows
    )


def _limits(run: Run) -> list[str]:
    rows = [
        (
            _status(check_standing(check)),
            block.case.id if block.case else "Unit",
            check.name,
            figures.check_value(check),
            figures.check_limit(check),
            figures.margin(check),
        )
        for block in limits.blocks(run)
        for check in block.checks
    ]
    return _table("Limits", ("Result", "Of", "Check", "Value", "Limit", "Margin"), rows)
