"""The commands that sum up stored runs in a page of their own: `diff` and `lot`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from farm.cli.options import REPORTS, Json, Out, require_writable, write_json
from farm.cli.terminal import one_line, print_table, warn, wrapped
from farm.text import shown


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A run's id or label.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A run's id or label, or latest.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Put two stored runs side by side. Exits 0 whatever differs."""
    from farm.history.runs import find_run
    from farm.jobs.diff.page import change_text, diff_headline, write_diff_page
    from farm.jobs.diff.runs import diff_runs
    from farm.report.pages import write_index
    from farm.report.views.formatting import quantity

    require_writable("--json", json)
    found = diff_runs(out, find_run(out, old), find_run(out, new))
    page = shown(write_diff_page(out, found))
    write_index(out)
    for warning in found.warnings:
        warn(warning)
    write_json(json, found.as_json() | {"report": page})
    if json == "-":
        return
    changes = [(change.what, change.old, change.new, len(cases)) for change, cases in found.changes]
    _table(("what differs", "old", "new", "cases"), changes)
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
    _table(("case", "metric", "old", "new", "change", "verdict", ""), rows)
    for case in found.cases:
        for said in filter(
            None, [case.old_id and f"was {case.old_id}", *(one.detail for one in case.findings)]
        ):
            print(wrapped(f"{case.id}: {said}"))
    print(f"{diff_headline(found)}\nReport: {page}")


def lot(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As given to farm accept --lot.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Sum up the acceptance tests of a lot. Writes a page and a CSV file."""
    from farm.jobs.lot.page import apart_text, lot_headline, write_lot_page
    from farm.jobs.lot.units import read_lot, reasons_of
    from farm.report.pages import write_index

    require_writable("--json", json)
    found = read_lot(out, name.strip(), warn)
    page = write_lot_page(out, found)
    write_index(out)
    for warning in found.warnings:
        warn(warning)
    tests, rows = [], []
    for unit in found.units:
        reasons = list(map(str, reasons_of(unit)))
        apart = [apart_text(*one) for one in found.outliers.get(unit.serial, ())]
        names = {"serial": unit.serial, "verdict": unit.verdict, "run": unit.run.run}
        tests.append({**names, "reasons": reasons, "apart": apart})
        rows += [(unit.serial, unit.verdict, "; ".join(reasons + apart))] if reasons or apart else []
    paths = {"report": shown(page), "csv": shown(page.with_suffix(".csv"))}
    write_json(json, found.as_json() | {"tests": tests} | paths)
    if json != "-":
        _table(("serial", "verdict", ""), rows)
        print(
            f"{one_line(found.name)}: {lot_headline(found)}\nReport: {paths['report']}\nCSV: {paths['csv']}"
        )


def _table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table([columns, *rows])
        print()
