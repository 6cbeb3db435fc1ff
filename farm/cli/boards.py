"""The commands for boards by hand: `doctor`, `status`, `exec`, `push`, `pull` and `trust`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer
from typer.core import TyperCommand

from farm.cli.options import DEVICES, WAIT, Devices, Json, Verbose, Verify, Wait, seconds, write_json
from farm.cli.terminal import configure_logging, one_line, print_table, tell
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

BoardName = Annotated[str, typer.Argument(metavar="BOARD", help="A name in the inventory.")]
BoardNames = Annotated[list[str] | None, typer.Argument(metavar="BOARD", help="Default: all enabled.")]


def _lease_options(job: str, wait: str, verbose: bool) -> "LeaseOptions":
    from farm.lab.station import LeaseOptions

    configure_logging(verbose)
    unwind_when_stopped()
    return LeaseOptions(
        f"farm {job}",
        seconds("--wait", wait),
        notice=lambda board, text: tell(one_line(f"{board}: {text}")),
    )


def _chosen_boards(devices: Path, names: list[str] | None) -> list["Board"]:
    from farm.config.inventory import load_inventory

    inventory = load_inventory(devices)
    enabled = [board for board in inventory.boards.values() if board.enabled]
    return [inventory.board(name) for name in dict.fromkeys(names)] if names else enabled


@contextmanager
def _leased(devices: Path, name: str, options: "LeaseOptions") -> Iterator["Station"]:
    from farm.lab.station import Station

    (board,) = _chosen_boards(devices, [name])
    if not board.shell:
        raise UsageError(f"{name} is a microcontroller, with no shell or files; use it through a suite")
    with Station(board, options) as station:
        station.acquire()
        yield station


class ExecCommand(TyperCommand):
    """The options of an unquoted command are its own, as in `farm exec b grep -v x f`, bar our long ones."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = {name: option for option in self.params for name in option.opts if name.startswith("--")}
        ours: list[str] = []
        words: list[str] = []  # the board, then the command
        given = iter(args)
        for word in given:
            option = known.get(word.partition("=")[0])
            is_unquoted = len(words) > 1 and " " not in words[1]
            if word == "--":
                words += given
            elif option or (word.startswith("-") and not is_unquoted):
                takes_value = option and "=" not in word and not getattr(option, "is_flag", False)
                ours += [word, *islice(given, 1 if takes_value else 0)]
            else:
                words.append(word)
        return super().parse_args(ctx, [*ours, "--", *words])


def exec_(
    board: BoardName,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="A shell command line.")],
    timeout: Annotated[
        str | None, typer.Option("--timeout", metavar="TIME", help="Kill it after this long, and exit 124.")
    ] = None,
    devices: Devices = DEVICES,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Run a command on a board. Exits as it does, or 255 if the link failed."""
    limit = seconds("--timeout", timeout) if timeout else None
    try:
        with _leased(devices, board, _lease_options("exec", wait, verbose)) as station:
            status = station.shell.run(
                " ".join(command),
                timeout=limit,
                env=station.board.env,
                on_stdout=_writer(sys.stdout.buffer),
                on_stderr=_writer(sys.stderr.buffer),
            ).exit_code
    except (LabError, CaseFailure) as error:
        tell(error)
        status = LINK_FAILED if isinstance(error, LabError) else TIMED_OUT
    raise typer.Exit(status)


def _writer(stream: BinaryIO) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return write


def push(
    board: BoardName,
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A file or folder here.")],
    destination: Annotated[str, typer.Argument(metavar="DEST", help="Its path on the board.")],
    verify: Verify = False,
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Copy a file, or a folder's contents, to a board. Each is verified, and skipped if unchanged."""
    from farm.transports.files import transfer

    if verify:
        hash_afresh()
    if not source.exists():
        raise UsageError(f"{source} does not exist; check the path")
    copy = partial(transfer.push, source=source, destination=destination, verify=verify, durable=True)
    _copy(copy, _leased(devices, board, _lease_options("push", wait, verbose)), json)


def pull(
    board: BoardName,
    source: Annotated[str, typer.Argument(metavar="SRC", help="A file or folder on the board.")],
    destination: Annotated[Path, typer.Argument(metavar="DEST", help="Its path here.")],
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Copy a file, or a folder's contents, from a board. Each is verified."""
    from farm.transports.files import transfer

    copy = partial(transfer.pull, source=source, destination=destination)
    _copy(copy, _leased(devices, board, _lease_options("pull", wait, verbose)), json)


def _copy(
    copy: Callable[..., "Transfer"], lease: AbstractContextManager["Station"], json: str | None
) -> None:
    with lease as station, _progress_bar() as progress:
        done = copy(station.shell, progress=progress)
    write_json(json, asdict(done))
    if json != "-":
        print(f"{done.copied} copied ({size_text(done.bytes)}), {done.skipped} unchanged")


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


def trust(board: BoardName, devices: Devices = DEVICES, wait: Wait = WAIT) -> None:
    """Record the ssh host key that a board shows now. Use it after a re-flash."""
    from farm.transports.connect import trust_host_key

    with _leased(devices, board, _lease_options("trust", wait, verbose=False)) as station:
        print(f"{printable(board)} is now known by the key {trust_host_key(station.board)}")


def doctor(
    names: BoardNames = None,
    devices: Devices = DEVICES,
    json: Json = None,
    wait: Wait = "0",
    verbose: Verbose = False,
) -> None:
    """Probe boards, and say how to fix what is wrong. Exits 3 if a probe failed."""
    from farm.lab.doctor import examine

    boards, options = _chosen_boards(devices, names), _lease_options("doctor", wait, verbose)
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

    states = _for_each(_chosen_boards(devices, names), lambda b: (b.type, describe_holder(b), read_health(b)))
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
