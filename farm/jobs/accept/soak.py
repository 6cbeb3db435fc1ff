"""Runs a unit's cases back to back, and checks that nothing changes as it heats up."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from farm.config.board import Board
from farm.config.suite import AcceptanceLimits
from farm.jobs.accept.unit_checks import hottest_in, metric_checks, open_limit_check, within_tolerance
from farm.lab.station import Station
from farm.results import CaseResult, Check, Metric, SoakPoint
from farm.results.checks import limit_check
from farm.runner.measure import measure
from farm.runner.measurement import Measurement
from farm.runner.rig import Rig

POINTS_KEPT = 600
# Drift is judged on the median of this many launches in a row, so that one spike rejects no unit.
WINDOW = 5


class Soak:
    def __init__(self, cases: Sequence[Measurement], seconds: float) -> None:
        self.seconds, self._cases = seconds, cases
        self._points: dict[str, list[SoakPoint]] = defaultdict(list)
        self._figures: dict[tuple[str, str], list[float]] = defaultdict(list)  # by case and metric
        self._elapsed, self._changed_outputs = 0.0, 0
        self._throttled: str | None = None
        self._failure: str | None = None
        self._lab_fault: str | None = None

    def run(self, station: Station) -> None:
        start = time.monotonic()
        while self._cases and self._elapsed < self.seconds:
            for first in self._cases:
                station.status(f"soak: {self._elapsed:.0f} of {self.seconds:.0f} s")
                (measured,) = measure(Rig(station), [first.again(soaking=True)])
                self._elapsed = time.monotonic() - start
                self._take(measured, first)
                if self._failure or self._lab_fault:
                    return

    def _take(self, measured: Measurement, first: Measurement) -> None:
        result, name = measured.result, first.case.id
        self._throttled = self._throttled or result.throttled
        if result.status == "failed":
            self._failure = f"{name}: {result.reason}"
        elif result.status != "passed" and not (result.throttled and result.reason == result.spoiled):
            self._lab_fault = result.reason
        if not measured.readings:
            return
        # Only what is lost or changed matters here. Drift is judged at the end, over several launches.
        found = within_tolerance(_of_one_launch(first), result, math.inf)
        lost = [f"a launch gave no {one.metric}, or 0" for one in found.differences if one.verdict == "worse"]
        for said in [*(finding.detail for finding in found.about("placement")), *lost]:
            self._failure = self._failure or f"{name}: {said}"
        self._changed_outputs += bool(found.about("answer") or measured.strays)
        for metric, value in measured.values.items():
            self._figures[name, metric].append(value)
        degrees, at = hottest_in([result]), round(self._elapsed, 2)
        point = SoakPoint(case=name, elapsed_s=at, latency_ms=result.typical_ms, temperature_c=degrees)
        self._points[name].append(point)

    def curve(self) -> list[SoakPoint]:
        """An even sample of the points, for the record. The checks see them all."""
        step = sum(map(len, self._points.values())) // POINTS_KEPT + 1
        return [point for points in self._points.values() for point in points[::step]]

    def checks(self, limits: AcceptanceLimits, board: Board) -> Iterator[Check]:
        whole = limit_check("soak duration", round(self._elapsed, 1), "min", self.seconds, "it", "s")
        is_whole = self._elapsed >= self.seconds and not self._lab_fault
        why = None if is_whole else self._lab_fault or self._failure or "it did not run in full"
        yield whole.model_copy(update={"passed": is_whole or None, "detail": why})
        if self._failure:
            yield Check(name="soak failures", value=1, limit=0, passed=False, detail=self._failure)
        if not self._points:
            return
        if any(first.result.inputs for first in self._cases):
            what = "the number of launches whose outputs differed"
            yield limit_check("soak outputs", self._changed_outputs, "max", 0, what)
        why = self._throttled and f"throttled: {self._throttled}"
        passed = not why or board.throttling == "warn"
        yield Check(
            name="soak throttling", value="throttled" if why else "none seen", passed=passed, detail=why
        )
        limit = board.limits.max_temperature if limits.max_temperature is None else limits.max_temperature
        if limit is not None:
            readings = (point.temperature_c for points in self._points.values() for point in points)
            hottest = max((degrees for degrees in readings if degrees is not None), default=None)
            yield open_limit_check("soak temperature", hottest, "max", limit, "°C")
        for start in map(_of_one_launch, self._cases):
            worst = {name: self._at_its_worst(start.id, metric) for name, metric in start.metrics.items()}
            drift = within_tolerance(start, start.model_copy(update={"metrics": worst}), limits.soak_drift)
            if start.id in self._points:
                yield from metric_checks(drift, limits.soak_drift, "soak ", f" of {start.id}")

    def _at_its_worst(self, case_id: str, metric: Metric) -> Metric:
        values = self._figures[case_id, metric.name]
        medians = [statistics.median(values[at : at + WINDOW]) for at in range(len(values))]
        worst = max if metric.better == "lower" else min
        return metric.model_copy(update={"value": worst(medians[: 1 - WINDOW] or medians[:1], default=None)})


def _of_one_launch(first: Measurement) -> CaseResult:
    """A case's first result, with only the metrics that each launch of the soak gives too."""
    metrics = {name: m for name, m in first.result.all_metrics.items() if name in first.of_a_launch}
    return first.result.model_copy(update={"metrics": metrics, "accuracy": None})
