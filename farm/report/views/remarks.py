"""What a terminal says of a run below its table: each reason and warning, once."""

from collections.abc import Iterable, Iterator

from farm.results import Run


def remarks(run: Run) -> list[str]:
    reasons = [(case.id, case.reason) for case in run.cases if case.reason and case.status != "passed"]
    warnings = [(case.id, f"warning: {warning}") for case in run.cases for warning in case.warnings]
    lines = [
        *_once(reasons),
        *_once(warnings),
        *(f"warning: {warning}" for warning in run.warnings),
        *run.gaps,
    ]
    checks = run.acceptance.checks if run.acceptance else ()
    return lines + [f"{check.name}: {check.detail or 'not measured'}" for check in checks if not check.passed]


def _once(said: Iterable[tuple[str, str]]) -> Iterator[str]:
    by_text: dict[str, list[str]] = {}
    for case_id, text in said:
        by_text.setdefault(text, []).append(case_id)
    for text, (first, *rest) in by_text.items():
        yield f"{first}{f' and {len(rest)} more' if rest else ''}: {text}"
