"""Byte streams to a process on a board: all that a link has to supply."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Protocol, cast

from farm.host.process import ready

READ_SIZE = 1 << 18


class Pipe(Protocol):
    """A process's three streams. A lost link is an OSError or an EOFError."""

    def write(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        """What has come on stdout and stderr, waiting up to `timeout`. EOFError once both have ended."""

    def close(self) -> None: ...


class Link(Protocol):
    def open(self, command: str) -> Pipe:
        """Start a short command line on the board."""

    def close(self) -> None:
        """Drop the link. Safe from any thread, and frees every call that is blocked on it."""


class ProcessPipe:
    """A process on this machine."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        # Its own session keeps a terminal's Ctrl-C from it: the harness decides what stops, and how.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            start_new_session=True,
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._outputs = cast(list[IO[bytes]], [self._process.stdout, self._process.stderr])
        self._unfinished = list(self._outputs)
        self._abandoned = threading.Event()
        os.set_blocking(self._input.fileno(), False)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if self._abandoned.is_set():
                raise EOFError
            if written := self._input.write(rest):
                rest = rest[written:]
            else:
                ready([self._input], 0.2, to_write=True)

    def end_input(self) -> None:
        self._input.close()

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        if self._abandoned.is_set() or not self._unfinished:
            raise EOFError
        readable = ready(self._unfinished, timeout)
        stdout, stderr = (self._take(out) if out.fileno() in readable else b"" for out in self._outputs)
        # A child that outlives the process keeps its streams open.
        if not readable and self._process.poll() is not None and not ready(self._unfinished, 0):
            raise EOFError
        return stdout, stderr

    def _take(self, stream: IO[bytes]) -> bytes:
        if not (data := stream.read(READ_SIZE)):
            self._unfinished.remove(stream)
        return data

    @property
    def exit_code(self) -> int | None:
        return self._process.returncode

    def abandon(self) -> None:
        """Free blocked calls. Unlike `close`, this is safe while another thread is in one."""
        self._abandoned.set()

    def kill(self) -> None:
        self.abandon()
        self._process.kill()

    def close(self) -> None:
        self.abandon()
        self.end_input()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        for stream in self._outputs:
            stream.close()
        self._process.wait()


class LocalLink:
    """This machine as the board."""

    def __init__(self) -> None:
        self._pipes: list[ProcessPipe] = []

    def open(self, command: str) -> Pipe:
        self._pipes.append(pipe := ProcessPipe(["/bin/sh", "-c", command]))
        return pipe

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.abandon()
