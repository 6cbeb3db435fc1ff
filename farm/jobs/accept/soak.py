"""Runs a unit's cases back to back, and checks that nothing changes as it heats up."""

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from farm.config.suite import AcceptanceLimits
from farm.jobs.accept.unit_checks import metric_checks, open_limit_check, within_tolerance
from farm.results import CaseResult, Check, SoakPoint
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
    figures: dict[tuple[str, str], list[float]] = field(
        default_factory=lambda: defaultdict(list)
    )  # by case and metric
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
        self.throttled = self.throttled or result.throttled
        if result.status == "failed":
            self.failure = f"{first.case.id}: {result.reason}"
        elif result.status != "passed" and not (result.throttled and result.reason == result.spoiled):
            self.lab_fault = result.reason
        if not measured.readings:
            return
        # Only what is lost or changed matters here. Drift is judged at the end, over several launches.
        found = within_tolerance(_of_one_launch(first), result, 0)
        lost = [
            f"a launch gave no {d.metric}, or 0"
            for d in found.differences
            if d.verdict == "worse" and d.detail
        ]
        if said := [*(finding.detail for finding in found.about("placement")), *lost]:
            self.failure = self.failure or f"{first.case.id}: {said[0]}"
        self.changed_outputs += bool(found.about("answer") or measured.strays)
        for name, value in measured.values.items():
            self.figures[first.case.id, name].append(value)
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
        passed = not self.throttled or self.rig.station.board.throttling == "warn"
        yield Check(
            name="soak throttling",
            value=found,
            passed=passed,
            detail=self.throttled and f"throttled: {self.throttled}",
        )
        if max_temperature is not None:
            temperatures = [point.temperature_c for point in self.points if point.temperature_c is not None]
            hottest = max(temperatures, default=None)
            yield open_limit_check("soak temperature", hottest, "max", max_temperature, "°C")
        for first in self.cases:
            drift = within_tolerance(_of_one_launch(first), self._at_its_worst(first), limits.soak_drift)
            yield from metric_checks(drift, limits.soak_drift, "soak ", f" of {first.case.id}")

    def _at_its_worst(self, first: Measurement) -> CaseResult:
        """The case with each metric's worst median of some launches in a row."""
        start, worst = _of_one_launch(first), {}
        for name, metric in start.metrics.items():
            values = self.figures[first.case.id, name]
            windows = (values[at : at + WINDOW] for at in range(max(len(values) - WINDOW, 0) + 1))
            value = (
                (max if metric.better == "lower" else min)(map(statistics.median, windows))
                if values
                else None
            )
            worst[name] = metric.model_copy(update={"value": value})
        return start.model_copy(update={"metrics": worst})


def _of_one_launch(first: Measurement) -> CaseResult:
    """A case's first result, with only the metrics that each launch of the soak gives too."""
    metrics = {name: m for name, m in first.result.all_metrics.items() if name in first.of_a_launch}
    return first.result.model_copy(update={"metrics": metrics, "accuracy": None})
