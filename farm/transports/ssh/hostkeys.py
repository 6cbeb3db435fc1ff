"""The workspace's known-hosts file, which many threads and processes share."""

import base64
import contextlib
import hashlib
import hmac
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from farm.config.board import Board
from farm.errors import LabError
from farm.host.files import write_whole
from farm.text import shown

# Threads queue here, since a file lock is polled.
_turn = threading.Lock()


@dataclass(frozen=True)
class HostKey:
    kind: str
    blob: str

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(base64.b64decode(self.blob)).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


class KnownHost:
    """What is known of one address, under one of the policies accept-new, strict and ignore.

    The units of a delivery take turns at one address. Given a `unit`'s serial number, accept-new holds the
    key to that number instead, and the address follows whichever unit is there.
    """

    def __init__(self, board: Board, name: str, policy: str, unit: str | None = None) -> None:
        self._board = board
        self.name = name
        self.policy = policy
        self._unit = unit if policy == "accept-new" else None
        self._owner = _unit_name(board.type, self._unit) if self._unit else name
        # A comment in the file, by which `farm trust` knows which unit the user means.
        self._refused = f"# refused at {name}: "

    def keys(self) -> list[HostKey]:
        if self.policy == "ignore":
            return []
        own = read_keys(self._board.known_hosts, self._owner)
        if own or self.policy != "strict":
            return own
        return read_keys(Path.home() / ".ssh" / "known_hosts", self.name)

    def check(self, key: HostKey) -> None:
        if self.policy == "accept-new" and (self._unit or not self.keys()):
            with _editing(self._board.known_hosts) as lines:
                known = [found for line in lines if (found := _key_in(line, self._owner))]
                if not known or key in known:
                    self._record(lines, {self.name, self._owner}, key)
        if self.policy != "ignore" and key not in self.keys():
            raise self.refuse()

    def refuse(self) -> LabError:
        board = self._board.name
        if not self.keys():
            return LabError(
                f"the host key of {board} ({self.name}) is unknown, and host_key is strict; "
                f"run `farm trust {board}` to record it"
            )
        if self._unit:
            with _editing(self._board.known_hosts) as lines:
                self._drop(lines, ())
                lines.append(self._refused + self._owner)
            return LabError(
                f"the host key of {board} ({self.name}) is not the one that unit {self._unit} had. Check the "
                f"serial number; if it is right and the unit was re-flashed, run `farm trust {board}`"
            )
        return LabError(
            f"the host key of {board} ({self.name}) has changed. If it was re-flashed, run "
            f"`farm trust {board}`; if its key changes at every boot, set host_key: ignore"
        )

    def replace(self, key: HostKey) -> None:
        """For the address, and for the unit that was last refused there."""
        with _editing(self._board.known_hosts) as lines:
            units = {line.removeprefix(self._refused) for line in lines if line.startswith(self._refused)}
            self._record(lines, {self.name, *units}, key)

    def expect_new_key(self) -> None:
        if self.policy == "accept-new":
            with _editing(self._board.known_hosts) as lines:
                self._drop(lines, {self.name, self._owner})

    def _record(self, lines: list[str], names: Collection[str], key: HostKey) -> None:
        self._drop(lines, names)
        lines += [f"{name} {key.kind} {key.blob}" for name in sorted(names)]

    def _drop(self, lines: list[str], names: Collection[str]) -> None:
        lines[:] = [
            line
            for line in lines
            if not line.startswith(self._refused) and not any(_key_in(line, name) for name in names)
        ]


def forget_unit(known_hosts: Path, board_type: str, serial: str) -> None:
    """Free a serial number that was mistyped, so that its true unit may bring its own key."""
    if read_keys(known_hosts, name := _unit_name(board_type, serial)):
        with _editing(known_hosts) as lines:
            lines[:] = [line for line in lines if not _key_in(line, name)]


def _unit_name(board_type: str, serial: str) -> str:
    return "unit/" + quote(f"{board_type}/{serial.strip()}", errors="backslashreplace").lower()


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[list[str]]:
    """Writers take turns, and the file is replaced whole so that readers need no lock."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _turn, FileLock(path.with_suffix(".lock")):
            lines = _lines(path)
            yield lines
            write_whole(path, "".join(f"{line}\n" for line in lines))
    except OSError as error:
        raise LabError(f"cannot record a host key in {shown(path)}: {error.strerror}") from None


def read_keys(path: Path, name: str) -> list[HostKey]:
    return [key for line in _lines(path) if (key := _key_in(line, name))]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8", errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise LabError(f"cannot read the host keys in {shown(path)}: {error.strerror}") from None


def _key_in(line: str, name: str) -> HostKey | None:
    if name not in line.lower() and "|1|" not in line:
        return None  # the quick answer, for a rack of hundreds
    fields = line.split()
    if len(fields) >= 3 and any(_matches(host, name) for host in fields[0].split(",")):
        return HostKey(fields[1], fields[2])
    return None


def _matches(host: str, name: str) -> bool:
    if not host.startswith("|1|"):
        return host.lower() == name
    try:
        salt, digest = (base64.b64decode(part) for part in host[3:].split("|"))
    except ValueError:
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest
