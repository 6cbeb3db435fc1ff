"""Runs a lab tool on the host, under a deadline and an output limit: power switches, labgrid, flashers."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from farm.errors import LabError
from farm.text import size_text

OUTPUT_LIMIT = 4 * 1024**2
_POLL_SECONDS = 0.02


class HostTimeout(LabError):
    """The tool passed its deadline and was killed."""


def run_on_host(
    argv: Sequence[str],
    *,
    what: str,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    log: Callable[[str], None] | None = None,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> subprocess.CompletedProcess[str]:
    """With `log`, both streams come in order as stdout, and `log` gets them however the tool ends."""
    deadline = time.monotonic() + timeout
    # Files, not pipes: a daemon that the command starts would hold a pipe open for ever.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stdout if log else stderr,
                start_new_session=True,
            )
        except OSError as error:
            raise LabError(f"{what} cannot be started: {error.strerror}") from None
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                if max(_size(stdout), _size(stderr)) > OUTPUT_LIMIT:
                    raise LabError(f"{what} printed more than {size_text(OUTPUT_LIMIT)}; make it quieter")
                if process.returncode is not None:
                    return subprocess.CompletedProcess(argv, process.returncode, _text(stdout), _text(stderr))
                raise_if_cancelled()
                if time.monotonic() > deadline:
                    raise HostTimeout(f"{what} did not finish in {timeout:g} s")
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            if log:
                log(_text(stdout))


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), OUTPUT_LIMIT, 0).decode(errors="replace")


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    return lines[-1][:300] if lines else f"exit status {done.returncode}"
