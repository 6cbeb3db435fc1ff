"""How a case stands against its own history.

In memory every metric has a `MetricTrend`. A record keeps latency's in the fields of the case's `Trend`.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

from farm.results.base import Record

TrendVerdict = Literal["learning", "ok", "suspect", "regressed", "improved"]
ABVerdict = Literal["same", "better", "worse", "undecided"]

# The fields of latency's MetricTrend, by their names in a Trend.
_STORED_AS = {name: name for name in ("verdict", "baseline_count", "detectable_change", "jump", "frozen")}
_STORED_AS |= {"baseline": "baseline_ms", "reruns": "reruns_ms"}


class Change(Record):
    what: str
    old: str | None
    new: str | None


@dataclass(slots=True)
class MetricPoint:
    """Not a Record, which is ten times as slow to make: a case has 30 points for each metric."""

    run: str
    value: float


class MetricABTest(Record):
    """Earlier good files against tonight's, alternated on the same board."""

    old: list[float]
    new: list[float]
    outcome: ABVerdict
    change: float | None = None  # new / old - 1


class MetricTrend(Record):
    """How a metric stands against its history, in the metric's own unit."""

    verdict: TrendVerdict | None = None
    baseline: float | None = None
    baseline_count: int = 0
    detectable_change: float | None = None
    recent: list[MetricPoint] = []
    reruns: list[float] = []
    jump: bool = False  # the re-runs confirmed a loss of 25% or more
    ab: MetricABTest | None = None
    frozen: bool = False
    last_good_run: str | None = None
    first_bad_run: str | None = None


@dataclass(slots=True)
class TrendPoint:
    run: str
    ms: float


class ABTest(Record):
    old_ms: list[float]
    new_ms: list[float]
    slower: bool
    verdict: ABVerdict = "undecided"
    change: float | None = None


class Trend(Record):
    """The case's series, since when it has been in trouble and why, and the trend of its latency."""

    verdict: TrendVerdict | None = None  # None when this run gave no valid latency to judge
    series: str | None = None  # the same in all runs that may be compared
    files: str | None = None  # names the model and runtime files, as reports/objects/ keeps them
    baseline_ms: float | None = None
    baseline_count: int = 0
    baseline_runs: list[str] = []  # its first and last run; `farm history` lists them all
    detectable_change: float | None = None
    recent: list[TrendPoint] = []
    bad_runs: list[str] = []  # those among the recent runs that failed, whether or not they have a point
    reruns_ms: list[float] = []
    jump: bool = False
    ab: ABTest | None = None
    frozen: bool = False
    last_good_run: str | None = None
    first_bad_run: str | None = None
    known: bool = False  # it failed in the same way before
    changes: list[Change] = []  # from the last good run to the first bad one
    answers_differ: bool = False  # from the usual ones, which later runs are still held against

    @classmethod
    def holding(cls, latency: MetricTrend, **fields: Any) -> Self:
        if ab := latency.ab:
            slower = ab.outcome == "worse"
            fields["ab"] = ABTest(
                old_ms=ab.old, new_ms=ab.new, slower=slower, verdict=ab.outcome, change=ab.change
            )
        fields |= {stored: getattr(latency, name) for name, stored in _STORED_AS.items()}
        return cls(recent=[TrendPoint(point.run, point.value) for point in latency.recent], **fields)

    @property
    def latency(self) -> MetricTrend:
        fields = {name: getattr(self, stored) for name, stored in _STORED_AS.items()}
        if ab := self.ab:
            fields["ab"] = MetricABTest(old=ab.old_ms, new=ab.new_ms, outcome=ab.verdict, change=ab.change)
        recent = [MetricPoint(point.run, point.ms) for point in self.recent]
        return MetricTrend(
            recent=recent, last_good_run=self.last_good_run, first_bad_run=self.first_bad_run, **fields
        )
