"""Brackets a board's launches: cools it, pins its governor, and reads its conditions."""

import time
from collections.abc import Callable, Sequence

from farm.config.suite import Cool
from farm.errors import CaseFailure, LinkError
from farm.lab.conditions import throttling
from farm.lab.governor import pin_governor
from farm.lab.station import Station
from farm.results import Snapshot
from farm.runner.trial import Observation, Trial

_COOL_POLL_SECONDS = 1


def watched(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    """Cool down, pin the governor, and read the conditions on both sides of `rounds`."""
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
        before = station.snapshot()
        rounds()
        after = station.snapshot(then_tidy=True)
    except CaseFailure as failure:
        raise LinkError(f"{station.board.name} did not answer a simple command: {failure}") from None
    finally:
        station.tidy()
    if before and after and (cause := throttling(before, after, station.board.limits)):
        if station.board.throttling == "warn":
            warnings.append(f"throttled: {cause}")
        else:
            spoiled = f"throttled: {cause}"
    for trial in trials:
        trial.observe(Observation(before, after, spoiled, warnings))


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
