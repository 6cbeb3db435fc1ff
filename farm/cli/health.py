"""`farm doctor` and `farm status`: the state of many boards at once."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.boards import chosen_boards, lease_options
from farm.cli.options import DEVICES, Devices, Json, Verbose, Wait, write_json
from farm.cli.terminal import print_table
from farm.errors import LabError
from farm.text import printable

if TYPE_CHECKING:
    from farm.config.board import Board


BoardNames = Annotated[list[str] | None, typer.Argument(metavar="BOARD", help="Default: all enabled.")]


def doctor(
    names: BoardNames = None,
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = "0",
    verbose: Verbose = False,
) -> None:
    """Probe boards, and say how to fix what is wrong. Exits 3 if a probe failed."""
    from farm.lab.doctor import examine

    boards, options = chosen_boards(devices, names), lease_options("doctor", wait, verbose)
    findings = _for_each(boards, lambda board: examine(board, options))
    listed = [{"board": name, "findings": list(map(asdict, found))} for name, found in findings.items()]
    write_json(json, {"boards": listed})
    for name, found in findings.items() if json != "-" else ():
        print(printable(name))
        print_table([("", f.status, f.name, f.found + (f". Fix: {f.fix}" if f.fix else "")) for f in found])
    if not boards:
        raise LabError("no board is enabled; remove `enabled: false` from one")
    if any(finding.status == "failed" for found in findings.values() for finding in found):
        raise typer.Exit(3)


def status(names: BoardNames = None, devices: Devices = DEVICES, json: Json = None) -> None:
    """Show who holds each board, and its health. Touches no board."""
    from farm.lab.lease import describe_holder, read_health

    states = _for_each(chosen_boards(devices, names), lambda b: (b.type, describe_holder(b), read_health(b)))
    rows = [
        (name, kind, holder, health.state, health.checked, health.reason)
        for name, (kind, holder, health) in states.items()
    ]
    fields = ("board", "type", "holder", "health", "checked", "reason")
    write_json(json, {"boards": [dict(zip(fields, row, strict=True)) for row in rows]})
    if json != "-":
        print_table([fields, *((*row[:2], row[2] or "free", *row[3:]) for row in rows)])


def _for_each(boards: list["Board"], work: Callable[["Board"], Any]) -> dict[str, Any]:
    from concurrent.futures import ThreadPoolExecutor

    from farm.host.capacity import make_room_for, naming_shortages

    make_room_for(len(boards))
    with naming_shortages(), ThreadPoolExecutor(max(len(boards), 1)) as pool:
        return dict(zip((board.name for board in boards), pool.map(work, boards), strict=True))
