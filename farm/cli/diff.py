"""`farm diff`: two stored runs side by side."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.options import REPORTS, Json, Out, require_writable, write_json
from farm.cli.terminal import one_line, print_table, warn
from farm.text import shown

if TYPE_CHECKING:
    from farm.jobs.diff import RunDiff


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A run's id or label.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A run's id or label, or latest.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Put two stored runs side by side. Exits 0 whatever differs."""
    from farm.history.runs import find_run
    from farm.jobs.diff import diff_runs
    from farm.jobs.diff.page import diff_headline, write_diff_page

    require_writable("--json", json)
    found = diff_runs(out, find_run(out, old), find_run(out, new))
    page = write_diff_page(out, found)
    for warning in found.warnings:
        warn(warning)
    write_json(json, _diff_json(found) | {"report": shown(page)})
    if json != "-":
        _print_diff(found)
        print(f"{diff_headline(found)}\nReport: {shown(page)}")


def _diff_json(found: "RunDiff") -> dict[str, Any]:
    about = {"run", "kind", "label", "started", "git_commit"}
    return {
        "verdict": found.verdict,
        "old": found.old.as_json(include=about),
        "new": found.new.as_json(include=about),
        "changes": [change.as_json() | {"cases": cases} for change, cases in found.changes],
        "cases": [
            {
                "id": case.id,
                "old_id": case.old_id,
                "verdict": case.verdict,
                "old_status": case.old and case.old.status,
                "new_status": case.new and case.new.status,
                "reason": case.new and case.new.reason,
                "warnings": case.warnings,
            }
            for case in found.cases
        ],
        "differences": [difference.as_json() for case in found.cases for difference in case.differences],
        "warnings": found.warnings,
    }


def _print_diff(found: "RunDiff") -> None:
    from farm.jobs.diff.page import change_text
    from farm.report.views.formatting import quantity

    if found.changes:
        changes = [(change.what, change.old, change.new, len(cases)) for change, cases in found.changes]
        print_table([("what differs", "old", "new", "cases"), *changes])
        print()
    rows = [
        (
            d.id,
            d.metric,
            quantity(d.old, d.unit),
            quantity(d.new, d.unit),
            change_text(d),
            d.verdict,
            d.detail,
        )
        for case in found.cases
        for d in case.differences
    ]
    if rows:
        print_table([("case", "metric", "old", "new", "change", "verdict", ""), *rows])
        print()
    for case in found.cases:
        if case.old_id:
            print(one_line(f"{case.id}: was {case.old_id}"))
        for finding in case.findings:
            if finding.detail:
                print(one_line(f"{case.id}: {finding.detail}"))
