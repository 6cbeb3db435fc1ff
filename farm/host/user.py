"""Who runs this program, and which process is which."""

import getpass
import os
from pathlib import Path

from farm.host.capacity import raise_if_shortage


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid{os.getuid()}"


def start_time(pid: int) -> int | None:
    """When a process started, in clock ticks: 0 if it has ended but not been reaped, None if it is unseen."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError as error:
        raise_if_shortage(error)
        return None
    return 0 if fields[0] == b"Z" else int(fields[19])
