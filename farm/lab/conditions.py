"""Reads a board's temperature, clocks, cooling and load, and tells when they spoil a measurement."""

import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, TypeVar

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
# Thermal zones that measure something else.
_NOT_A_THERMOMETER = re.compile(
    r"PMIC-Die|lmh.dcvs"  # fixed values, on Jetson and Qualcomm
    r"|[iv]bat|vph|bcl|^socd$|^ocp.|batoilo|vdroop|smpl|battery.cycle"  # a battery's current, voltage or wear
)
_ANDROID = {
    "status": r"^Thermal Status: (\d+)",
    "level": r"^ *level: (\d+)",
    "powered": r"^ *\w+ powered: (true)",
    "wakefulness": r"^ *mWakefulness=(\w+)",
}
# Of the kinds in Android's Temperature class, these are temperatures of the chip.
_ANDROID_CHIP_TEMPERATURE = re.compile(r"mValue=([\d.]+), mType=(?:0|1|9|10|13),")
# Boost clocks sit above what many chips sustain, so a clock counts as held down only well below its rating.
_HELD_DOWN = 0.8
_FALLEN = 0.98
_RATINGS = ("cpuinfo_max_freq", "base_frequency", "scaling_available_frequencies")
_POLICY_FILES = ("scaling_cur_freq", "scaling_max_freq", "scaling_governor", "scaling_driver", *_RATINGS)


def snapshot_script(sensors: Sensors) -> str:
    """Shell text that prints each sensor file. It uses built-ins, since processes warm the board."""
    lines = [
        's() { k=$1; shift; for f; do v=; [ -r "$f" ] && read -r v <"$f"',
        '[ -z "$v" ] || echo "$k|$f|$v"; done; }',
        "s load /proc/loadavg",
        f'for d in {shell_glob(sensors.temperature)}; do s temperature "$d"; s zone "${{d%/*}}"/type; done',
        'c() { n=$1; shift; for d; do s $n "$d"; s $n "${d%/*}"/max_freq "${d%/*}"/governor; done; }',
        f"c npu {shell_glob(sensors.npu_clock or '')}; c ddr {shell_glob(sensors.ddr_clock or '')}",
        f"for d in {shell_glob(sensors.cpufreq)}; do",
        f'for n in {" ".join(_POLICY_FILES)}; do s clock "$d"/$n; done; done',
        f'for d in {shell_glob(sensors.cooling)}; do s cooling "$d"/type "$d"/cur_state; done',
    ]
    if sensors.dumpsys:
        services = "dumpsys thermalservice; dumpsys battery; dumpsys power | grep mWakefulness="
        lines.append(f'{{ {services}; }} | while read -r v; do echo "android|$((i += 1))|$v"; done')
    return "\n".join(lines)


def pin_governor_script(sensors: Sensors, governor: str, workdir: str) -> str:
    """Prints what each policy reads back. The old values wait on the board, so they outlive a killed job."""
    return f"""mkdir -p {shlex.quote(workdir)}
        for d in {shell_glob(sensors.cpufreq)}; do
            f="$d"/scaling_governor
            old=; read -r old <"$f"; [ -n "$old" ] || continue
            if [ -e "$d"/affected_cpus ]; then
                cpus=; read -r cpus <"$d"/affected_cpus; [ -n "$cpus" ] || continue
            fi
            echo "$old $f" >>{shlex.quote(workdir)}/.farm-governors && echo {shlex.quote(governor)} >"$f"
            read -r now <"$f"; echo "$now"
        done"""


def restore_governor_script(workdir: str) -> str:
    saved = f"{shlex.quote(workdir)}/.farm-governors"
    return f'if [ -f {saved} ]; then while read -r old f; do echo "$old" >"$f"; done <{saved}; rm {saved}; fi'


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
        if _is_thermometer(files.get(("zone", f"{PurePosixPath(file).parent}/type"), ""), value)
    }
    android = _android_state("\n".join(of_kind("android").values()))
    temperatures = [*_parsed(thermometers, _celsius).values(), *android.pop("temperatures", ())]
    return Snapshot(
        temperature_c=max((c for c in temperatures if -60 < c < 200), default=None),
        **_devfreq("npu", of_kind("npu")),
        **_devfreq("ddr", of_kind("ddr")),
        **android,
        cpu_mhz=_parsed(named("clock", "scaling_cur_freq"), _highest_mhz),
        cpu_limit_mhz=_parsed(named("clock", "scaling_max_freq"), _highest_mhz),
        cpu_rated_mhz={policy: min(r[policy] for r in ratings if policy in r) for policy in ratings[0]},
        governor=named("clock", "scaling_governor"),
        cpufreq_driver=next(iter(named("clock", "scaling_driver").values()), None),
        cooling={f"{device} {types.get(device, '')}".strip(): state for device, state in states.items()},
        load=max(_parsed(of_kind("load"), lambda text: float(text.partition(" ")[0])).values(), default=None),
    )


def _is_thermometer(zone: str, value: str) -> bool:
    # Qualcomm's `soc` is the battery's state of charge, in percent. A chip's temperature is in millidegrees.
    return len(value) > 3 if zone == "soc" else not _NOT_A_THERMOMETER.search(zone)


def _devfreq(device: str, files: Mapping[str, str]) -> dict[str, Any]:
    """A device's clock, with the limit and the governor that devfreq keeps beside it."""
    mhz = _parsed(files, lambda hz: int(hz) / 1e6)
    limits = {file: mhz.pop(file) for file in list(mhz) if file.endswith("/max_freq")}
    return {
        f"{device}_mhz": max(mhz.values(), default=None),
        f"{device}_limit_mhz": max(limits.values(), default=None),
        f"{device}_governor": next(
            (text for file, text in files.items() if file.endswith("/governor")), None
        ),
    }


def _android_state(dump: str) -> dict[str, Any]:
    found = {
        name: match[1] for name, pattern in _ANDROID.items() if (match := re.search(pattern, dump, re.M))
    }
    # The cached temperatures come first, and are stale.
    current = dump.partition("Current temperatures from HAL:")[2]
    has_battery = "level" in found and "UPDATES STOPPED" not in dump and "present: false" not in dump
    return {
        "temperatures": list(map(float, _ANDROID_CHIP_TEMPERATURE.findall(current))),
        "thermal_status": int(found["status"]) if "status" in found else None,
        "battery_percent": float(found["level"]) if has_battery else None,
        "is_charging": "powered" in found if has_battery else None,
        "is_awake": found["wakefulness"] == "Awake" if "wakefulness" in found else None,
    }


def _parsed(texts: Mapping[str, str], parse: Callable[[str], T]) -> dict[str, T]:
    """Leaves out what is no number, such as the `<unknown>` of a core that is offline."""
    values = {}
    for name, text in texts.items():
        with suppress(ValueError):
            values[name] = parse(text)
    return values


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
    for name, mhz in after.device_clocks.items():
        # A measured clock wavers a little.
        if mhz < _FALLEN * (earlier := before.device_clocks.get(name, 0)):
            return f"the {name} fell from {earlier:g} to {mhz:g} MHz"
    return _held_back(after, limits) or _held_back(before, limits)


def _held_back(state: Snapshot, limits: Limits) -> str | None:
    if state.thermal_status:
        return f"Android's thermal status was {state.thermal_status}"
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
