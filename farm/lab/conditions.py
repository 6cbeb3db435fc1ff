"""Reads a board's temperature, clocks, cooling and load, and tells when they spoil a measurement."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

from farm.config.board import Limits, Sensors
from farm.results import Snapshot
from farm.runtimes.job import shell_glob

# Cooling devices that do not slow the processor down.
_NOT_THROTTLING = re.compile(r"fan|pcie|tcc|lcd|backlight|batt|charg|wifi", re.IGNORECASE)
# Boost clocks sit above what many chips sustain, so a clock counts as held down only well below its rating.
_HELD_DOWN = 0.8
_CLOCK_FILES = {
    "scaling_cur_freq": "cpu_mhz",
    "scaling_max_freq": "cpu_limit_mhz",
    "cpuinfo_max_freq": "cpu_rated_mhz",
}


def snapshot_script(sensors: Sensors) -> str:
    """Shell built-ins only: starting processes would warm the board that is being read."""
    clock_files = " ".join(f'"$d"/{name}' for name in (*_CLOCK_FILES, "scaling_governor"))
    lines = [
        's() { k=$1; shift; for f; do v=; [ -r "$f" ] && read -r v <"$f"; echo "$k|$f|$v"; done; }',
        "s load /proc/loadavg",
        f"s temperature {shell_glob(sensors.temperature)}",
        f"s npu {shell_glob(sensors.npu_clock or '')}",
        f"for d in {shell_glob(sensors.cpufreq)}; do s clock {clock_files}; done",
        f'for d in {shell_glob(sensors.cooling)}; do s cooling "$d"/type "$d"/cur_state; done',
    ]
    return "\n".join(lines)


def read_snapshot(output: str) -> Snapshot:
    snapshot = Snapshot()
    temperatures = []
    cooling_types: dict[str, str] = {}
    for kind, file, value in re.findall(r"^(\w+)\|(.*)\|(.+)$", output, re.MULTILINE):
        owner, name = PurePosixPath(file).parent.name, PurePosixPath(file).name
        with suppress(ValueError):
            if name == "scaling_governor":
                snapshot.governor[owner] = value
            elif kind == "clock":
                getattr(snapshot, _CLOCK_FILES[name])[owner] = int(value) / 1000
            elif kind == "cooling" and name == "type":
                cooling_types[owner] = value
            elif kind == "cooling":
                snapshot.cooling[f"{owner} {cooling_types.get(owner, '')}".strip()] = int(value)
            elif kind == "temperature":
                # Most kernels give millidegrees; some vendor kernels give degrees.
                temperatures.append(float(value) / 1000 if abs(float(value)) >= 1000 else float(value))
            elif kind == "npu":
                snapshot.npu_mhz = int(value) / 1e6
            elif kind == "load":
                snapshot.load = float(value.split()[0])
    snapshot.temperature_c = max((value for value in temperatures if -60 < value < 200), default=None)
    return snapshot


def throttling(before: Snapshot, after: Snapshot, limits: Limits) -> str | None:
    """Why a measurement between these two moments cannot be trusted, if it cannot."""
    for policy, limit in after.cpu_limit_mhz.items():
        if limit < before.cpu_limit_mhz.get(policy, 0):
            return f"the clock limit of {policy} fell from {before.cpu_limit_mhz[policy]:g} to {limit:g} MHz"
    return _held_back(after, limits) or _held_back(before, limits)


def _held_back(state: Snapshot, limits: Limits) -> str | None:
    for device, level in state.cooling.items():
        if level > 0 and not _NOT_THROTTLING.search(device):
            return f"{device} was at cooling state {level}"
    hottest = limits.max_temperature
    if hottest is not None and state.temperature_c is not None and state.temperature_c > hottest:
        return f"the board was at {state.temperature_c:g} °C, over its limit of {hottest:g} °C"
    for policy, limit in state.cpu_limit_mhz.items():
        # Only under the performance governor does an idle moment show the clock that work gets.
        pinned = state.governor.get(policy) == "performance"
        clock = min(limit, state.cpu_mhz.get(policy, limit)) if pinned else limit
        rated = state.cpu_rated_mhz.get(policy, limit)
        if clock < (_HELD_DOWN * rated if limits.min_cpu_mhz is None else limits.min_cpu_mhz):
            return f"{policy} was held at {clock:g} of {rated:g} MHz (if on purpose, set limits.min_cpu_mhz)"
    return None
