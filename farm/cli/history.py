"""`farm history`, `farm baseline`, `farm void` and `farm export`: the stored runs, and what counts."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from farm.cli.history_text import accepted_figures, one_line, print_acceptances, print_overview, print_series
from farm.cli.options import DEVICES, REPORTS, Devices, Json, Out, require_writable, write_json
from farm.cli.stored import release_serial_number
from farm.errors import UsageError
from farm.text import shown

if TYPE_CHECKING:
    from farm.history.index import Index
    from farm.history.views import SeriesView

T = TypeVar("T")

Board = Annotated[str | None, typer.Option("--board", metavar="NAME", help="Only this board.")]


def history(
    case: Annotated[
        str | None,
        typer.Argument(metavar="[CASE]", help="A case id or a benchmark. Default: a line for each case."),
    ] = None,
    board: Board = None,
    serial: Annotated[
        str | None, typer.Option("--serial", metavar="SN", help="List this unit's acceptance tests instead.")
    ] = None,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Show past results, and which runs form each baseline."""
    from farm.history.views import newest_of_each_case, replay, select, summarise

    if serial is not None:
        if case or board:
            raise UsageError("--serial lists acceptance tests, and takes no CASE or --board; leave them out")
        _list_acceptances(out, serial, json)
        return

    def question(index: "Index") -> list["SeriesView"]:
        chosen = select(index.series(), case, board)
        if case is None:
            return [summarise(series) for series in newest_of_each_case(chosen)]
        return [replay(index, series) for series in chosen]

    views = sorted(_ask(out, question), key=lambda view: view.case)
    write_json(json, {"series": [view.model_dump(mode="json") for view in views]})
    if json == "-":
        return
    if not views:
        print(f"There are no nightly runs in {shown(out)} yet; `farm run` makes one.")
    elif case is None:
        print_overview(views)
    else:
        for view in views:
            print_series(view)


def baseline(
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case id, or a benchmark for all its cases.")],
    why: Annotated[
        str, typer.Option("--why", metavar="TEXT", help="The reason, which is kept with the history.")
    ],
    board: Board = None,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Accept a case's newest latency, other metrics and answers as its usual ones."""
    from farm.history.baselines import write_accepted
    from farm.history.views import baseline_event, newest_of_each_case, select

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
            print(one_line(f"{event.case}: accepted {accepted_figures(event)}, from run {event.run}"))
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
    """Set a run aside, so that no baseline, delivery or serial number counts it. Nothing is deleted."""
    from farm.history.prune import is_pruned
    from farm.history.record import read_run
    from farm.history.runs import find_run, void_run
    from farm.report.lot_page import redraw_lot_of
    from farm.report.pages import write_index, write_report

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
        release_serial_number(voided, out, devices)
    except UsageError as error:  # a damaged run is one to set aside
        _warn(str(error))
    write_index(out)
    write_json(json, {"run": folder.name, "void": note.as_json()})
    if json != "-":
        print(one_line(f"Run {folder.name} is void: {note.why}"))


def export(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The CSV file. Default: stdout.")
    ] = None,
    out: Out = REPORTS,
) -> None:
    """Write every stored result as CSV, one row for each case of each run."""
    from farm.history.table import find_records, write_csv

    records = find_records(out)
    if not records:
        raise UsageError(f"{shown(out)} holds no runs; `farm run` makes one, or pass --out DIR")
    if file is None or str(file) == "-":
        write_csv(records, sys.stdout, _warn)
        return
    if file.resolve() in (record.resolve() for record in records):
        raise UsageError(f"{shown(file)} is a run's own record; name a CSV file to write")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", encoding="utf-8", newline="") as target:
            count = write_csv(records, target, _warn)
    except OSError as error:
        raise UsageError(f"{shown(file)}: cannot be written: {error.strerror}") from None
    print(f"Wrote {count} {'row' if count == 1 else 'rows'} to {shown(file)}")


def _ask(out: Path, question: "Callable[[Index], T]") -> T:
    from farm.history.index import consult

    if out != REPORTS and not out.is_dir():
        raise UsageError(f"--out {shown(out)}: no such folder; name the one that `farm run` wrote to")
    warnings, answer = consult(out, lambda index: (index.warnings(), question(index)))
    for warning in warnings:
        _warn(warning)
    return answer


def _list_acceptances(out: Path, serial: str, json: str | None) -> None:
    from farm.history.views import acceptances

    views = acceptances(_ask(out, lambda index: index.runs("accept")), serial, _warn)
    write_json(json, {"acceptances": [view.model_dump(mode="json") for view in views]})
    if json != "-":
        print_acceptances(views)


def _warn(message: str) -> None:
    print(one_line(f"warning: {message}"), file=sys.stderr)
