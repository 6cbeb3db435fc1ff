"""Names for connections to boards, from which a later run can tell whether their owner still lives."""

import hashlib
import os
import re
import secrets
import socket

from farm.host.user import start_time

_NAME = re.compile(r"(?P<owner>(?P<machine>[0-9a-f]{6})-(?P<pid>\d+)-\d+)-[0-9a-f]{6}")

_open: set[str] = set()


def begin() -> str:
    name = f"{_owner(os.getpid())}-{secrets.token_hex(3)}"
    _open.add(name)
    return name


def end(name: str) -> None:
    _open.discard(name)


def count() -> int:
    return len(_open)


def is_abandoned(name: str) -> bool:
    """Whether this names a session that nobody will close. Ask only while holding the board's lease."""
    if name in _open or not (match := _NAME.fullmatch(name)):
        return False
    pid = int(match["pid"])
    return pid == os.getpid() or match["owner"] != _owner(pid)


def _owner(pid: int) -> str:
    """Machine, process and its start time, since process ids are reused."""
    return f"{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]}-{pid}-{start_time(pid) or 0}"
