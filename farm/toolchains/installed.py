"""Finds a compiler on this computer, and learns its version without compiling."""

import io
import os
import re
import shlex
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from farm.digests import file_digest
from farm.errors import LabError
from farm.host.process import HostTimeout
from farm.text import strip_ansi
from farm.toolchains.base import Toolchain, run_line, with_prefix

_PROBE_SECONDS = 300  # `docker run` may have an image to unpack

_probes: dict[tuple[str, ...], str] = {}
_probe_locks: dict[tuple[str, ...], threading.Lock] = {}


@dataclass(frozen=True)
class Installed:
    tool: str  # as the command line names it
    version: str | None
    identity: str  # changes when the compiler does


def find_installed(toolchain: Toolchain, cache: Path, cancel: threading.Event | None) -> Installed:
    build = toolchain.build
    if not toolchain.programs:
        return Installed("", build.version, build.version or "")
    name = build.tool or toolchain.programs[0]
    wanted = str(build.folder / os.path.expanduser(name)) if "/" in name else name  # noqa: PTH111
    local = shutil.which(wanted, path=build.env.get("PATH"))
    if not local and not build.prefix:
        raise LabError(
            f"{name} is not installed on this computer; put it on PATH, give its path with build.tool, "
            "or run it in the vendor's image with build.prefix"
        )
    tool = str(Path(local).absolute()) if local and ("/" in name or not build.prefix) else name
    digest = file_digest(Path(local)) if local else ""
    told = build.version or (local and _package_version(Path(local), toolchain.package))
    if told:
        return Installed(tool, told, f"{digest} {told}")
    answer = _probe(toolchain, tool, digest, cache, cancel)
    version = re.search(r"(?im)(?:version\W{1,4}|^)(v?\d+\.\d[\w.+-]*)", answer)
    commit = re.search(r"(?i)commit\W{1,4}([\w-]+)", answer)
    stamps = [found[1] for found in (version, commit) if found]
    return Installed(tool, version[1] if version else None, " ".join([digest, *stamps]))


def _package_version(program: Path, package: str | None) -> str | None:
    """From the Python environment that the program is installed in."""
    # An environment's Python is a link that leads out of it; any other link leads into one.
    home = (program if program.name.startswith("python") else program.resolve()).parent.parent
    for record in home.glob("lib/python*/*-packages/*.dist-info") if package else ():
        name, _, version = record.stem.partition("-")
        if package and name.lower() == package.lower():
            return version
    return None


def _probe(toolchain: Toolchain, tool: str, digest: str, cache: Path, cancel: threading.Event | None) -> str:
    """What the tool says of its version; asked once in a process, however many boards need it."""
    build = toolchain.build
    if toolchain.version_argument:
        question = shlex.join([tool, toolchain.version_argument])
    elif toolchain.programs[0] == "python3":
        question = shlex.join([tool, "-m", "pip", "show", str(toolchain.package)])
    elif build.prefix:
        question = f"python3 -m pip show {toolchain.package}"
    else:
        return ""
    line = with_prefix(build.prefix, question, cache, build.folder)
    key = (line, digest, repr(build.env))
    with _probe_locks.setdefault(key, threading.Lock()):
        if key not in _probes:
            log, status = io.BytesIO(), None
            with suppress(HostTimeout):
                status = run_line(line, build, cache, log, min(build.timeout, _PROBE_SECONDS), cancel)
            _probes[key] = strip_ansi(log.getvalue().decode(errors="replace")) if status == 0 else ""
        return _probes[key]
