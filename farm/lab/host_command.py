"""Runs a program on the host under a deadline: power switches and labgrid-client."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from farm.errors import Cancelled, LabError

_KEPT_BYTES = 1024**2


def run_on_host(
    argv: Sequence[str],
    *,
    what: str,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    cancel: threading.Event | None = None,
) -> subprocess.CompletedProcess[str]:
    # Files, not pipes: a daemon that the command starts would hold a pipe open for ever.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise LabError(f"{what} cannot be started: {error.strerror}") from None
        try:
            _wait(process, what, timeout, cancel or threading.Event())
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise
        out, err = (os.pread(f.fileno(), _KEPT_BYTES, 0).decode(errors="replace") for f in (stdout, stderr))
    return subprocess.CompletedProcess(argv, process.returncode, out, err)


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    return lines[-1][:300] if lines else f"exit status {done.returncode}"


def _wait(process: subprocess.Popen[bytes], what: str, timeout: float, cancel: threading.Event) -> None:
    deadline = time.monotonic() + timeout
    while process.poll() is None:
        if cancel.wait(0.02):
            raise Cancelled(f"stopped while waiting for {what}")
        if time.monotonic() > deadline:
            raise LabError(f"{what} did not finish in {timeout:g} s")
