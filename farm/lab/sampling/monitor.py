"""Watches one board from just before a case's launches until just after them."""

import posixpath
import re
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace

from farm.config.meter import Meter
from farm.errors import FarmError, LabError
from farm.lab.conditions import SensorFiles, sensor_files, snapshot_of, snapshot_script, throttling
from farm.lab.sampling import board as sampler
from farm.lab.sampling.energy import Clock, Consumption, MeteredLaunch, Readings, consumption
from farm.lab.sampling.meters import HostMeter, board_watts, unreadable
from farm.lab.sampling.traces import sensor_traces, trace
from farm.lab.station import Station
from farm.results import Snapshot, Trace
from farm.runtimes.job import shell_glob

_IDLE_READINGS = 3
_FIRST_READING_SECONDS = 15
_UPTIME_TICK = 0.01
# In `Station.learnt`: whether the board has anything to sample, once the sampler's script is on it.
_HAS_SENSORS = "has sensors"


@dataclass(frozen=True)
class Sampled:
    """What a board went through. A board with no shell has no snapshots."""

    before: Snapshot | None = None
    after: Snapshot | None = None
    throttled: str | None = None
    traces: list[Trace] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    power: Readings = ()
    clock: Clock | None = None
    on_board: bool = False
    began: float = 0  # the traces' zero, by `time.monotonic`
    throttled_at: float | None = None  # seconds from then to the first sample that showed it

    def consumption(self, launches: Sequence[MeteredLaunch]) -> Consumption:
        return consumption(self.power, launches, self.clock, on_board=self.on_board)


