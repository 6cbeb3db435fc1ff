"""Finds the toolchain for a `build:`, and the mistakes in it that need no compiler to find."""

from collections.abc import Iterator

from farm.config.build import Build
from farm.config.case import Case
from farm.text import did_you_mean
from farm.toolchains.aipubuild import Aipubuild
from farm.toolchains.base import Toolchain
from farm.toolchains.command import CommandToolchain
from farm.toolchains.paddle import Paddle
from farm.toolchains.pulsar2 import Pulsar2
from farm.toolchains.rknn import Rknn
from farm.toolchains.stage import BadBuild
from farm.toolchains.tpacker import Tpacker
from farm.toolchains.vela import Vela

TOOLCHAINS = {kind.name: kind for kind in (Pulsar2, Aipubuild, Paddle, Tpacker, Rknn, Vela, CommandToolchain)}


def toolchain_name(build: Build) -> str:
    """Its own name, where the suite gives an alias."""
    return next(
        (name for name, kind in TOOLCHAINS.items() if build.toolchain in kind.aliases), build.toolchain
    )


def find_toolchain(build: Build, case: Case | None = None) -> Toolchain:
    """Raises BadBuild for an unknown name, or for keys that do not suit the toolchain."""
    if "toolchain" not in build.model_fields_set and not build.command:
        names = ", ".join(name for name in TOOLCHAINS if name != CommandToolchain.name)
        raise BadBuild("", f"give a toolchain ({names}), or a command")
    if not (kind := TOOLCHAINS.get(toolchain_name(build))):
        raise BadBuild(
            "toolchain", f"'{build.toolchain}' is unknown; {did_you_mean(build.toolchain, TOOLCHAINS)}"
        )
    for key in kind.needs:
        if not getattr(build, key):
            raise BadBuild("", f"the {kind.name} toolchain needs `{key}`; add it")
    for key in sorted({key for other in TOOLCHAINS.values() for key in (*other.needs, *other.takes)}):
        if getattr(build, key) and key not in (*kind.needs, *kind.takes):
            raise BadBuild(key, f"the {kind.name} toolchain has no use for `{key}`; remove it")
    return kind(build, case)


def check_build(build: Build, case: Case | None = None) -> Iterator[tuple[str, str]]:
    """Yield (key, message), with keys such as `build.config`. With no case, only the keys are checked."""
    try:
        toolchain = find_toolchain(build, case)
        if case:
            toolchain.recipe(toolchain.name)
    except BadBuild as error:
        yield error.place, str(error)
    except OSError as error:
        yield "build", f"{error.filename} cannot be read: {error.strerror}"
