"""Probes one board, and says how to mend what is wrong. Changes nothing on it."""

import re
import shlex
import shutil
import statistics
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory
from typing import Literal

from farm.config.board import Board
from farm.errors import CaseFailure, CommandTimeout, LabError, LinkError
from farm.host.process import HostTimeout, run_on_host
from farm.host.secrets import masked
from farm.lab.conditions import throttling
from farm.lab.lease import record_health
from farm.lab.recovery import can_power_cycle, console_verdict
from farm.lab.sampling.monitor import Monitor
from farm.lab.station import LeaseOptions, Station
from farm.runtimes.common.failures import require_started
from farm.runtimes.job import TELEMETRY_OFF, shell_glob
from farm.text import exit_text, printable, size_text
from farm.transports.files.staging import free_space

_LITTLE_SPACE = 50 * 1024**2
_LOW_BATTERY_PERCENT = 20
_LEAST_WATTS, _MOST_WATTS = 1e-4, 1000
_START_SECONDS = 10
_PYTHON_MODULES = {
    "onnxruntime": ("onnxruntime",),
    "openvino": ("openvino",),
    "litert": ("ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite"),
}


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "warning", "failed"]
    found: str
    fix: str | None = None


def examine(board: Board, options: LeaseOptions) -> list[Diagnosis]:
    findings: list[Diagnosis] = []
    with Station(board, options) as station:
        stage = "lease"
        try:
            station.acquire()
            stage = "login"
            station.connect()
            findings.append(Diagnosis("link", "ok", f"reached over {station.board.link}"))
            stage = "health"
            findings += _on_the_board(station) if board.shell else host_tools(board)
            if board.meter:
                findings.append(_meter(station))
            station.check_health()
            record_health(station.board, None)
        except LinkError as error:
            name = "health" if stage == "health" else "link"
            verdict = console_verdict(station) if stage == "login" else None
            found = f"{error}; {verdict}" if verdict else str(error)
            findings.append(Diagnosis(name, "failed", found, "check its power, cable and address"))
            record_health(station.board, found)
        except (LabError, CaseFailure) as error:
            findings.append(_failed(stage, error))
        if board.link != "local":
            findings.append(_power(station))
    return [replace(one, found=masked(one.found), fix=one.fix and masked(one.fix)) for one in findings]


def _probe(name: str, found: str, fix: str, *, is_well: object) -> Diagnosis:
    return Diagnosis(name, "ok", found) if is_well else Diagnosis(name, "warning", found, fix)


def _failed(name: str, error: Exception) -> Diagnosis:
    found, _, fix = str(error).partition("; ")
    return Diagnosis(name, "failed", found, fix or None)


def has_npu_device(station: Station) -> bool:
    device = shell_glob(station.board.npu_device or "")
    return station.shell.run(f'for f in {device}; do [ -e "$f" ] && exit; done; exit 1').exit_code == 0


def _on_the_board(station: Station) -> Iterator[Diagnosis]:
    board, identity = station.board, station.identity
    kernel = identity.versions.get("kernel", "unknown")
    yield Diagnosis("login", "ok", f"kernel {kernel}, unit id {identity.unit_id or 'not reported'}")
    yield from board_tools(station)
    if board.npu_device:
        if has_npu_device(station):
            yield Diagnosis("npu device", "ok", board.npu_device)
        else:
            yield Diagnosis("npu device", "failed", f"no {board.npu_device}", "load the NPU's kernel module")
    if (driver := identity.versions.get("driver")) or board.probes.driver:
        fix = "mount debugfs, or set probes.driver"
        yield _probe("npu driver", driver or "version not found", fix, is_well=driver)
    space = _space(station)
    yield space
    if space.status != "failed":
        yield _runs_programs(station)
    yield from _conditions(station)


