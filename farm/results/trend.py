"""How a case stands against its own history."""

from dataclasses import dataclass
from typing import Literal

from farm.results.base import Record

LatencyVerdict = Literal["learning", "ok", "suspect", "regressed", "improved"]
ABVerdict = Literal["same", "better", "worse", "undecided"]


class Change(Record):
    what: str
    old: str | None
    new: str | None


@dataclass(slots=True)
class TrendPoint:
    """Not a Record, which is ten times as slow to make: a case has 30 points for each metric."""

    run: str
    ms: float


class ABTest(Record):
    """The last good files against tonight's, alternated on the same board."""

    old_ms: list[float]
    new_ms: list[float]
    slower: bool
    verdict: ABVerdict | None = None  # None in runs of the first release
    change: float | None = None  # new / old - 1

    @property
    def outcome(self) -> ABVerdict:
        return self.verdict or ("worse" if self.slower else "same")


class Trend(Record):
    """How a case stands against its own history."""

    verdict: LatencyVerdict | None = None  # None when this run gave no valid latency to judge
    series: str | None = None  # the same in all runs that may be compared
    files: str | None = None  # names the model and runtime files, as reports/objects/ keeps them
    baseline_ms: float | None = None
    baseline_count: int = 0
    baseline_runs: list[str] = []  # its first and last run; `farm history` lists them all
    detectable_change: float | None = None
    recent: list[TrendPoint] = []
    bad_runs: list[str] = []  # those among the recent runs that failed, whether or not they have a point
    reruns_ms: list[float] = []
    jump: bool = False  # the re-runs confirmed a slowdown of 25% or more
    ab: ABTest | None = None
    frozen: bool = False
    last_good_run: str | None = None
    first_bad_run: str | None = None
    known: bool = False  # it failed in the run before as well
    changes: list[Change] = []  # from the last good run to the first bad one
    answers_differ: bool = False  # from the usual ones, which later runs are still held against


@dataclass(slots=True)
class MetricPoint:
    run: str
    value: float


class MetricABTest(Record):
    old: list[float]
    new: list[float]
    outcome: ABVerdict


class MetricTrend(Record):
    """How a metric other than latency stands against its history, in the metric's own unit."""

    verdict: LatencyVerdict | None = None
    baseline: float | None = None
    baseline_count: int = 0
    detectable_change: float | None = None
    recent: list[MetricPoint] = []
    reruns: list[float] = []
    jump: bool = False
    ab: MetricABTest | None = None
    frozen: bool = False
    last_good_run: str | None = None
    first_bad_run: str | None = None
