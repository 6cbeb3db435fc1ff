"""Finds the toolchain for a `build:`, and the mistakes in it that need no compiler to find."""

from collections.abc import Iterator

from farm.config.build import Build
from farm.toolchains.aipubuild import Aipubuild
from farm.toolchains.base import Toolchain
from farm.toolchains.command import Command
from farm.toolchains.paddle import Paddle
from farm.toolchains.pulsar2 import Pulsar2
from farm.toolchains.stage import BadBuild
from farm.toolchains.tpacker import Tpacker

TOOLCHAINS: dict[str, type[Toolchain]] = {
    "pulsar2": Pulsar2,
    "aipubuild": Aipubuild,
    "paddle": Paddle,
    "tpacker": Tpacker,
    "command": Command,
}


def check_build(build: Build, chip: str | None = None) -> Iterator[tuple[str, str]]:
    """Yield (key, message), with keys such as `build.config`. Starts no program."""
    try:
        TOOLCHAINS[build.toolchain](build, chip=chip).recipe(build.toolchain)
    except BadBuild as error:
        yield f"build.{error.key}", str(error)
    except OSError as error:
        yield "build", f"{error.filename} cannot be read: {error.strerror}"