def _space(station: Station) -> Diagnosis:
    folder = station.shell.workdir
    quoted = shlex.quote(folder)
    if station.shell.run(f"mkdir -p {quoted} && [ -w {quoted} ]").exit_code:
        return Diagnosis("free space", "failed", f"{folder} is not writable", "set workdir to another folder")
    if (size := free_space(station.shell, folder)) is None:
        return Diagnosis("free space", "warning", "unknown", "add df to the image")
    found = f"{size_text(size)} in {folder}"
    if size < _LITTLE_SPACE:
        return Diagnosis("free space", "warning" if size else "failed", found, "free some, or move workdir")
    return Diagnosis("free space", "ok", found)


def _runs_programs(station: Station) -> Diagnosis:
    try:
        station.shell.require_usable_workdir()
    except LinkError:
        raise
    except LabError as fault:
        return _failed("workdir", fault)
    return Diagnosis("workdir", "ok", f"programs start from {station.shell.workdir}")


def _conditions(station: Station) -> Iterator[Diagnosis]:
    state = station.snapshot()
    assert state
    if cause := throttling(state, state, station.board.limits):
        yield Diagnosis("throttling", "warning", cause, "cool the board; reboot it if its clock stays down")
    degrees = "no sensor" if state.temperature_c is None else f"{state.temperature_c:.1f} °C"
    yield _probe("temperature", degrees, "set sensors.temperature, if it has one", is_well="°" in degrees)
    if (charge := state.battery_percent) is not None:
        found, fix = f"{charge:g}%" + ", plugged in" * bool(state.is_charging), "charge it, or it may be slow"
        yield _probe("battery", found, fix, is_well=charge >= _LOW_BATTERY_PERCENT)
    if state.is_awake is False:
        fix = "wake it, and run `settings put global stay_on_while_plugged_in 7` on it"
        yield Diagnosis("screen", "warning", "asleep", fix)
    if state.ddr_mhz:
        governor = f", under {state.ddr_governor}" if state.ddr_governor else ""
        yield Diagnosis("ddr clock", "ok", f"{state.ddr_mhz:g} MHz{governor}")
    found = ", ".join(sorted(set(state.governor.values()))) or "no cpufreq"
    fix = "for steady figures set `governor: performance`"
    yield _probe("governor", found, fix, is_well=found in ("performance", "no cpufreq"))


def _meter(station: Station) -> Diagnosis:
    with Monitor(station) as monitor:
        monitor.start(lifetime=60)
        sampled = monitor.finish()
    if sampled.warnings:
        found, _, fix = sampled.warnings[0].partition("; ")
        return Diagnosis("meter", "warning", found, fix or "mend the board's `meter`")
    level = statistics.median(watts for _, watts in sampled.power)
    fix = "check meter.unit and meter.scale, and the meter's wiring"
    return _probe("meter", f"{level:.4g} W", fix, is_well=_LEAST_WATTS <= level <= _MOST_WATTS)


def _power(station: Station) -> Diagnosis:
    """Check that the power commands exist, without running them."""
    power = station.board.power
    if not can_power_cycle(station):
        return Diagnosis(
            "power", "warning", "no control", "add `power: {cycle: COMMAND}` to recover from hangs"
        )
    for command in filter(None, (power.cycle, power.off, power.on) if power else ()):
        program = next((word for word in command.split() if "=" not in word), "").strip("'\"")
        found = shutil.which(station.board.folder / program if "/" in program else program)
        if not found and re.fullmatch(r"[\w./-]+", program) and program not in ("cd", "exec", "if", "."):
            return Diagnosis("power", "failed", f"{program} is not on this computer", "install it")
    return Diagnosis("power", "ok", "configured (not switched)")


def _output_of(station: Station, command: str) -> str:
    """What a command prints in the environment that a case gets."""
    done = station.shell.run(command, env=station.board.env)
    return printable(done.text).strip()


def board_tools(station: Station) -> Iterator[Diagnosis]:
    board = station.board
    if hasher := _output_of(station, "command -v sha256sum || command -v md5sum"):
        yield Diagnosis("checksum tool", "ok", hasher)
    else:
        yield Diagnosis("checksum tool", "failed", "none", "add BusyBox's md5sum or sha256sum to the image")
    for name in dict.fromkeys([board.runtime or "", *board.tools]):
        if name in _PYTHON_MODULES:
            yield _python_runtime(station, name)
        elif name in board.tools:
            yield _board_tool(station, name)


