"""A board's state, shared by all jobs here: its locks, which die with their process, and its health."""

import fcntl
import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from farm.config.board import Board
from farm.config.links import AdbLink, SshLink
from farm.errors import BoardBusy, Cancelled, LabError
from farm.host.capacity import raise_if_shortage
from farm.host.secrets import masked
from farm.host.user import user_name
from farm.text import file_name

_POLL_SECONDS = 0.05
# `farm status` holds a lock for an instant to test it, so even a job that will not wait tries this long.
_SHORTEST_WAIT = 0.25

_waiting: set["Lease"] = set()


@dataclass(frozen=True)
class Holder:
    user: str = "someone"
    pid: int = 0
    job: str = "a job"
    since: str = "just now"

    def __str__(self) -> str:
        return f"{self.user} ({self.job}, pid {self.pid}) since {self.since}"


def state_folder() -> Path:
    """One folder for every user and workspace of this machine. TMPDIR differs between jobs, so /tmp it is."""
    folder = Path(os.environ.get("FARM_LOCK_DIR") or "/tmp/npu-farm-locks")
    try:
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    except FileExistsError:
        pass
    except OSError as error:
        raise LabError(f"cannot make {folder}: {error.strerror}; set FARM_LOCK_DIR") from None
    return folder


def open_shared(path: Path) -> int:
    """Open a file in the state folder so that any user can open it next."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except OSError as error:
        raise LabError(f"cannot open {path}: {error.strerror}; make its folder writable by all") from None
    if os.fstat(descriptor).st_nlink > 1:
        os.close(descriptor)
        raise LabError(f"{path} is a link to another file; delete it")
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o666)
    return descriptor


class Lease:
    """Holds all of a board's locks or none, so that two jobs cannot each hold a part."""

    def __init__(self, board: Board) -> None:
        self._name = board.name
        self._paths = [state_folder() / f"{file_name(address)}.lock" for address in addresses_of(board)]
        self._held: list[int] = []

    def acquire(self, job: str, wait: float, cancel: threading.Event, say: Callable[[str], None]) -> None:
        deadline = time.monotonic() + max(wait, _SHORTEST_WAIT)
        announced = None
        _waiting.add(self)
        try:
            while holder := self._try(job):
                if holder.pid == os.getpid():
                    # Another name for the same board in this very job: its turn is sure to end.
                    deadline = time.monotonic() + max(wait, _SHORTEST_WAIT)
                elif time.monotonic() > deadline:
                    raise BoardBusy(
                        f"{self._name} is busy: held by {holder}", advice="try later, or raise --wait"
                    )
                elif holder != announced and holder.pid:
                    announced = holder
                    say(f"waiting: held by {holder}")
                if cancel.wait(_POLL_SECONDS):
                    raise Cancelled("stopped while waiting for the board")
        finally:
            _waiting.discard(self)

    def release(self) -> None:
        while self._held:
            descriptor = self._held.pop()
            with suppress(OSError):
                os.ftruncate(descriptor, 0)
            os.close(descriptor)

    @property
    def wanted_by_this_job(self) -> bool:
        return any(set(other._paths) & set(self._paths) for other in _waiting.copy())

    def holder(self) -> Holder | None:
        for path in self._paths:
            with os.fdopen(open_shared(path)) as file:
                if holder := _lock(file.fileno(), fcntl.LOCK_SH):
                    return holder
        return None

    def _try(self, job: str) -> Holder | None:
        own = Holder(user_name(), os.getpid(), job, _now())
        for path in self._paths:
            descriptor = open_shared(path)
            if holder := _lock(descriptor, fcntl.LOCK_EX):
                os.close(descriptor)
                self.release()
                return holder
            self._held.append(descriptor)
            with suppress(OSError):  # a full disk loses the holder's name, not the lock
                os.ftruncate(descriptor, 0)
                os.pwrite(descriptor, json.dumps(asdict(own)).encode(), 0)
        return None


def describe_holder(board: Board) -> str | None:
    if board.labgrid:
        from farm.lab.labgrid import Place

        try:
            return Place(board, board.labgrid).holders()
        except LabError as error:
            return f"unknown: {error}"
    holder = Lease(board).holder()
    return str(holder) if holder else None


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _lock(descriptor: int, kind: int) -> Holder | None:
    """Take the lock, or else say who has it."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        with suppress(ValueError, TypeError):
            return Holder(**json.loads(os.pread(descriptor, 4096, 0)))
        return Holder()
    return None


def addresses_of(board: Board) -> list[str]:
    """Each in one spelling, so that two names for a board meet at one lock. The link in use comes first."""
    found = {
        "local": "local" if board.link == "local" else None,
        "ssh": board.ssh and _ssh(board, board.ssh),
        "adb": board.adb and _adb(board.adb),
        "serial": board.serial and _serial(board.serial.port),
    }
    return [
        address for kind in sorted(found, key=lambda kind: kind != board.link) if (address := found[kind])
    ]


def _ssh(board: Board, link: SshLink) -> str:
    from farm.transports.ssh.route import route

    try:
        first, *rest = [(hop.host, hop.port) for hop in route(board, link)]
    except LabError:
        # The login will say what is wrong with the key or the password.
        first, rest = (link.host, link.port or 22), []
    # Only the first hop's name can be looked up from here, and private addresses repeat behind gateways.
    return " ".join(f"{host}:{port}" for host, port in [(_resolved(first[0]), first[1]), *rest])


def _adb(link: AdbLink) -> str:
    host, _, port = (link.serial or "").rpartition(":")
    server = _host_and_port(link.server or "127.0.0.1:5037")
    if host and port.isdecimal() and not _resolved(host).startswith("127."):
        return f"{_resolved(host)}:{port}"
    return f"adb {server} " + (f"usb:{link.usb.removeprefix('usb:')}" if link.usb else str(link.serial))


def _serial(port: str) -> str:
    if "://" not in port:
        return os.path.realpath(port)
    location = urlsplit(port).netloc
    return _host_and_port(location) if ":" in location else port


def _host_and_port(text: str) -> str:
    host, _, port = text.rpartition(":")
    return f"{_resolved(host.strip('[]'))}:{port}"


@cache
def _resolved(host: str) -> str:
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise_if_shortage(error)
        return host.lower()
    return min((family, str(address[0])) for family, _, _, _, address in answers)[1]


@dataclass(frozen=True)
class Health:
    """The outcome of the last health check."""

    state: str = "unknown"  # or healthy, or quarantined
    reason: str | None = None
    checked: str | None = None


def read_health(board: Board) -> Health:
    try:
        return Health(**json.loads(state_file(board, "health").read_bytes()))
    except (OSError, ValueError, TypeError):
        return Health()


def record_health(board: Board, fault: str | None) -> None:
    health = Health("quarantined" if fault else "healthy", fault and masked(fault), _now())
    with suppress(OSError), os.fdopen(open_shared(state_file(board, "health")), "w") as file:
        file.truncate()
        json.dump(asdict(health), file)


def state_file(board: Board, kind: str) -> Path:
    name = repr((board.labgrid.coordinator, board.name)) if board.labgrid else addresses_of(board)[0]
    return state_folder() / f"{file_name(name)}.{kind}"
