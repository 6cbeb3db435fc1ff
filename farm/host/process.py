"""Runs a program on the host: in a process group of its own, under a deadline, with bounded output."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from farm.errors import LabError
from farm.host.secrets import masked, masked_bytes, protect_variables
from farm.text import size_text

OUTPUT_LIMIT = 4 * 1024**2
LOG_LIMIT = 8 * 1024**2
# Set for every program, unless the user has set them. OpenVINO has no switch of its own, and heeds CI.
NO_TELEMETRY = {
    "ORT_DISABLE_TELEMETRY": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "CI": "true",
}
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 3  # for `docker run` to pass the signal on to its container

Process = subprocess.Popen[bytes]


class HostTimeout(LabError):
    """The program passed its deadline and was killed."""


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
    """Run a lab tool, which may leave a daemon. With `log`, both streams go to it and to stdout, in order."""
    # Files, not pipes: a daemon that the command starts would hold a pipe open for ever.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = _start(argv, what, cwd, env, stdout, stdout if log else stderr)
        try:
            for _ in _polling(process, what, timeout, raise_if_cancelled):
                _pause(process)
                if max(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) > OUTPUT_LIMIT:
                    raise LabError(f"{what} printed more than {size_text(OUTPUT_LIMIT)}; make it quieter")
            return subprocess.CompletedProcess(argv, process.returncode, _text(stdout), _text(stderr))
        finally:
            if process.poll() is None:
                _signal_group(process, signal.SIGKILL)
                process.wait()
            if log:
                log(_text(stdout))


def run_contained(
    argv: Sequence[str],
    *,
    what: str,
    timeout: float,
    cwd: Path,
    env: Mapping[str, str],
    log: IO[bytes],
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> int:
    """Run a compiler, and end all that it started. The start and the end of its output go to `log`."""
    with _start(argv, what, cwd, env, subprocess.PIPE, subprocess.STDOUT) as process:
        assert process.stdout
        output = _BoundedLog(process.stdout.fileno(), log)
        try:
            for _ in _polling(process, what, timeout, raise_if_cancelled):
                if not output.copy_some():
                    _pause(process)
            return process.returncode
        finally:
            _signal_group(process, signal.SIGTERM)
            try:
                deadline = time.monotonic() + _GRACE_SECONDS
                while time.monotonic() < deadline and output.copy_some():
                    pass
            finally:
                _signal_group(process, signal.SIGKILL)
            output.finish()


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = masked(done.stderr.strip() or done.stdout.strip()).splitlines()
    return lines[-1][:300] if lines else f"exit status {done.returncode}"


def _start(
    argv: Sequence[str],
    what: str,
    cwd: Path | None,
    env: Mapping[str, str] | None,
    stdout: IO[bytes] | int,
    stderr: IO[bytes] | int,
) -> Process:
    protect_variables(env or {})
    try:
        return subprocess.Popen(
            argv,
            cwd=cwd,
            env={**NO_TELEMETRY, **os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    except OSError as error:
        raise LabError(f"{what} cannot be started: {error.strerror}") from None


def _polling(process: Process, what: str, timeout: float, check_cancel: Callable[[], None]) -> Iterator[None]:
    """Yields while the program runs, and once more after it has ended."""
    deadline = time.monotonic() + timeout
    while process.poll() is None:
        check_cancel()
        if time.monotonic() > deadline:
            raise HostTimeout(f"{what} did not finish in {timeout:g} s")
        yield
    yield


def _pause(process: Process) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_POLL_SECONDS)


def _signal_group(process: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), OUTPUT_LIMIT, 0).decode(errors="replace")


class _BoundedLog:
    """Copies a pipe to a file, keeping the start and the end, where versions and errors are."""

    def __init__(self, pipe: int, file: IO[bytes]) -> None:
        self._pipe, self._file = pipe, file
        self._room = LOG_LIMIT // 2
        self._tail = bytearray()
        self._dropped = 0
        self._line = b""

    def copy_some(self) -> bool:
        """False once every writer has closed the pipe."""
        if not ready([self._pipe], _POLL_SECONDS):
            return True
        data = os.read(self._pipe, 1 << 16)
        # Whole lines only, or a secret could be split between two reads.
        lines, end, self._line = (self._line + data).rpartition(b"\n")
        if not data or len(self._line) > 1 << 16:
            end, self._line = end + self._line, b""
        self._keep(masked_bytes(lines + end))
        return bool(data)

    def _keep(self, data: bytes) -> None:
        head = data[: self._room]
        self._file.write(head)
        self._file.flush()
        self._room -= len(head)
        self._tail += data[len(head) :]
        excess = max(len(self._tail) - LOG_LIMIT // 2, 0)
        del self._tail[:excess]
        self._dropped += excess

    def finish(self) -> None:
        self._keep(masked_bytes(self._line))
        if self._dropped:
            self._file.write(f"\n[{self._dropped} bytes left out]\n".encode())
        self._file.write(self._tail)


def ready(streams: Iterable[Any], timeout: float, *, to_write: bool = False) -> set[int]:
    """The descriptors that are ready, or EOFError if one is closed. `select` fails past 1024 open files."""
    poller = select.poll()
    for stream in streams:
        if (descriptor := stream if isinstance(stream, int) else stream.fileno()) < 0:
            raise EOFError
        poller.register(descriptor, select.POLLOUT if to_write else select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(max(timeout, 0) * 1000)}
