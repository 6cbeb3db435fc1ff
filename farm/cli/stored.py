"""`farm diff`, `farm lot` and `farm prune`. They work on stored runs, and touch no board."""

import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.options import REPORTS, Json, Out, require_writable, seconds, write_json
from farm.errors import UsageError
from farm.text import printable, shown, size_text

if TYPE_CHECKING:
    from farm.history.diff import RunDiff
    from farm.history.lots import Lot
    from farm.results import Run


def _warn(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A run's id or label.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A run's id or label, or latest.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Put two stored runs side by side. Exits 0 whatever differs."""
    from farm.history.diff import diff_runs
    from farm.history.runs import find_run
    from farm.report.diff_page import diff_headline, write_diff_page

    require_writable("--json", json)
    found = diff_runs(out, find_run(out, old), find_run(out, new))
    page = write_diff_page(out, found)
    for warning in found.warnings:
        _warn(warning)
    write_json(json, _diff_json(found) | {"report": shown(page)})
    if json != "-":
        _print_diff(found)
        print(f"{diff_headline(found)}\nReport: {shown(page)}")


def _diff_json(found: "RunDiff") -> dict[str, Any]:
    about = {"run", "kind", "label", "started", "git_commit"}
    return {
        "old": found.old.as_json(include=about),
        "new": found.new.as_json(include=about),
        "changes": [change.as_json() | {"cases": cases} for change, cases in found.changes],
        "cases": [
            {
                "id": case.id,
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
    from farm.cli.terminal import one_line, print_table
    from farm.report.diff_page import change_text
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
        if case.old and case.new and case.old.status != case.new.status:
            reason = f": {case.new.reason}" if case.new.reason else ""
            print(one_line(f"{case.id}: went from {case.old.status} to {case.new.status}{reason}"))
        for warning in case.warnings:
            print(one_line(f"{case.id}: {warning}"))


def lot(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As given to farm accept --lot.")],
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Sum up a delivery's acceptance tests, in one page and a CSV file."""
    from farm.cli.terminal import one_line, print_table
    from farm.history.lots import read_lot
    from farm.report.lot_page import lot_headline, write_lot_page
    from farm.report.pages import write_index

    require_writable("--json", json)
    found = read_lot(out, name.strip(), _warn)
    page = write_lot_page(out, found)
    write_index(out)
    for warning in found.warnings:
        _warn(warning)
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
    from farm.history.lots import reasons_of
    from farm.report.lot_page import apart_text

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


def release_serial_number(run: "Run", out: Path, devices: Path) -> None:
    """After a void: if no test of its serial number stands, that number's true unit may bring a new key."""
    from farm.config.inventory import load_inventory
    from farm.history.lots import acceptance_tests
    from farm.transports.ssh.hostkeys import forget_unit

    if (sheet := run.acceptance) is None:
        return
    tests = acceptance_tests(out, lambda _: None, holding=sheet.serial)
    if all(test.run.void for test in tests if test.serial == sheet.serial):
        # Without the inventory, that unit is refused once, and told to use `farm trust`.
        with suppress(UsageError):
            forget_unit(
                load_inventory(devices).board(sheet.board).known_hosts, sheet.board_type, sheet.serial
            )


def prune(
    older_than: Annotated[str, typer.Option("--older-than", metavar="TIME", help="Such as 90d or 12h.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Free old logs, pages and builds. Records and verdicts stay."""
    from farm.cli.terminal import print_table
    from farm.history.record import run_folders
    from farm.report import pruning
    from farm.report.views.formatting import moment

    cutoff = _cutoff(older_than)
    require_writable("--json", json)
    if not (run_folders(out) or (out / "builds").is_dir()):
        raise UsageError(f"there are no runs or builds in {shown(out)}; pass --out DIR")
    freed = list(pruning.prune(out, cutoff, dry_run=dry_run))
    total = sum(item.bytes for item in freed)
    listed = [item._asdict() | {"path": shown(item.path)} for item in freed]
    write_json(json, {"dry_run": dry_run, "before": cutoff.isoformat(), "bytes": total, "freed": listed})
    if json == "-":
        return
    print_table([(item.kind, shown(item.path), size_text(item.bytes)) for item in freed])
    amount = size_text(total) if freed else "nothing"
    print(f"{'Would free' if dry_run else 'Freed'} {amount} from before {moment(cutoff)}.")


def _cutoff(older_than: str) -> datetime:
    age = seconds("--older-than", older_than)
    # Elsewhere a bare number is seconds. Here it is more likely meant as days, and removing cannot be undone.
    if age and not older_than.strip()[-1].isalpha():
        raise UsageError(f"--older-than {older_than}: give a unit, such as {older_than}d for days")
    try:
        return datetime.now(UTC) - timedelta(seconds=age)
    except OverflowError:
        raise UsageError(f"--older-than {older_than}: nothing is that old; give a shorter time") from None
