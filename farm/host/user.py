"""Who runs this program, and which process is which."""

import contextlib
import getpass
import os
from pathlib import Path


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid{os.getuid()}"


def start_time(pid: int) -> int | None:
    """When a process started, in clock ticks: 0 if it has ended but not been reaped, None if it is unseen."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return 0 if fields[0] == b"Z" else int(fields[19])
    return None
