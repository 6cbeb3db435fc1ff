"""The commands for one board by hand: `exec`, `push`, `pull`, `trust`, `doctor` and `status`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

from farm.cli.options import DEVICES, Devices, Json, Verbose, Verify, Wait, seconds, write_json
from farm.digests import hash_afresh
from farm.errors import CaseFailure, LabError, UsageError
from farm.signals import unwind_when_stopped
from farm.text import printable, size_text

if TYPE_CHECKING:
    from farm.config.board import Board
    from farm.lab.station import LeaseOptions, Station
    from farm.transports.files.transfer import Transfer

LINK_FAILED = 255
TIMED_OUT = 124

BoardName = Annotated[str, typer.Argument(metavar="BOARD")]
BoardNames = Annotated[list[str] | None, typer.Argument(metavar="[BOARD]...", help="Default: all enabled.")]


def _terms(job: str, wait: str, verbose: bool) -> "LeaseOptions":
    from farm.cli.terminal import configure_logging, one_line
    from farm.lab.station import LeaseOptions

    configure_logging(verbose)
    unwind_when_stopped()
    return LeaseOptions(
        f"farm {job}",
        seconds("--wait", wait),
        notice=lambda board, text: print(one_line(f"{board}: {text}"), file=sys.stderr),
    )


def _chosen(devices: Path, names: list[str] | None) -> list["Board"]:
    from farm.config.inventory import load_inventory

    inventory = load_inventory(devices)
    enabled = [board for board in inventory.boards.values() if board.enabled]
    return [inventory.board(name) for name in dict.fromkeys(names)] if names else enabled


@contextmanager
def _leased(devices: Path, name: str, terms: "LeaseOptions") -> Iterator["Station"]:
    from farm.lab.station import Station

    (board,) = _chosen(devices, [name])
    if not board.shell:
        raise UsageError(f"{name} is a microcontroller, with no shell or files; use it through a suite")
    with Station(board, terms) as station:
        station.acquire()
        yield station


def exec_(
    board: BoardName,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="A shell command line.")],
    timeout: Annotated[
        str | None, typer.Option("--timeout", metavar="TIME", help="Kill it after this long, and exit 124.")
    ] = None,
    devices: Devices = DEVICES,
    wait: Wait = "10m",
    verbose: Verbose = False,
) -> None:
    """Run a command on a board. Exits as it does, or 255 if the link failed."""
    limit = seconds("--timeout", timeout) if timeout else None
    try:
        with _leased(devices, board, _terms("exec", wait, verbose)) as station:
            status = station.shell.run(
                " ".join(command),
                timeout=limit,
                env=station.board.env,
                on_stdout=_writer(sys.stdout.buffer),
                on_stderr=_writer(sys.stderr.buffer),
            ).exit_code
    except (LabError, CaseFailure) as error:
        print(printable(str(error)), file=sys.stderr)
        status = LINK_FAILED if isinstance(error, LabError) else TIMED_OUT
    raise typer.Exit(status)


def _writer(stream: BinaryIO) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return write


def push(
    board: BoardName,
    source: Annotated[Path, typer.Argument(metavar="SRC")],
    destination: Annotated[str, typer.Argument(metavar="DEST")],
    verify: Verify = False,
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = "10m",
    verbose: Verbose = False,
) -> None:
    """Copy a file, or a folder's contents, to a board. Verified and synced; skips what is unchanged."""
    from farm.transports.files import transfer

    if verify:
        hash_afresh()
    if not source.exists():
        raise UsageError(f"{source} does not exist; check the path")
    with _leased(devices, board, _terms("push", wait, verbose)) as station, _progress_bar() as progress:
        done = transfer.push(
            station.shell, source, destination, verify=verify, durable=True, progress=progress
        )
    _say_copied(done, json)


def pull(
    board: BoardName,
    source: Annotated[str, typer.Argument(metavar="SRC")],
    destination: Annotated[Path, typer.Argument(metavar="DEST")],
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = "10m",
    verbose: Verbose = False,
) -> None:
    """Copy a file, or a folder's contents, from a board. Verified."""
    from farm.transports.files import transfer

    with _leased(devices, board, _terms("pull", wait, verbose)) as station, _progress_bar() as progress:
        done = transfer.pull(station.shell, source, destination, progress=progress)
    _say_copied(done, json)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _say_copied(done: "Transfer", json: str | None) -> None:
    write_json(json, asdict(done))
    if json != "-":
        print(f"{done.copied} copied ({size_text(done.bytes)}), {done.skipped} unchanged")


def trust(board: BoardName, devices: Devices = DEVICES, wait: Wait = "10m") -> None:
    """Trust the ssh host key that a board shows now, as after a re-flash."""
    from farm.transports.connect import trust_host_key

    with _leased(devices, board, _terms("trust", wait, verbose=False)) as station:
        print(f"{printable(board)} is now known by the key {trust_host_key(station.board)}")


def doctor(
    names: BoardNames = None,
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = "0",
    verbose: Verbose = False,
) -> None:
    """Probe boards, and say how to fix what is wrong. Exits 3 if something is."""
    from farm.cli.terminal import print_table
    from farm.lab.doctor import examine

    boards, terms = _chosen(devices, names), _terms("doctor", wait, verbose)
    findings = _for_each(boards, lambda board: examine(board, terms))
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
    from farm.cli.terminal import print_table
    from farm.lab.health import read_health
    from farm.lab.lease import describe_holder

    states = _for_each(_chosen(devices, names), lambda b: (b.type, describe_holder(b), read_health(b)))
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
