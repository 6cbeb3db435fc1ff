"""What a Python test gets as `board`."""

import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from farm.errors import LinkError
from farm.lab.station import Station
from farm.transports.files import transfer


class BoardHandle:
    """A leased, connected board. A lost link raises, and makes the test an `error`."""

    def __init__(self, station: Station, log: Callable[[str], None]) -> None:
        self._station = station
        self._log = log
        self.name = station.board.name
        self.type = station.board.type

    def __repr__(self) -> str:
        return f"<board {self.name}>"

    @property
    def workdir(self) -> str:
        """A folder on the board that is there for the farm's use."""
        return self._station.shell.workdir

    def run(
        self,
        command: str,
        *,
        timeout: float = 60,
        check: bool = False,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run one shell command line, as `subprocess.run` would with text output captured."""
        self._log(f"$ {command}")
        with self._link():
            env = {**self._station.board.env, **(env or {})}
            done = self._station.shell.run(command, timeout=timeout, cwd=cwd, env=env)
        stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        self._log(stdout + stderr)
        result = subprocess.CompletedProcess(command, done.exit_code, stdout, stderr)
        if check:
            result.check_returncode()
        return result

    def push(self, source: str | PathLike[str], destination: str) -> None:
        """Copy a file to the path `destination`, or a folder's contents into that folder."""
        with self._link():
            transfer.push(
                self._station.shell, Path(source), str(destination), verify=self._station.options.verify
            )

    def pull(self, source: str, destination: str | PathLike[str]) -> None:
        with self._link():
            transfer.pull(self._station.shell, str(source), Path(destination))

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except LinkError:
            self._station.disconnect()
            raise
