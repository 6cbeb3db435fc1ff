"""What a toolchain says: which files and command make a model, and what its log means."""

import os
import re
import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, ClassVar, Literal

from farm.backends import NPU
from farm.config.build import Build
from farm.config.case import Case
from farm.errors import Cancelled, CaseFailure
from farm.formats.info import ModelInfo
from farm.formats.inspect import UnknownFormat, inspect_model
from farm.formats.vet import loads_models_for
from farm.host.process import run_contained
from farm.results import Fact, Layer
from farm.toolchains.stage import BadBuild, Stage

CANNOT_START = (125, 126, 127)  # exit statuses of the shell, and of docker and podman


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
    layers: list[Layer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Toolchain(ABC):
    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    # Keys of `build:`. One that no toolchain lists, such as `prefix`, serves them all.
    needs: ClassVar[tuple[str, ...]]
    takes: ClassVar[tuple[str, ...]]
    programs: ClassVar[tuple[str, ...]] = ()  # the names that the compiler goes by
    version_argument: ClassVar[str | None] = None
    package: ClassVar[str | None] = None  # its Python distribution, for one that prints no version
    judges_by_backend: ClassVar[bool] = False  # so that one command's result cannot serve both

    def __init__(self, build: Build, case: Case | None = None) -> None:
        self.build, self.case = build, case
        self.board = case.board if case else None
        self.backend = case.unit if case else NPU

    @abstractmethod
    def recipe(self, tool: str) -> Recipe:
        """Reads the configuration, and writes nothing. Raises BadBuild for what cannot be built."""

    def read(self, log: str) -> Findings:
        return Findings()

    def read_files(self, folder: Path, findings: Findings) -> None:
        """Adds what the compiler left in the staging folder beside the model."""
        return

    def source_info(self) -> ModelInfo | None:
        """None for a source in no known format."""
        assert self.build.source
        try:
            return inspect_model(self.build.source)
        except UnknownFormat:
            return None
        except CaseFailure as failure:
            raise BadBuild("source", str(failure)) from None

    def _require_the_boards_chip(self, target: str) -> None:
        if self.board and self.board.compiled_for and not loads_models_for(target, self.board):
            own = self.board.compiled_for[0]
            raise BadBuild("target", f"{target} is another chip than this board's; build for {own}")

    def _command(self, tool: str, *arguments: str) -> str:
        return shlex.join([tool, *arguments, *self.build.args])


def cpu_operators(layers: Iterable[Layer]) -> list[str]:
    """A line for each operator that the compiler left on the CPU."""
    return [
        f"{layer.op} '{layer.name}'" + (f" ({layer.reason})" if layer.reason else "")
        for layer in layers
        if layer.on == "cpu"
    ]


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


def raise_if_set(cancel: threading.Event | None) -> None:
    if cancel and cancel.is_set():
        raise Cancelled("the build was stopped")


def run_line(
    line: str, build: Build, folder: Path, log: IO[bytes], timeout: float, cancel: threading.Event | None
) -> int:
    """Runs a shell line with the build's variables. Raises HostTimeout at the deadline."""
    return run_contained(
        ["/bin/sh", "-c", line],
        what="the compiler",
        timeout=timeout,
        cwd=folder,
        env={"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", **build.env},
        log=log,
        raise_if_cancelled=lambda: raise_if_set(cancel),
    )
