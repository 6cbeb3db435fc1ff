"""Names for connections to boards, from which a later run can tell whether their owner still lives."""

import contextlib
import hashlib
import os
import re
import secrets
import socket
from pathlib import Path

_NAME = re.compile(r"(?P<owner>(?P<machine>[0-9a-f]{6})-(?P<pid>\d+)-\d+)-[0-9a-f]{6}")

_open: set[str] = set()


def begin() -> str:
    name = f"{_owner(os.getpid())}-{secrets.token_hex(3)}"
    _open.add(name)
    return name


def end(name: str) -> None:
    _open.discard(name)


def is_abandoned(name: str) -> bool:
    """Whether this names a session that nobody will close. Ask only while holding the board's lease."""
    if not (match := _NAME.fullmatch(name)):
        return False
    pid = int(match["pid"])
    if match["owner"] != _owner(pid):
        return True
    return pid == os.getpid() and name not in _open


def _owner(pid: int) -> str:
    """Machine, process and its start time, since process ids are reused."""
    return f"{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]}-{pid}-{start_time(pid) or 0}"


def start_time(pid: int) -> int | None:
    """When a process started, in clock ticks: 0 if it has ended but not been reaped, None if it is unseen."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return 0 if fields[0] == b"Z" else int(fields[19])
    return None
