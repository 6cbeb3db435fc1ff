"""Runs a unit's cases back to back, and checks that nothing changes as it heats up."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from farm.config.suite import AcceptanceLimits
from farm.jobs.accept.unit_checks import open_limit_check
from farm.results import Check, SoakPoint
from farm.results.checks import limit_check
from farm.runner.measure import measure
from farm.runner.measurement import Measurement
from farm.runner.rig import Rig

POINTS_KEPT = 600
# Drift is judged on the median of this many launches in a row, so that one spike rejects no unit.
WINDOW = 5


@dataclass
class Soak:
    rig: Rig
    cases: Sequence[Measurement]
    seconds: float
    points: list[SoakPoint] = field(default_factory=list)
    elapsed: float = 0
    changed_outputs: int = 0
    throttled: str | None = None
    failure: str | None = None
    lab_fault: str | None = None

    def run(self) -> None:
        start = time.monotonic()
        while self.cases and self.elapsed < self.seconds and not (self.failure or self.lab_fault):
            for first in self.cases:
                self.rig.station.status(f"soak: {self.elapsed:.0f} of {self.seconds:.0f} s")
                (measured,) = measure(self.rig, [first.again(soaking=True)])
                self.elapsed = time.monotonic() - start
                self._take(measured, first)
                if self.failure or self.lab_fault:
                    break

    def _take(self, measured: Measurement, first: Measurement) -> None:
        result = measured.result
        status, reason, throttled = result.status, result.reason, result.throttled and result.spoiled
        self.throttled = self.throttled or throttled
        if status == "failed":
            self.failure = f"{first.case.id}: {reason}"
        elif status != "passed" and reason != throttled:
            self.lab_fault = reason
        if not measured.readings:
            return
        if measured.result.placement != first.result.placement:
            self.failure = self.failure or f"placement changed to {measured.result.placement}"
        if first.result.latency_ms and not result.latency_ms:
            self.failure = self.failure or f"{first.case.id}: a launch gave no timing"
        hashes = [[item.output_hash for item in side.result.inputs] for side in (measured, first)]
        self.changed_outputs += hashes[0] != hashes[1] or bool(measured.strays)
        after = measured.result.conditions.after
        self.points.append(
            SoakPoint(
                case=first.case.id,
                elapsed_s=round(self.elapsed, 2),
                latency_ms=measured.result.typical_ms,
                temperature_c=after.temperature_c if after else None,
            )
        )

    def curve(self) -> list[SoakPoint]:
        """An even sample of the points, for the record. The checks see them all."""
        step = len(self.points) // POINTS_KEPT + 1
        by_case = ([point for point in self.points if point.case == first.case.id] for first in self.cases)
        return [point for points in by_case for point in points[::step]]

    def checks(self, limits: AcceptanceLimits, max_temperature: float | None) -> Iterator[Check]:
        whole = self.elapsed >= self.seconds and not self.lab_fault
        yield Check(
            name="soak duration",
            value=round(self.elapsed, 1),
            limit=self.seconds,
            passed=True if whole else None,
            bound="min",
            unit="s",
            detail=None if whole else self.lab_fault or self.failure or "it did not run in full",
        )
        if self.failure:
            yield Check(name="soak failures", value=1, limit=0, passed=False, detail=self.failure)
        if not self.points:
            return
        if any(first.result.inputs for first in self.cases):
            yield limit_check(
                "soak outputs",
                self.changed_outputs,
                "max",
                0,
                "the number of launches whose outputs differed",
            )
        found = "throttled" if self.throttled else "none seen"
        yield Check(name="soak throttling", value=found, passed=not self.throttled, detail=self.throttled)
        if max_temperature is not None:
            temperatures = [point.temperature_c for point in self.points if point.temperature_c is not None]
            hottest = max(temperatures, default=None)
            yield open_limit_check("soak temperature", hottest, "max", max_temperature, "°C")
        for first in self.cases:
            yield from self._latency_checks(first, limits.soak_drift)

    def _latency_checks(self, first: Measurement, drift: float) -> Iterator[Check]:
        times = [p.latency_ms for p in self.points if p.case == first.case.id and p.latency_ms is not None]
        at_start = first.result.typical_ms
        if not times or at_start is None:
            return
        windows = (times[at : at + WINDOW] for at in range(max(len(times) - WINDOW, 0) + 1))
        worst = max(map(statistics.median, windows))
        limit = at_start * (1 + drift) + (first.result.conditions.resolution_ms or 0)
        yield limit_check(f"soak latency of {first.case.id}", worst, "max", limit, "latency", "ms")
