"""A board as the measuring loop uses it: made ready, watched while it works, and recovered."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from farm.config.suite import Cool
from farm.errors import CaseFailure, LabError, LinkError
from farm.lab.recovery import make_ready, recover
from farm.lab.sampling.monitor import Monitor, Sampled
from farm.lab.station import Station
from farm.results import Conditions, Fact, Snapshot
from farm.runner.plan import Plan

_COOL_POLL_SECONDS = 1
_PUSH_SECONDS = 3600  # a model may cross a serial link before its first launch
_MOST_ROUNDS_EXPECTED = 6
_DMESG_LINES = 200


@dataclass(frozen=True)
class Observation:
    """What was seen of the board around some launches."""

    sampled: Sampled = field(default_factory=Sampled)
    spoiled: str | None = None  # why their timings do not count
    warnings: Sequence[str] = ()


class Rig:
    """Everything in measuring that touches a board, apart from the tool's own commands."""

    def __init__(self, station: Station) -> None:
        self.station = station

    def connect(self) -> Conditions:
        """Returns who the board is. A LinkError calls for `recover`."""
        make_ready(self.station)
        identity, place = self.station.identity, self.station.place
        facts: dict[str, Fact] = {"labgrid place": place.name} if place and place.name else {}
        # Tags can give another unit each night; its place is then the best name that it has.
        unit_id = identity.unit_id or next((f"{key} {name}" for key, name in facts.items()), None)
        return Conditions(
            transport=self.station.board.link, unit_id=unit_id, versions=identity.versions, facts=facts
        )

    def recover(self, cause: str, steps: list[str]) -> None:
        recover(self.station, cause, steps)

    def ready(self) -> Conditions:
        """Connect, after recovering the board if need be."""
        try:
            return self.connect()
        except LinkError as error:
            self.recover(str(error), [])
        return self.connect()

    def evidence(self, *, console: bool = True) -> dict[str, bytes]:
        station = self.station
        found = {"console": station.recorder.text() if console else b""}
        if station.connected and station.board.shell and station.board.link != "local":
            with suppress(LabError, CaseFailure):
                found["dmesg"] = station.shell.run(f"dmesg | tail -n {_DMESG_LINES}", timeout=20).stdout
        return {kind: data for kind, data in found.items() if data}

    def watch(self, plans: Sequence[Plan], work: Callable[[], None]) -> Observation:
        """Cool down, pin the governor, and sample the sensors and the meter while `work` runs."""
        station, board = self.station, self.station.board
        governor = next(filter(None, (plan.case.settings.governor for plan in plans)), None)
        cool = next(filter(None, (plan.cool for plan in plans)), None)
        warnings: list[str] = []
        try:
            spoiled = self._wait_to_cool(cool, warnings) if cool and board.shell else None
            if governor and board.shell:
                warnings += filter(None, [station.pin_governor(governor)])
            with Monitor(station) as monitor:
                monitor.start(_PUSH_SECONDS + sum(map(_longest_seconds, plans)))
                work()
                seen = monitor.finish()
        except CaseFailure as failure:
            raise LinkError(f"{board.name} did not answer a simple command: {failure}") from None
        finally:
            station.tidy()
        # In a stream, throttling is a finding about the board under that load.
        if seen.throttled and (
            board.throttling == "warn" or any(plan.case.settings.stream for plan in plans)
        ):
            warnings.append(f"throttled: {seen.throttled}")
        elif seen.throttled:
            spoiled = f"throttled: {seen.throttled}"
        return Observation(seen, spoiled, [*warnings, *seen.warnings])

    def _wait_to_cool(self, cool: Cool, warnings: list[str]) -> str | None:
        deadline = time.monotonic() + cool.timeout
        while (degrees := (self.station.snapshot() or Snapshot()).temperature_c) is not None:
            if degrees < cool.below:
                return None
            if time.monotonic() > deadline:
                return (
                    f"still at {degrees:g} °C after {cool.timeout:g} s; the suite wants under {cool.below:g}"
                )
            self.station.status(f"cooling: {degrees:g} °C")
            self.station.pause(min(_COOL_POLL_SECONDS, cool.timeout))
        warnings.append("the board has no temperature sensor, so it was not left to cool")
        return None


def _longest_seconds(plan: Plan) -> float:
    settings = plan.case.settings
    one = settings.timeout * max(len(plan.case.samples), 1) + (
        settings.stream.seconds if settings.stream else 0
    )
    return one * max(plan.launches, _MOST_ROUNDS_EXPECTED)
