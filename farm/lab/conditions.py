"""Reads a board's temperature, clocks, cooling and load, and tells when they spoil a measurement."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TypeVar

from farm.config.board import Limits, Sensors
from farm.results import Snapshot
from farm.runtimes.job import shell_glob

T = TypeVar("T")
# What a board's files held, by the kind of sensor and the file's path.
SensorFiles = Mapping[tuple[str, str], str]

# Cooling devices that do not slow the processor down.
_NOT_THROTTLING = re.compile(
    r"fan|tfn\d|pwm|blower|heater"  # move air or heat
    r"|floor|vts|vdd.restriction|\b(cx|mx|ebi).cdev"  # raise a voltage, most of all when the chip is cold
    r"|alert|tcc"  # report or set a threshold
    r"|pcie|lcd|backlight|panel|batt|charg|wifi|wlan|ath1\dk|mt7\d|modem",  # slow another part
    re.IGNORECASE,
)
# A Jetson's power chip always reads 100 °C.
_NOT_A_THERMOMETER = "PMIC-Die"
# Boost clocks sit above what many chips sustain, so a clock counts as held down only well below its rating.
_HELD_DOWN = 0.8
_RATINGS = ("cpuinfo_max_freq", "base_frequency", "scaling_available_frequencies")
_POLICY_FILES = ("scaling_cur_freq", "scaling_max_freq", "scaling_governor", "scaling_driver", *_RATINGS)


def snapshot_script(sensors: Sensors) -> str:
    """Shell text that prints each sensor file. It starts no process, which would warm the board."""
    lines = [
        's() { k=$1; shift; for f; do v=; [ -r "$f" ] && read -r v <"$f"',
        '[ -z "$v" ] || echo "$k|$f|$v"; done; }',
        "s load /proc/loadavg",
        f'for d in {shell_glob(sensors.temperature)}; do s temperature "$d"; s zone "${{d%/*}}"/type; done',
        f"s npu {shell_glob(sensors.npu_clock or '')}",
        f"for d in {shell_glob(sensors.cpufreq)}; do",
        f'for n in {" ".join(_POLICY_FILES)}; do s clock "$d"/$n; done; done',
        f'for d in {shell_glob(sensors.cooling)}; do s cooling "$d"/type "$d"/cur_state; done',
    ]
    return "\n".join(lines)


def sensor_files(output: str) -> SensorFiles:
    found = re.findall(r"^(\w+)\|(.*)\|(.+)$", output, re.MULTILINE)
    return {(kind, file): value.strip() for kind, file, value in found}


def snapshot_of(files: SensorFiles) -> Snapshot:
    def of_kind(kind: str) -> dict[str, str]:
        return {file: value for (its_kind, file), value in files.items() if its_kind == kind}

    def named(kind: str, name: str) -> dict[str, str]:
        """One file of each device, by the device's folder."""
        split = ((file.rsplit("/", 2), value) for file, value in of_kind(kind).items())
        return {parts[-2]: value for parts, value in split if parts[-1] == name}

    ratings = [_parsed(named("clock", name), _highest_mhz) for name in _RATINGS]
    types = named("cooling", "type")
    states = _parsed(named("cooling", "cur_state"), int)
    thermometers = {
        file: value
        for file, value in of_kind("temperature").items()
        if files.get(("zone", f"{PurePosixPath(file).parent}/type")) != _NOT_A_THERMOMETER
    }
    return Snapshot(
        temperature_c=_highest(c for c in _parsed(thermometers, _celsius).values() if -60 < c < 200),
        cpu_mhz=_parsed(named("clock", "scaling_cur_freq"), _highest_mhz),
        cpu_limit_mhz=_parsed(named("clock", "scaling_max_freq"), _highest_mhz),
        cpu_rated_mhz={policy: min(r[policy] for r in ratings if policy in r) for policy in ratings[0]},
        npu_mhz=_highest(_parsed(of_kind("npu"), lambda hz: int(hz) / 1e6).values()),
        governor=named("clock", "scaling_governor"),
        cpufreq_driver=next(iter(named("clock", "scaling_driver").values()), None),
        cooling={f"{device} {types.get(device, '')}".strip(): state for device, state in states.items()},
        load=_highest(_parsed(of_kind("load"), lambda text: float(text.partition(" ")[0])).values()),
    )


def _parsed(texts: Mapping[str, str], parse: Callable[[str], T]) -> dict[str, T]:
    """Leaves out what is no number, such as the `<unknown>` of a core that is offline."""
    values = {}
    for name, text in texts.items():
        with suppress(ValueError):
            values[name] = parse(text)
    return values


def _highest(values: Iterable[float]) -> float | None:
    return max(values, default=None)


def _highest_mhz(khz: str) -> float:
    return max(clock for clock in map(int, khz.split()) if clock > 0) / 1000


def _celsius(text: str) -> float:
    """Most kernels give millidegrees; some vendor kernels give degrees."""
    value = float(text)
    return value / 1000 if abs(value) >= 1000 else value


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
        clock = min(limit, state.working_mhz.get(policy, limit))
        rated = state.cpu_rated_mhz.get(policy, limit)
        if clock < (_HELD_DOWN * rated if limits.min_cpu_mhz is None else limits.min_cpu_mhz):
            return f"{policy} was held at {clock:g} of {rated:g} MHz (if on purpose, set limits.min_cpu_mhz)"
    return None