def _find(station: Station, candidates: tuple[str, ...]) -> str:
    """The first candidate that exists, even if it is not executable, so that the user can be told."""
    words = " ".join(map(shell_glob, candidates))
    unusable = f'for t in {words}; do case $t in /*) [ -f "$t" ] && echo "$t" && exit;; esac; done'
    return _output_of(station, f'for t in {words}; do command -v "$t" && exit; done; {unusable}')


def _board_tool(station: Station, name: str) -> Diagnosis:
    candidates = station.board.tools[name]
    if not (path := _find(station, candidates)):
        fix = f"push it with a target's files:, or set tools.{name} to its path"
        return Diagnosis(name, "warning", f"not at {', '.join(candidates)}", fix)
    # A tool that knows no --help may leave files where it runs.
    command = f"cd {shlex.quote(station.shell.tempdir)}; {shlex.quote(path)} --help 2>&1"
    try:
        done = station.shell.run(command, env=station.board.env, timeout=_START_SECONDS)
    except CommandTimeout:
        return Diagnosis(name, "ok", path)
    return _started(name, path, done.exit_code, done.text)


def _started(name: str, path: str, status: int, output: str) -> Diagnosis:
    """Fail only if the tool could not be loaded. Many tools answer `--help` with an error status."""
    try:
        if status:
            require_started(CompletedProcess(path, status, output, ""), path)
    except LabError as error:
        return _failed(name, error)
    if exit_text(status).endswith("SIGILL"):
        return Diagnosis(name, "failed", f"{path} {exit_text(status)}", "use a build for this processor")
    return Diagnosis(name, "ok", path)


def _python_runtime(station: Station, runtime: str) -> Diagnosis:
    board = station.board
    candidates = board.tools.get(
        runtime, (sys.executable,) if board.link == "local" else ("python3", "python")
    )
    fix = f"install numpy and {runtime} there, set tools.{runtime} to another Python, or use another runtime"
    if not (python := _find(station, candidates)):
        return Diagnosis(runtime, "warning", f"no Python at {', '.join(candidates)}", fix)
    quiet = 'import sys; sys.modules["openvino_telemetry"] = None'  # or importing OpenVINO sends an event
    imports = (
        f"{shlex.quote(python)} -c '{quiet}; import numpy, {module}'" for module in _PYTHON_MODULES[runtime]
    )
    done = station.shell.run(TELEMETRY_OFF + " || ".join(imports), env=board.env, timeout=120)
    if done.exit_code == 0:
        return Diagnosis(runtime, "ok", f"imports in {python}")
    # A library that is installed and broken says more than the others that are simply absent.
    errors = re.findall(r"^\w+Error: .*", printable(done.stderr.decode(errors="replace")), re.MULTILINE)
    cause = min(errors, key=lambda error: "No module named" in error, default=exit_text(done.exit_code))
    return Diagnosis(runtime, "warning", f"does not import in {python}: {cause[:300]}", fix)


def host_tools(board: Board) -> Iterator[Diagnosis]:
    """A board with no shell has its tools, such as a flasher, on this computer."""
    for name, candidates in board.tools.items():
        paths = (board.folder / Path(tool).expanduser() if "/" in tool else tool for tool in candidates)
        if path := next(filter(None, map(shutil.which, paths)), None):
            yield _host_tool(board, name, path)
        else:
            yield Diagnosis(name, "warning", "not on this computer", f"install it, or set tools.{name}")


def _host_tool(board: Board, name: str, path: str) -> Diagnosis:
    argv = [str(Path(path).absolute()), "--help"]
    with TemporaryDirectory() as folder:
        try:
            done = run_on_host(argv, what=path, timeout=_START_SECONDS, cwd=Path(folder), env=board.env)
        except HostTimeout:
            return Diagnosis(name, "ok", path)
        except LabError as error:
            return Diagnosis(name, "failed", str(error), "use a build for this computer")
    return _started(name, path, done.returncode, done.stderr + done.stdout)
