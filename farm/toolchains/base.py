"""What a toolchain says: which files and command make a model, and what its log means."""

import shlex
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from farm.config.build import Build
from farm.results import Fact
from farm.toolchains.stage import Stage


@dataclass
class Recipe:
    """A shell command, and the model that it leaves. Both are relative to the staging folder."""

    stage: Stage
    command: str
    output: str


@dataclass
class Findings:
    """What a compiler's log tells."""

    failure: str | None = None
    version: str | None = None
    facts: dict[str, Fact] = field(default_factory=dict)
    output_scale: float | None = None
    placement: Literal["npu", "partial"] | None = None


class Toolchain(ABC):
    programs: ClassVar[tuple[str, ...]] = ()  # the names that the compiler goes by
    version_argument: ClassVar[str | None] = None
    package: ClassVar[str | None] = None  # its Python distribution, for one that prints no version

    def __init__(self, build: Build, backend: str = "npu", chip: str | None = None) -> None:
        self.build, self.backend, self.chip = build, backend, chip

    @abstractmethod
    def recipe(self, tool: str) -> Recipe:
        """Reads the configuration, and writes nothing. Raises BadBuild for what cannot be built."""

    def read(self, log: str) -> Findings:
        return Findings()

    def _command(self, tool: str, *arguments: str) -> str:
        return shlex.join([tool, *arguments, *self.build.args])
