"""The workspace's known-hosts file, which many threads and processes share."""

import base64
import contextlib
import fcntl
import hashlib
import hmac
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.config.board import Board
from farm.errors import LabError
from farm.text import shown


@dataclass(frozen=True)
class HostKey:
    kind: str
    blob: str

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(base64.b64decode(self.blob)).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


class KnownHost:
    """What is known of one address, under one of the policies accept-new, strict and ignore."""

    def __init__(self, board: Board, name: str, policy: str) -> None:
        self._board = board
        self.name = name
        self.policy = policy

    def keys(self) -> list[HostKey]:
        if self.policy == "ignore":
            return []
        own = read_keys(self._board.known_hosts, self.name)
        if own or self.policy != "strict":
            return own
        return read_keys(Path.home() / ".ssh" / "known_hosts", self.name)

    def check(self, key: HostKey) -> None:
        if self.policy == "accept-new" and not self.keys():
            with self._editing() as lines:
                if not any(self._names_me(line) for line in lines):
                    lines.append(f"{self.name} {key.kind} {key.blob}")
        if self.policy != "ignore" and key not in self.keys():
            raise self.refusal()

    def refusal(self) -> LabError:
        board = self._board.name
        if not self.keys():
            return LabError(
                f"the host key of {board} ({self.name}) is unknown, and host_key is strict; "
                f"run `farm trust {board}` to record it"
            )
        return LabError(
            f"the host key of {board} ({self.name}) has changed. If it was re-flashed, run "
            f"`farm trust {board}`; if its key changes at every boot, set host_key: ignore"
        )

    def replace(self, key: HostKey) -> None:
        with self._editing() as lines:
            lines[:] = [line for line in lines if not self._names_me(line)]
            lines.append(f"{self.name} {key.kind} {key.blob}")

    def _names_me(self, line: str) -> bool:
        return _key_in(line, self.name) is not None

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[str]]:
        """Writers take turns, and the file is replaced whole so that readers need no lock."""
        path = self._board.known_hosts
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                lines = _lines(path)
                yield lines
                draft = path.with_suffix(".new")
                draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
                draft.replace(path)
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
