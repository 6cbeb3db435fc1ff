"""Runs a compiler: in a process group of its own, under a deadline, with a log of bounded size."""

import os
import re
import select
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from farm.errors import Cancelled

LOG_LIMIT = 8 << 20
POLL_SECONDS = 0.05
CANNOT_START = (125, 126, 127)  # exit statuses of the shell, and of docker and podman
_GRACE_SECONDS = 3  # for `docker run` to pass the signal on to its container


def with_prefix(prefix: str | None, command: str, folder: Path | str, suite_folder: Path) -> str:
    """The shell line that runs `command` through a prefix, in which `{dir}` stands for `folder`."""
    if not prefix:
        return command
    program, *rest = prefix.split(maxsplit=1)
    if "/" in program and os.path.isfile(suite_folder / program):  # noqa: PTH113 (any text is safe)
        prefix = " ".join([shlex.quote(str(suite_folder / program)), *rest])

    def fill(match: re.Match[str]) -> str:
        """The folder stays one word, whether or not the user put quotes around it."""
        quote = match[0][0] if match[0][0] in "'\"" else ""
        return match[0].replace("{dir}", quote + shlex.quote(str(folder)) + quote)

    return re.sub(r"""'[^']*'|"[^"]*"|\{dir\}""", fill, prefix) + " " + command


class _BoundedLog:
    """Keeps the start and the end, where versions and errors are."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._room = LOG_LIMIT // 2
        self._tail = bytearray()
        self._dropped = 0

    def write(self, data: bytes) -> None:
        head = data[: self._room]
        self._file.write(head)
        self._file.flush()
        self._room -= len(head)
        self._tail += data[len(head) :]
        excess = max(len(self._tail) - LOG_LIMIT // 2, 0)
        del self._tail[:excess]
        self._dropped += excess

    def finish(self) -> None:
        if self._dropped:
            self._file.write(f"\n[{self._dropped} bytes left out]\n".encode())
        self._file.write(self._tail)


def run(
    line: str,
    *,
    folder: Path,
    env: Mapping[str, str],
    log: BinaryIO,
    timeout: float,
    cancel: threading.Event | None,
) -> int | None:
    """The exit status, or None at the deadline. Nothing that it started outlives the call."""
    deadline = time.monotonic() + timeout
    bounded = _BoundedLog(log)
    with subprocess.Popen(
        ["/bin/sh", "-c", line],
        cwd=folder,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        pipe = process.stdout.fileno()
        try:
            while process.poll() is None and time.monotonic() < deadline:
                if cancel and cancel.is_set():
                    raise Cancelled("the build was stopped")
                if not _copy_some(pipe, bounded):
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(POLL_SECONDS)
            return process.poll()
        finally:
            _end_group(process, pipe, bounded)
            bounded.finish()


def _copy_some(pipe: int, log: _BoundedLog) -> bool:
    """False once every writer has closed the pipe."""
    waiting = select.poll()
    waiting.register(pipe, select.POLLIN)
    if not waiting.poll(POLL_SECONDS * 1000):
        return True
    data = os.read(pipe, 1 << 16)
    log.write(data)
    return bool(data)


def _end_group(process: subprocess.Popen[bytes], pipe: int, log: _BoundedLog) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
    try:
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline and _copy_some(pipe, log):
            pass
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
