"""`farm history`, `farm baseline`, `farm void` and `farm export`: the stored runs, and what counts."""

import sys
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from farm.cli.options import DEVICES, REPORTS, Devices, Json, Out, require_writable, write_json
from farm.cli.terminal import one_line, warn, wrapped
from farm.errors import UsageError
from farm.text import did_you_mean, shown

if TYPE_CHECKING:
    from farm.history.index import Index
    from farm.results import Run

T = TypeVar("T")

Board = Annotated[str | None, typer.Option("--board", metavar="NAME", help="Only this board.")]


def history(
    case: Annotated[
        str | None,
        typer.Argument(metavar="CASE", help="A case id or a benchmark. Default: a line for each case."),
    ] = None,
    board: Board = None,
    serial: Annotated[
        str | None, typer.Option("--serial", metavar="SN", help="List this unit's acceptance tests instead.")
    ] = None,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Show past results, and which runs form each baseline."""
    from pydantic_core import to_jsonable_python

    from farm.cli import history_text as text
    from farm.history.views import newest_of_each_case, replay, select, summarise

    if serial is not None and (case or board):
        raise UsageError("--serial lists acceptance tests, and takes no CASE or --board; leave them out")

    def question(index: "Index") -> list[dict[str, Any]]:
        chosen = select(index.series(), case, board)
        if case is None:
            return [summarise(series) for series in newest_of_each_case(chosen)]
        return [replay(index, series) for series in chosen]

    views = (
        sorted(_ask(out, question), key=itemgetter("case")) if serial is None else _acceptances(out, serial)
    )
    write_json(json, to_jsonable_python({"series" if serial is None else "acceptances": views}))
    if json == "-":
        return
    if serial is not None:
        text.print_acceptances(views)
    elif not views:
        print(f"There are no nightly runs in {shown(out)} yet; `farm run` makes one.")
    elif case is None:
        text.print_overview(views)
    else:
        for view in views:
            text.print_series(view)


def baseline(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, or a benchmark for all its cases.")],
    why: Annotated[
        str, typer.Option("--why", metavar="TEXT", help="The reason, which is kept with the history.")
    ],
    board: Board = None,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Accept a case's newest figures and answers as its baseline."""
    from farm.cli.history_text import accepted_figures
    from farm.history.baselines import write_accepted
    from farm.history.views import baseline_event, newest_of_each_case, select
    from farm.report.pages import write_index

    if not why.strip():
        raise UsageError("--why is empty; say why the change is right, for whoever reads the history")
    found = _ask(
        out,
        lambda index: [
            baseline_event(index, series, why)
            for series in newest_of_each_case(select(index.series(), case, board))
        ],
    )
    events = [event for event in found if event]
    if not events:
        raise UsageError(
            f"{case}: no run has a valid latency or other result to accept; mend the case and run it first"
        )
    for event in events:
        write_accepted(out, event)
        if json != "-":
            print(
                one_line(
                    f"{event.case}: accepted {accepted_figures(event.model_dump())}, from run {event.run}"
                )
            )
    write_index(out)
    write_json(json, {"accepted": [event.model_dump(mode="json") for event in events]})


def void(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id or label.")],
    why: Annotated[
        str, typer.Option("--why", metavar="TEXT", help="The reason, which is kept with the run.")
    ],
    out: Out = REPORTS,
    devices: Devices = DEVICES,
    json: Json = None,
) -> None:
    """Set a run aside. No baseline, lot or serial number counts it, and nothing is deleted."""
    from farm.history.record import read_run
    from farm.history.runs import find_run, void_run
    from farm.jobs.lot.page import redraw_lot_of
    from farm.report.pages import write_index, write_report
    from farm.report.pruning import is_pruned

    if not why.strip():
        raise UsageError("--why is empty; say why the run does not count, for whoever reads it later")
    require_writable("--json", json)
    folder = find_run(out, run)
    note = void_run(folder, why)
    try:
        voided = read_run(folder)
        if not is_pruned(folder) or voided.acceptance:
            write_report(voided, folder)
        redraw_lot_of(out, voided)
        _release_serial_number(voided, out, devices)
    except UsageError as error:  # a damaged run is one to set aside
        warn(error)
    write_index(out)
    write_json(json, {"run": folder.name, "void": note.as_json()})
    if json != "-":
        print(wrapped(f"Run {folder.name} is void: {note.why}"))


def _release_serial_number(run: "Run", out: Path, devices: Path) -> None:
    """Once every test of a serial number is void, the unit that really has it may bring a new host key."""
    from farm.config.inventory import load_inventory
    from farm.jobs.lot.units import acceptance_tests
    from farm.transports.ssh.hostkeys import forget_unit

    if (sheet := run.acceptance) is None:
        return
    tests = acceptance_tests(out, lambda _: None, holding=[sheet.serial])
    if all(test.run.void for test in tests if test.serial == sheet.serial):
        # Without the inventory, that unit is refused once, and told to use `farm trust`.
        with suppress(UsageError):
            forget_unit(
                load_inventory(devices).board(sheet.board).known_hosts, sheet.board_type, sheet.serial
            )


def export(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The CSV file. Default: stdout.")
    ] = None,
    rows: Annotated[
        str, typer.Option("--rows", metavar="KIND", help="What a row is: cases, samples or layers.")
    ] = "cases",
    out: Out = REPORTS,
) -> None:
    """Write the stored results as CSV. A row is a case of a run, a sample or a layer."""
    from farm.history.table import columns_of, find_records, write_csv
    from farm.report.views.formatting import count

    columns_of(rows := rows.lower())  # before FILE is overwritten
    records = find_records(out)
    if not records:
        raise UsageError(f"{shown(out)} holds no runs; `farm run` makes one, or pass --out DIR")
    if file is None or str(file) == "-":
        write_csv(records, rows, sys.stdout, warn)
        return
    if file.resolve() in (record.resolve() for record in records):
        raise UsageError(f"{shown(file)} is a run's own record; name a CSV file to write")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", encoding="utf-8", newline="") as target:
            written = write_csv(records, rows, target, warn)
    except OSError as error:
        raise UsageError(f"{shown(file)}: cannot be written: {error.strerror}") from None
    print(f"Wrote {count(written, 'row')} to {shown(file)}")


def _ask(out: Path, question: "Callable[[Index], T]") -> T:
    from farm.history.index import consult

    if out != REPORTS and not out.is_dir():
        raise UsageError(f"--out {shown(out)}: no such folder; name the one that `farm run` wrote to")
    warnings, answer = consult(out, lambda index: (index.warnings(), question(index)))
    for warning in warnings:
        warn(warning)
    return answer


def _acceptances(out: Path, serial: str) -> list[dict[str, Any]]:
    """Every acceptance test of a serial number, oldest first."""
    from farm.jobs.lot.units import acceptance_tests

    tests = list(acceptance_tests(out, warn))
    views = [
        {"run": run.run, "started": run.started, "verdict": verdict, "void": run.void}
        | sheet.model_dump(include={"serial", "board", "unit_id", "operator", "lot"})
        | {"report": str(folder / "index.html")}
        for folder, run, sheet, verdict in tests
        if sheet.serial.casefold() == serial.strip().casefold()
    ]
    if not views:
        hint = did_you_mean(serial, {test.serial for test in tests})
        raise UsageError(f"--serial {serial}: no acceptance record has it; {hint}")
    return views
