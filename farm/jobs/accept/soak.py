"""Runs a unit's cases back to back, and checks that nothing changes as it heats up."""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from farm.config.suite import AcceptanceLimits
from farm.errors import LabError, LinkError
from farm.lab.station import Station
from farm.results import Check, SoakPoint
from farm.results.checks import limit_check
from farm.runner.attempts import watched
from farm.runner.checks import latency_checks, open_limit_check
from farm.runner.recording import output_hash
from farm.runner.session import ready
from farm.runner.trial import Trial

POINTS_KEPT = 600
# Latency is judged on the median of this many launches in a row, so that one spike rejects no unit.
WINDOW = 5


@dataclass
class Soak:
    station: Station
    trials: Sequence[Trial]
    seconds: float
    points: list[SoakPoint] = field(default_factory=list)
    elapsed: float = 0
    changed_outputs: int = 0
    throttled: str | None = None
    failure: str | None = None
    lab_fault: str | None = None

    def run(self) -> None:
        start = time.monotonic()
        try:
            ready(self.station)
            while self.trials and self.elapsed < self.seconds and not (self.failure or self.lab_fault):
                for trial in self.trials:
                    self.station.status(f"soak: {self.elapsed:.0f} of {self.seconds:.0f} s")
                    self._launch(trial, start)
        except LabError as error:
            self.lab_fault = str(error)
            if isinstance(error, LinkError):
                self.station.disconnect()
        if not self.station.lease_holds():
            self.lab_fault = "the labgrid lock was lost"

    def _launch(self, first: Trial, start: float) -> None:
        assert first.launcher
        trial = first.again(
            replace(first.case, settings=first.case.settings.model_copy(update={"cool": None}))
        )
        trial.use_model(first.launcher.model, first.launcher)
        watched(self.station, [trial], partial(trial.launch, self.station))
        self.elapsed = time.monotonic() - start
        self.throttled = self.throttled or trial.spoiled
        if trial.stopped:
            status, reason = trial.stopped
            self.failure, self.lab_fault = (reason, None) if status == "failed" else (None, reason)
            return
        (reading,), after = trial.readings, trial.result.conditions.after
        if reading.placement != first.readings[0].placement:
            self.failure = f"placement changed to {reading.placement}"
        self.changed_outputs += list(map(output_hash, trial.outcomes)) != list(
            map(output_hash, first.outcomes)
        )
        self.points.append(
            SoakPoint(
                case=first.case.id,
                elapsed_s=round(self.elapsed, 2),
                latency_ms=reading.summary.typical if reading.summary else None,
                temperature_c=after.temperature_c if after else None,
            )
        )

    def curve(self) -> list[SoakPoint]:
        """An even sample of the points, for the record. The checks see them all."""
        step = len(self.points) // POINTS_KEPT + 1
        by_case = ([point for point in self.points if point.case == trial.case.id] for trial in self.trials)
        return [point for points in by_case for point in points[::step]]

    def checks(self, limits: AcceptanceLimits, max_temperature: float | None) -> Iterator[Check]:
        duration = limit_check("soak duration", round(self.elapsed, 1), "min", self.seconds, "the soak", "s")
        duration.passed = True if self.elapsed >= self.seconds and not self.lab_fault else None
        duration.detail = (
            None if duration.passed else self.lab_fault or self.failure or "it did not run in full"
        )
        yield duration
        if self.failure:
            yield Check(name="soak failures", value=1, limit=0, passed=False, detail=self.failure)
        if not self.points:
            return
        if any(trial.outcomes for trial in self.trials):
            yield limit_check("soak outputs", self.changed_outputs, "max", 0, "the count of changed outputs")
        found = "throttled" if self.throttled else "none seen"
        yield Check(name="soak throttling", value=found, passed=not self.throttled, detail=self.throttled)
        if max_temperature is not None:
            temperatures = [point.temperature_c for point in self.points if point.temperature_c is not None]
            hottest = max(temperatures, default=None)
            yield open_limit_check("soak temperature", hottest, "max", max_temperature, "°C")
        for trial in self.trials:
            yield from self._latency_checks(trial, limits.soak_drift)

    def _latency_checks(self, trial: Trial, drift: float) -> Iterator[Check]:
        times = [p.latency_ms for p in self.points if p.case == trial.case.id and p.latency_ms is not None]
        at_start = trial.result.typical_ms
        if not times or at_start is None:
            return
        windows = (times[at : at + WINDOW] for at in range(max(len(times) - WINDOW, 0) + 1))
        worst = max(map(statistics.median, windows))
        limit = at_start * (1 + drift) + (trial.result.conditions.resolution_ms or 0)
        limit = min([limit, *(check.limit for check in latency_checks(trial.case, worst))])
        yield limit_check(f"soak latency of {trial.case.id}", worst, "max", limit, "latency", "ms")
