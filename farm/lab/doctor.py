"""Probes one board, and says how to mend what is wrong. Changes nothing on it."""

import re
import shlex
import shutil
import statistics
from collections.abc import Iterator

from farm.config.board import Board
from farm.errors import CaseFailure, LabError, LinkError
from farm.lab.conditions import throttling
from farm.lab.doctor_tools import Finding, board_tools, host_tools
from farm.lab.health import record_health
from farm.lab.recovery import can_power_cycle, console_verdict
from farm.lab.sampling.monitor import Monitor
from farm.lab.station import LeaseOptions, Station
from farm.runtimes.job import shell_glob
from farm.text import size_text
from farm.transports.files.staging import free_space

_LITTLE_SPACE = 50 * 1024**2
_LEAST_WATTS, _MOST_WATTS = 1e-4, 1000


def examine(board: Board, terms: LeaseOptions) -> list[Finding]:
    findings: list[Finding] = []
    with Station(board, terms) as station:
        stage = "lease"
        try:
            station.acquire()
            stage = "login"
            station.connect()
            findings.append(Finding("link", "ok", f"reached over {station.board.link}"))
            stage = "health"
            findings += _on_the_board(station) if board.shell else host_tools(board)
            if board.meter:
                findings.append(_meter(station))
            station.check_health()
            record_health(station.board, None)
        except LinkError as error:
            name = "health" if stage == "health" else "link"
            found = "; ".join(
                filter(None, [str(error), console_verdict(station) if stage == "login" else None])
            )
            findings.append(Finding(name, "failed", found, "check its power, cable and address"))
            record_health(station.board, found)
        except (LabError, CaseFailure) as error:
            found, _, fix = str(error).partition("; ")
            findings.append(Finding(stage, "failed", found, fix or None))
        if board.link != "local":
            findings.append(_power(station))
    return findings


def has_npu_device(station: Station) -> bool:
    device = shell_glob(station.board.npu_device or "")
    return station.shell.run(f'for f in {device}; do [ -e "$f" ] && exit; done; exit 1').exit_code == 0


def _on_the_board(station: Station) -> Iterator[Finding]:
    board, identity = station.board, station.identity
    kernel = identity.versions.get("kernel", "unknown")
    yield Finding("login", "ok", f"kernel {kernel}, unit id {identity.unit_id or 'not reported'}")
    yield from board_tools(station)
    if board.npu_device:
        if has_npu_device(station):
            yield Finding("npu device", "ok", board.npu_device)
        else:
            yield Finding("npu device", "failed", f"no {board.npu_device}", "load the NPU's kernel module")
    if driver := identity.versions.get("driver"):
        yield Finding("npu driver", "ok", driver)
    elif board.probes.driver:
        yield Finding("npu driver", "warning", "version not found", "mount debugfs, or set probes.driver")
    space = _space(station)
    yield space
    if space.status != "failed":
        yield _runs_programs(station)
    yield from _conditions(station)


def _space(station: Station) -> Finding:
    folder = station.shell.workdir
    quoted = shlex.quote(folder)
    if station.shell.run(f"mkdir -p {quoted} && [ -w {quoted} ]").exit_code:
        return Finding("free space", "failed", f"{folder} is not writable", "set workdir to another folder")
    if (size := free_space(station.shell, folder)) is None:
        return Finding("free space", "warning", "unknown", "add df to the image")
    found = f"{size_text(size)} in {folder}"
    if size < _LITTLE_SPACE:
        return Finding("free space", "warning" if size else "failed", found, "free some, or move workdir")
    return Finding("free space", "ok", found)


def _runs_programs(station: Station) -> Finding:
    if fault := station.shell.workdir_fault():
        found, _, fix = str(fault).partition("; ")
        return Finding("workdir", "failed", found, fix)
    return Finding("workdir", "ok", f"programs start from {station.shell.workdir}")


def _conditions(station: Station) -> Iterator[Finding]:
    state = station.snapshot()
    assert state
    if cause := throttling(state, state, station.board.limits):
        yield Finding("throttling", "warning", cause, "cool the board; reboot it if its clock stays down")
    if state.temperature_c is None:
        yield Finding("temperature", "warning", "no sensor", "set sensors.temperature, if it has one")
    else:
        yield Finding("temperature", "ok", f"{state.temperature_c:.1f} °C")
    governors = ", ".join(sorted(set(state.governor.values())))
    if governors in ("performance", ""):
        yield Finding("governor", "ok", governors or "no cpufreq")
    else:
        yield Finding("governor", "warning", governors, "for steady figures set `governor: performance`")


def _meter(station: Station) -> Finding:
    with Monitor(station) as monitor:
        monitor.start(lifetime=60)
        sampled = monitor.finish()
    if sampled.warnings:
        found, _, fix = sampled.warnings[0].partition("; ")
        return Finding("meter", "warning", found, fix or "mend the board's `meter`")
    level = statistics.median(watts for _, watts in sampled.power)
    if not _LEAST_WATTS <= level <= _MOST_WATTS:
        return Finding("meter", "warning", f"{level:.4g} W", "check meter.unit, and the meter's wiring")
    return Finding("meter", "ok", f"{level:.4g} W")


def _power(station: Station) -> Finding:
    """The switch is not thrown: that would reboot a board that someone may care about."""
    power = station.board.power
    if not can_power_cycle(station):
        return Finding(
            "power", "warning", "no control", "add `power: {cycle: COMMAND}` to recover from hangs"
        )
    for command in filter(None, (power.cycle, power.off, power.on) if power else ()):
        program = next((word for word in command.split() if "=" not in word), "").strip("'\"")
        found = shutil.which(station.board.folder / program if "/" in program else program)
        if not found and re.fullmatch(r"[\w./-]+", program) and program not in ("cd", "exec", "if", "."):
            return Finding("power", "failed", f"{program} is not on this computer", "install it")
    return Finding("power", "ok", "configured (not switched)")
