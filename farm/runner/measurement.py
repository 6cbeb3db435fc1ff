"""All that is known of a case once it has been measured. Nothing edits it; more findings make a new one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from farm.config.case import Case
from farm.results import (
    Attempt,
    Check,
    Conditions,
    InputResult,
    Latency,
    Metric,
    Placement,
    Snapshot,
    Status,
    Trace,
)
from farm.results.checks import Stop, status_of
from farm.runner.checks import worst_placement
from farm.runner.expectations import Checklist, by_key
from farm.runner.figures import pooled_latency
from farm.runtimes import Reading
from farm.tasks.base import Outcome, Scores, Task


@dataclass(frozen=True)
class Observation:
    """What was seen of the board around a trial's launches."""

    before: Snapshot | None = None
    after: Snapshot | None = None
    spoiled: str | None = None  # why its timings do not count
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    metrics: Sequence[Metric] = ()
    traces: Sequence[Trace] = ()


@dataclass(frozen=True)
class Measurement:
    case: Case
    checklist: Checklist
    stop: Stop | None
    conditions: Conditions
    reproduce: str
    started: datetime
    readings: Sequence[Reading] = ()  # none unless every launch ran
    placement: Placement | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    task_name: str = "classify"
    task: Task[Any] | None = None
    outcomes: Sequence[Outcome[Any]] = ()  # of the first wrong launch, or else of the first
    strays: Sequence[Outcome[Any]] = ()  # other launches' answers that differ from those
    inputs: Sequence[InputResult] = ()
    scores: Scores | None = None
    traces: Sequence[Trace] = ()
    profile: str | None = None
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    retries: Sequence[Attempt] = ()
    log: str | None = None
    evidence: Mapping[str, str] = field(default_factory=dict)

    @property
    def verdict(self) -> tuple[Status, str | None]:
        return status_of(self.checklist.checks, self.stop)

    @property
    def latency(self) -> Latency | None:
        return pooled_latency(self.readings)

    @property
    def runs_ms(self) -> list[float]:
        summaries = [summary for reading in self.readings if (summary := reading.summary)]
        return [summary.typical for summary in summaries if summary.typical is not None]

    @property
    def figures(self) -> dict[str, float] | None:
        """The values, unless they are of a wrong answer, a fallback or spoiled conditions."""
        if self.stop or any(check.passed is False and not check.is_cost for check in self.checklist.checks):
            return None
        return self.values

    @property
    def values(self) -> dict[str, float]:
        latency = self.latency
        values = {"latency": latency.typical if latency else None}
        values |= {name: metric.value for name, metric in self.metrics.items()}
        return {name: value for name, value in values.items() if value is not None}

    def plus(
        self, checks: Iterable[Check] = (), warnings: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> Self:
        return replace(
            self,
            checklist=self.checklist.entered(by_key(checks)),
            warnings=[*self.warnings, *warnings],
            notes=[*self.notes, *notes],
        )

    def with_further(self, further: "Measurement", what: str) -> Self:
        """Held to what a further launch showed, too. What that left unjudged changes nothing."""
        findings = {
            key: [_said_of(check, what) for check in checks]
            for key, checks in further.checklist.found.items()
            if all(check.passed is not None for check in checks)
        }
        placement = worst_placement(self.case, [seen for seen in (self.placement, further.placement) if seen])
        return replace(self, checklist=self.checklist.entered(findings), placement=placement)


def _said_of(check: Check, what: str) -> Check:
    return check if check.passed else check.model_copy(update={"detail": f"{what}: {check.detail}"})
