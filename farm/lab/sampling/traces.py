"""Sensors' readings as the short traces that a record keeps."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from farm.lab.conditions import SensorFiles
from farm.results import Snapshot, Trace

MOST_POINTS = 80
# A server has a cpufreq policy for each core.
_MOST_CLOCKS = 4

Point = tuple[float, float]


def trace(name: str, unit: str, points: Sequence[Point], idle: float | None) -> Trace:
    rounded = [(round(at, 2), float(f"{value:.4g}")) for at, value in points]
    return Trace(name=name, unit=unit, points=_thinned(rounded), idle=idle and float(f"{idle:.4g}"))


def _thinned(points: list[Point]) -> list[Point]:
    """Keeps the ends and each stretch's extremes, so that a short dip survives."""
    last = len(points) - 1
    kept = [
        point
        for at, point in enumerate(points)
        if at in (0, last) or not points[at - 1][1] == point[1] == points[at + 1][1]
    ]
    if len(kept) <= MOST_POINTS:
        return kept
    count = MOST_POINTS // 2 - 1
    stretches = (kept[len(kept) * at // count : len(kept) * (at + 1) // count] for at in range(count))
    extremes = {pick(stretch, key=lambda point: point[1]) for stretch in stretches for pick in (min, max)}
    return sorted({kept[0], kept[-1], *extremes})


def sensor_traces(before: Snapshot, moments: Sequence[tuple[float, Snapshot, SensorFiles]]) -> list[Trace]:
    idle = {name: value for name, _, value in _levels(before, {})}
    series: dict[tuple[str, str], list[Point]] = defaultdict(list)
    for at, state, files in moments:
        for name, unit, value in _levels(state, files):
            series[name, unit].append((at, value))
    return [trace(*key, points, idle.get(key[0])) for key, points in series.items() if len(points) > 1]


def _levels(state: Snapshot, files: SensorFiles) -> Iterator[tuple[str, str, float]]:
    if state.temperature_c is not None:
        yield "temperature", "°C", state.temperature_c
    if 1 < len(state.cpu_mhz) <= _MOST_CLOCKS:
        yield from ((f"CPU clock {policy}", "MHz", mhz) for policy, mhz in state.cpu_mhz.items())
    elif state.cpu_mhz:
        yield "CPU clock", "MHz", max(state.cpu_mhz.values())
    if state.npu_mhz:
        yield "NPU clock", "MHz", state.npu_mhz
    if state.ddr_mhz:
        yield "DDR clock", "MHz", state.ddr_mhz
    loads = (npu_load(text) for (kind, _), text in files.items() if kind == "npu_load")
    if known := [load for load in loads if load is not None]:
        yield "NPU load", "%", max(known)


def npu_load(text: str) -> float | None:
    """The busiest core's load in percent, from a driver's file with its lines joined."""
    percents = re.findall(r"(\d+(?:\.\d+)?) ?%", text) or re.findall(r"^(\d+(?:\.\d+)?)(?:@|$)", text)
    if re.search(r"core +: *\d", text):
        percents = percents[-1:]  # Vivante's driver lists the GPU first
    if not percents and re.search("is empty|not updated", text):
        return 0  # AXera's words for idle
    return max(map(float, percents), default=None)