class Monitor(AbstractContextManager["Monitor"]):
    """Samples a board between `start` and `finish`, one command each. Leaving the block stops it."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._meter = station.board.meter
        self._shell = station.shell if station.board.shell else None
        self._host_meter: HostMeter | None = None
        self._meter_fault: str | None = None
        self._host_readings: Readings = ()
        self._pid: int | None = None
        self._first: SensorFiles = {}
        self._battery: set[str] = set()  # what the meter's gauge said of it, before and after
        self._offsets: list[tuple[float, float]] = []  # bounds on the host's time less the board's
        self._began = self._idle_until = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        self._stop_host_meter()
        if self._pid and self._shell:
            with suppress(FarmError):
                stop = sampler.stop_script(self._shell.tempdir, self._pid)
                self._shell.run(f"({stop}) >/dev/null", timeout=20)

    def start(self, lifetime: float) -> None:
        """The board's sampler ends by itself some time after `lifetime` seconds."""
        if self._shell:
            self._start_sampler(self._shell.tempdir, lifetime)
        if self._meter and self._meter.command:
            try:
                self._host_meter = HostMeter(self._meter, self._station.board.folder)
            except LabError as error:
                self._meter_fault = str(error)
        self._read_idle_level()

    def _start_sampler(self, folder: str, lifetime: float) -> None:
        board, learnt = self._station.board, self._station.learnt
        script = [snapshot_script(board.sensors)]
        if learnt.get(_HAS_SENSORS, True) or self._meter:
            script += [sampler.start_script(board, folder, lifetime), sampler.CLOCK_SCRIPT]
        # In a variable, its `&` does not make the shell set up relays for output that it never prints.
        env = {} if _HAS_SENSORS in learnt else {"FARM_SAMPLER": sampler.sampler_script(board)}
        self._first = sensor_files(self._ask(script, env))
        pid = self._first.get(("sampler", "pid"), "")
        self._pid = int(pid) if pid.isdecimal() else None
        if self._pid or not self._meter:
            learnt[_HAS_SENSORS] = bool(self._pid)

    def _ask(self, script: list[str], env: Mapping[str, str], *, then_tidy: bool = False) -> str:
        if self._meter and "/power_supply/" in (gauge := self._meter.file or ""):
            script = [*script, f"s battery {shell_glob(posixpath.dirname(gauge))}/status"]
        sent = time.monotonic()
        said = self._station.ask("\n".join(script), env=env, then_tidy=then_tidy)
        received = time.monotonic()
        self._battery |= set(re.findall(r"^battery\|.*\|(.+)$", said, re.MULTILINE))
        with suppress(KeyError, ValueError):
            uptime = float(sensor_files(said)["uptime", "now"])
            self._offsets.append((sent - uptime - _UPTIME_TICK, received - uptime))
        return said

    def _read_idle_level(self) -> None:
        if meter := self._host_meter:
            deadline = time.monotonic() + _FIRST_READING_SECONDS
            while len(meter.readings) < _IDLE_READINGS and not meter.ended and time.monotonic() < deadline:
                self._station.pause(0.02)
        elif self._meter and self._pid and not self._meter.command:
            self._station.pause((_IDLE_READINGS + 0.5) * sampler.interval(self._station.board))
        self._idle_until = time.monotonic()

    def finish(self) -> Sampled:
        self._stop_host_meter()
        if self._shell is None:
            return self._with_power(Sampled(began=self._began), [])
        script = [snapshot_script(self._station.board.sensors)]
        if self._pid:
            script.insert(0, sampler.stop_script(self._shell.tempdir, self._pid))
        if self._offsets:
            script.insert(0, sampler.CLOCK_SCRIPT)
        said = self._ask(script, {}, then_tidy=True)
        self._pid = None
        ticks = list(sampler.read_ticks(said, sampler.sampled_files(self._first)))
        return self._with_power(self._conditions(snapshot_of(sensor_files(said)), ticks), ticks)

    def _stop_host_meter(self) -> None:
        if meter := self._host_meter:
            self._host_meter = None
            self._meter_fault, self._host_readings = meter.stop(), meter.readings

    def _conditions(self, after: Snapshot, ticks: list[sampler.Tick]) -> Sampled:
        before, limits, clock = snapshot_of(self._first), self._station.board.limits, self._clock()
        shift = (clock.offset if clock else 0) - self._began
        # A sensor that missed a tick is left out of it; what never changes comes from the first snapshot.
        columns = set(sampler.sampled_files(self._first))
        fixed = {key: text for key, text in self._first.items() if key not in columns and key[0] != "android"}
        moments = [(t.uptime + shift, snapshot_of({**fixed, **t.files}), t.files) for t in ticks if t.files]
        causes = ((at, throttling(before, state, limits)) for at, state, _ in moments)
        at, cause = next((found for found in causes if found[1]), (None, None))
        throttled = throttling(before, after, limits) or (cause and f"{cause}, {at:.1f} s into the case")
        traces = sensor_traces(before, moments)
        return Sampled(before, after, throttled, traces, clock=clock, began=self._began, throttled_at=at)

    def _clock(self) -> Clock | None:
        if not self._offsets:
            return None
        low, high = max(low for low, _ in self._offsets), min(high for _, high in self._offsets)
        return Clock((low + high) / 2, abs(high - low) / 2)

    def _with_power(self, sampled: Sampled, ticks: list[sampler.Tick]) -> Sampled:
        if (meter := self._meter) is None:
            return sampled
        readings, fault = self._host_readings, self._meter_fault
        if not meter.command:
            readings, fault = self._file_readings(meter, ticks, sampled.clock)
        if fault:
            return replace(sampled, warnings=[f"the meter failed, so no power was measured: {fault}"])
        if statistics.median(value for _, value in readings) < 0:  # as a gauge reports discharge
            readings = [(at, -value) for at, value in readings]
        idle = [value for at, value in readings if at <= self._idle_until]
        points = [(at - self._began, value) for at, value in readings]
        power = trace("power", "W", points, statistics.median(idle) if idle else None)
        return replace(sampled, traces=[power, *sampled.traces], power=readings, on_board=not meter.command)

    def _file_readings(
        self, meter: Meter, ticks: list[sampler.Tick], clock: Clock | None
    ) -> tuple[Readings, str | None]:
        columns = [
            column for column in sampler.sampled_files(self._first) if column[0] in sampler.METER_KINDS
        ]
        if self._shell is None:
            return (), "a board with no shell has no files; give meter.command"
        for key, kind in (("rails", "power"), ("file", "power"), ("times", "times")):
            files = [file for its_kind, file in columns if its_kind == kind]
            if (glob := getattr(meter, key)) and not files:
                return (), f"{glob} cannot be read on the board"
            if glob and key != "rails" and len(files) > 1:
                return (), f"meter.{key} matches {len(files)} files; name one, such as {files[0]}"
        if self._battery - {"Discharging", "Unknown"}:
            return (), "the battery was not discharging, so its gauge missed the board's draw; unplug it"
        if not (ticks and clock):
            return (), f"the board logged no reading of {columns[0][1]}"
        labels = [(kind, self._first["sampled", f"{kind} {file}"]) for kind, file in columns]
        values = ((tick.uptime + clock.offset, board_watts(meter, labels, tick.meter)) for tick in ticks)
        readings = [(at, value) for at, value in values if value is not None]
        return readings, None if readings else unreadable(meter, " ".join(ticks[-1].meter))
