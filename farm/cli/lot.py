"""`farm lot`: the acceptance tests of one delivery."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.options import REPORTS, Json, Out, require_writable, write_json
from farm.cli.terminal import one_line, print_table, warn
from farm.text import shown

if TYPE_CHECKING:
    from farm.jobs.lot import Lot


def lot(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As given to farm accept --lot.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Sum up the acceptance tests of a lot. Writes a page and a CSV file."""
    from farm.jobs.lot import read_lot
    from farm.jobs.lot.page import lot_headline, write_lot_page
    from farm.report.pages import write_index

    require_writable("--json", json)
    found = read_lot(out, name.strip(), warn)
    page = write_lot_page(out, found)
    write_index(out)
    for warning in found.warnings:
        warn(warning)
    paths = {"report": shown(page), "csv": shown(page.with_suffix(".csv"))}
    summary = _lot_json(found)
    write_json(json, summary | paths)
    if json == "-":
        return
    remarks = [(test, "; ".join(test["reasons"] + test["apart"])) for test in summary["tests"]]
    if rows := [(test["serial"], test["verdict"], remark) for test, remark in remarks if remark]:
        print_table([("serial", "verdict", ""), *rows])
        print()
    print(f"{one_line(found.name)}: {lot_headline(found)}\nReport: {paths['report']}\nCSV: {paths['csv']}")


def _lot_json(found: "Lot") -> dict[str, Any]:
    from farm.jobs.lot import reasons_of
    from farm.jobs.lot.page import apart_text

    return {
        "lot": found.name,
        "units": len(found.units),
        "accepted": found.count("ACCEPT"),
        "rejected": found.count("REJECT"),
        "incomplete": found.count("INCOMPLETE"),
        "outliers": list(found.outliers),
        "yield": found.yield_,
        "tests": [
            {
                "serial": unit.serial,
                "verdict": unit.verdict,
                "run": unit.run.run,
                "reasons": list(map(str, reasons_of(unit))),
                "apart": [apart_text(*apart) for apart in found.outliers.get(unit.serial, ())],
            }
            for unit in found.units
        ],
        "warnings": found.warnings,
    }
