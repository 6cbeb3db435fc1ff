"""What the cases of one run share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from farm.lab.station import LeaseOptions
from farm.results import Kind

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceHost


@dataclass
class RunContext:
    kind: Kind
    folder: Path
    terms: LeaseOptions
    reproduce: Callable[[Path, str], str]

    def __post_init__(self) -> None:
        self._lock = Lock()
        self._host: ReferenceHost | None = None

    @property
    def host(self) -> "ReferenceHost":
        from farm.runner.reference import ReferenceHost

        with self._lock:
            self._host = self._host or ReferenceHost(self.terms)
            return self._host

    def interrupt(self) -> None:
        if self._host:
            self._host.interrupt()

    def close(self) -> None:
        if self._host:
            self._host.close()
