"""Brackets a board's launches: cools it, pins its governor, and samples its sensors and its meter."""

import time
from collections.abc import Callable, Sequence

from farm.config.suite import Cool
from farm.errors import CaseFailure, LinkError
from farm.lab.governor import pin_governor
from farm.lab.sampling.energy import MeteredLaunch
from farm.lab.sampling.monitor import Monitor
from farm.lab.station import Station
from farm.results import Snapshot
from farm.runner.measurement import Observation
from farm.runner.trial import Trial

_COOL_POLL_SECONDS = 1
_PUSH_SECONDS = 3600  # a model may cross a serial link before its first launch


def watched(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    """Cool down, pin the governor, and watch the board through `rounds`."""
    governor = next(filter(None, (trial.case.settings.governor for trial in trials)), None)
    cool = next(filter(None, (trial.case.settings.cool for trial in trials)), None)
    warnings: list[str] = []
    spoiled = None
    try:
        if cool and station.board.shell:
            spoiled = _wait_to_cool(station, cool, warnings)
        if governor and station.board.shell:
            station.needs_tidying()
            warnings += filter(None, [pin_governor(station.shell, station.board.sensors, governor)])
        with Monitor(station) as monitor:
            monitor.start(_longest_seconds(trials))
            rounds()
            seen = monitor.finish()
    except CaseFailure as failure:
        raise LinkError(f"{station.board.name} did not answer a simple command: {failure}") from None
    finally:
        station.tidy()
    if seen.throttled and station.board.throttling == "warn":
        warnings.append(f"throttled: {seen.throttled}")
    elif seen.throttled:
        spoiled = f"throttled: {seen.throttled}"
    for trial in trials:
        repeat = trial.case.settings.repeat
        used = seen.consumption(
            [MeteredLaunch(launch.reading, launch.spans, repeat) for launch in trial.launches]
        )
        said = [*warnings, *seen.warnings, *used.warnings]
        trial.observe(
            Observation(seen.before, seen.after, spoiled, said, used.notes, used.metrics, seen.traces)
        )


def _longest_seconds(trials: Sequence[Trial]) -> float:
    cases = [trial.case for trial in trials]
    return _PUSH_SECONDS + sum(c.settings.timeout * c.settings.runs * max(len(c.samples), 1) for c in cases)


def _wait_to_cool(station: Station, cool: Cool, warnings: list[str]) -> str | None:
    deadline = time.monotonic() + cool.timeout
    while (temperature := (station.snapshot() or Snapshot()).temperature_c) is not None:
        if temperature < cool.below:
            return None
        if time.monotonic() > deadline:
            return (
                f"still at {temperature:g} °C after {cool.timeout:g} s; the suite wants under {cool.below:g}"
            )
        station.status(f"cooling: {temperature:g} °C")
        station.pause(min(_COOL_POLL_SECONDS, cool.timeout))
    warnings.append("the board has no temperature sensor, so it was not left to cool")
    return None
