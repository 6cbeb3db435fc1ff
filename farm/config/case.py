"""A case: one benchmark on one board with one backend."""

from dataclasses import dataclass, field
from pathlib import Path

from farm.backends import BACKENDS, Backend, BackendName
from farm.config.board import Board
from farm.config.inputs import Sample
from farm.config.suite import Target


@dataclass(frozen=True)
class Unmeasurable:
    """An expectation that no case of its benchmark could ever measure."""

    name: str
    limit: float | str
    message: str


@dataclass(frozen=True)
class Case:
    id: str
    benchmark: str
    board: Board
    backend: BackendName
    runtime: str
    settings: Target
    samples: tuple[Sample, ...]
    suite: Path
    line: int
    parameters: dict[str, str | int | float] = field(default_factory=dict, hash=False)  # of the swept keys
    sweep: str | None = None  # its id without them
    unmeasurable: tuple[Unmeasurable, ...] = ()
    warnings: tuple[str, ...] = ()
    beside: tuple["Case", ...] = ()

    @property
    def unit(self) -> Backend:
        """The rules of its backend."""
        return BACKENDS[self.backend]

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Each sample's first file."""
        return tuple(sample.path for sample in self.samples if sample.path)
