"""`farm doctor` on a board's tools: each that its type or inventory names is found, and then started."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import Literal

from farm.config.board import Board
from farm.errors import CommandTimeout, LabError
from farm.host.process import HostTimeout, run_on_host
from farm.lab.station import Station
from farm.runtimes.common.blame import require_started
from farm.runtimes.job import TELEMETRY_OFF, shell_glob
from farm.text import exit_text, printable

_START_SECONDS = 10
_PYTHON_MODULES = {
    "onnxruntime": ("onnxruntime",),
    "litert": ("ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite"),
}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "failed"]
    found: str
    fix: str | None = None


def _say(station: Station, command: str) -> str:
    """What a command prints in the environment that a case gets."""
    done = station.shell.run(command, env=station.board.env)
    return printable(done.stdout.decode(errors="replace")).strip()


def board_tools(station: Station) -> Iterator[Finding]:
    board = station.board
    if hasher := _say(station, "command -v sha256sum || command -v md5sum"):
        yield Finding("checksum tool", "ok", hasher)
    else:
        yield Finding("checksum tool", "failed", "none", "add BusyBox's md5sum or sha256sum to the image")
    for name in dict.fromkeys([board.runtime or "", *board.tools]):
        if name in _PYTHON_MODULES:
            yield _python_runtime(station, name)
        elif name in board.tools:
            yield _board_tool(station, name)


def _find(station: Station, candidates: tuple[str, ...]) -> str:
    """Not every shell's `command -v` gives a file that may not be run, and that is worth telling."""
    words = " ".join(map(shell_glob, candidates))
    unusable = f'for t in {words}; do case $t in /*) [ -f "$t" ] && echo "$t" && exit;; esac; done'
    return _say(station, f'for t in {words}; do command -v "$t" && exit; done; {unusable}')


def _board_tool(station: Station, name: str) -> Finding:
    candidates = station.board.tools[name]
    if not (path := _find(station, candidates)):
        fix = f"push it with a target's files:, or set tools.{name} to its path"
        return Finding(name, "warning", f"not at {', '.join(candidates)}", fix)
    # A tool that knows no --help may leave files where it runs.
    command = f"cd {shlex.quote(station.shell.tempdir)}; {shlex.quote(path)} --help 2>&1"
    try:
        done = station.shell.run(command, env=station.board.env, timeout=_START_SECONDS)
    except CommandTimeout:
        return Finding(name, "ok", path)
    return _started(name, path, done.exit_code, done.stdout.decode(errors="replace"))


def _started(name: str, path: str, status: int, output: str) -> Finding:
    """Any other end is the tool's own answer to `--help`, so it did start."""
    try:
        if status:
            require_started(CompletedProcess(path, status, output, ""), path)
    except LabError as error:
        found, _, fix = str(error).partition("; ")
        return Finding(name, "failed", found, fix)
    if exit_text(status).endswith("SIGILL"):
        return Finding(name, "failed", f"{path} {exit_text(status)}", "use a build for this processor")
    return Finding(name, "ok", path)


def _python_runtime(station: Station, runtime: str) -> Finding:
    board = station.board
    candidates = board.tools.get(
        runtime, (sys.executable,) if board.link == "local" else ("python3", "python")
    )
    fix = f"install numpy and {runtime} there, set tools.{runtime} to another Python, or use another runtime"
    if not (python := _find(station, candidates)):
        return Finding(runtime, "warning", f"no Python at {', '.join(candidates)}", fix)
    imports = (f"{shlex.quote(python)} -c 'import numpy, {module}'" for module in _PYTHON_MODULES[runtime])
    done = station.shell.run(TELEMETRY_OFF + " || ".join(imports), env=board.env, timeout=120)
    if done.exit_code == 0:
        return Finding(runtime, "ok", f"imports in {python}")
    # A library that is installed and broken says more than the others that are simply absent.
    errors = re.findall(r"^\w+Error: .*", printable(done.stderr.decode(errors="replace")), re.MULTILINE)
    cause = min(errors, key=lambda error: "No module named" in error, default=exit_text(done.exit_code))
    return Finding(runtime, "warning", f"does not import in {python}: {cause[:300]}", fix)


def host_tools(board: Board) -> Iterator[Finding]:
    """A board with no shell has its tools, such as a flasher, on this computer."""
    for name, candidates in board.tools.items():
        paths = (board.folder / Path(tool).expanduser() if "/" in tool else tool for tool in candidates)
        if path := next(filter(None, map(shutil.which, paths)), None):
            yield _host_tool(board, name, path)
        else:
            yield Finding(name, "warning", "not on this computer", f"install it, or set tools.{name}")


def _host_tool(board: Board, name: str, path: str) -> Finding:
    argv = [str(Path(path).absolute()), "--help"]
    with TemporaryDirectory() as folder:
        try:
            done = run_on_host(argv, what=path, timeout=_START_SECONDS, cwd=Path(folder), env=board.env)
        except HostTimeout:
            return Finding(name, "ok", path)
        except LabError as error:
            return Finding(name, "failed", str(error), "use a build for this computer")
    return _started(name, path, done.returncode, done.stderr + done.stdout)
