"""How the lab stands after its recent runs: what is failing and since when, and which boards are down."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from farm.report.views.formatting import count, is_finite, short_hash
from farm.report.views.metrics import figure, main_name
from farm.report.views.status import (
    BY_RANK,
    ERROR,
    INVALID,
    PASSED,
    SKIPPED,
    WARNING,
    DisplayStatus,
    Tone,
    case_status,
    is_unchecked,
    natural,
    placement,
)
from farm.report.views.trends import since
from farm.results import CaseResult

_LONGEST_REASON = 240
_LONGEST_ADVICE = 1000


class CaseSummary(NamedTuple):
    """As much of a case's result as the dashboard needs."""

    id: str
    benchmark: str
    board: str
    backend: str | None
    target: str | None
    placement: str  # in words
    rank: int  # of its status
    sound: bool  # its figures are of the right answer, in the right place, under valid conditions
    unchecked: bool
    reason: str | None
    advice: str | None
    regressed: bool  # it failed only against its history, so that `farm baseline` mends it
    blamed: str | None  # the metric that it failed on
    first_bad_run: str | None
    last_good_run: str | None
    model: str | None
    higher: list[str]  # the metrics for which higher is better
    values: list[float]
    units: dict[str, str]  # by metric, in the order of `values`
    setup: dict[str, str]  # versions and files: a change in one is marked on the charts

    @classmethod
    def of(cls, case: CaseResult) -> "CaseSummary":
        known = case.conditions
        metrics = [(m, m.value) for m in case.all_metrics.values() if m.name != "load" and is_finite(m.value)]
        broken = [check for check in case.checks if check.passed is False]
        said = [one.what for one in case.why] + [fact for one in case.why for fact in one.evidence]
        advice = next((one.advice for one in case.why if one.advice), None)
        setup = known.versions | known.runtime_hashes | {"unit": known.unit_id, "precision": known.precision}
        first_bad, last_good = since(case)
        return cls(
            id=case.id,
            benchmark=case.benchmark,
            board=case.board,
            backend=case.backend,
            target=case.target,
            placement=placement(case),
            rank=case_status(case).rank,
            sound=case.has_fair_figures,
            unchecked=is_unchecked(case),
            reason=_whole_clauses(said or case.warnings),
            advice=advice if advice and len(advice) <= _LONGEST_ADVICE else None,
            regressed=bool(broken) and all(check.name == "regression" for check in broken),
            blamed=next((check.metric for check in broken if check.metric), None),
            first_bad_run=first_bad,
            last_good_run=last_good,
            model=known.model_hash and short_hash(known.model_hash),
            higher=[metric.name for metric, _ in metrics if metric.better == "higher"],
            values=[value for _, value in metrics],
            units={metric.name: metric.unit for metric, _ in metrics},
            setup={name: short_hash(value) for name, value in setup.items() if value},
        )

    @property
    def status(self) -> DisplayStatus:
        return BY_RANK[self.rank]

    @property
    def metrics(self) -> dict[str, float]:
        return dict(zip(self.units, self.values, strict=True))

    def value(self, name: str) -> float:
        return self.values[list(self.units).index(name)]

    @property
    def main(self) -> str | None:
        """The metric that stands for it: the one that it failed on, if any."""
        return self.blamed if self.blamed in self.units else main_name(list(self.units))

    @property
    def figure(self) -> str:
        name = self.main
        return figure(name, self.value(name), self.units[name]) if name else ""

    @property
    def search_text(self) -> str:
        marks = {
            "failed": self.status.tone == "bad",
            "regressed": self.regressed,
            "fallback": "fell" in self.placement,
            "unchecked": self.unchecked,
        }
        words = [self.id, self.board, self.backend, self.status.word, self.placement]
        return " ".join(dict.fromkeys(filter(None, words + [word for word, holds in marks.items() if holds])))


def _whole_clauses(texts: Sequence[str]) -> str | None:
    """As many as fit. A later one may hold a command, so only the first is ever cut."""
    first, *rest = "; ".join(texts).split("; ")
    kept = first if len(first) <= 2 * _LONGEST_REASON else f"{first[:_LONGEST_REASON]}…"
    for clause in rest:
        if len(kept) + len(clause) > _LONGEST_REASON:
            return f"{kept}; …"
        kept += f"; {clause}"
    return kept or None


class Night(NamedTuple):
    """One run."""

    name: str
    started: datetime
    briefs: list[CaseSummary]
    is_full: bool  # it ran every case there was


class Result(NamedTuple):
    night: Night
    brief: CaseSummary


class StandingTrouble(NamedTuple):
    """The newest bad result of a case, and when it went bad."""

    brief: CaseSummary
    run: str
    first_bad_run: str
    last_good_run: str | None


class DownBoard(NamedTuple):
    board: str
    cases: int
    problem: StandingTrouble


@dataclass
class CaseHistory:
    results: list[Result]  # oldest first
    void: Collection[str]  # runs that were set aside
    is_retired: bool  # a full run has left it out since

    @property
    def latest(self) -> Result:
        return self.results[-1]

    @property
    def last_measured(self) -> Result | None:
        return next((result for result in reversed(self.results) if result.brief.values), None)

    @cached_property
    def failure(self) -> StandingTrouble | None:
        """Only a pass ends a failure. An error or a skip since then says nothing about the model."""
        return self._streak("bad")

    @cached_property
    def fault(self) -> StandingTrouble | None:
        return self._streak("lab") if self.latest.brief.status in (ERROR, INVALID) else None

    @property
    def status(self) -> DisplayStatus:
        return (self.failure or self.latest).brief.status

    def _streak(self, tone: Tone) -> StandingTrouble | None:
        bad: list[Result] = []
        last_good = None
        for result in reversed(self.results):
            status = result.brief.status
            if status.tone == tone:
                bad.append(result)
            elif status in (PASSED, WARNING):
                last_good = result.night.name
                break
            elif status.tone == "bad":
                break
        if not bad:
            return None
        night, brief = bad[0]
        first_bad = bad[-1].night.name
        # The record sees further back, and knows when a slowdown or a new kind of failure began.
        if brief.first_bad_run and brief.first_bad_run not in self.void:
            first_bad = brief.first_bad_run
            if brief.last_good_run and brief.last_good_run not in self.void:
                last_good = brief.last_good_run
        return StandingTrouble(brief, night.name, first_bad, last_good)


class Lab:
    def __init__(self, nights: Sequence[Night], void: Collection[str] = ()) -> None:
        """`nights` come oldest first."""
        self.nights = nights
        results: defaultdict[str, list[Result]] = defaultdict(list)
        for night in nights:
            for brief in night.briefs:
                results[brief.id].append(Result(night, brief))
        last_full = next((night for night in reversed(nights) if night.is_full), None)
        cases = [
            CaseHistory(own, void, last_full is not None and own[-1].night.started < last_full.started)
            for own in results.values()
        ]
        self.cases = sorted(
            cases, key=lambda case: (case.is_retired, case.status.rank, natural(case.latest.brief.id))
        )
        self.current = [case for case in self.cases if not case.is_retired]
        self.failures = _newest_first([case.failure for case in self.current if case.failure])
        self.dropped = [case.failure for case in self.cases if case.is_retired and case.failure]
        self.down = self._down_boards()
        dead = {down.board for down in self.down}
        self.faults = [
            case.fault for case in self.current if case.fault and case.fault.brief.board not in dead
        ]

    def is_recent(self, time: datetime) -> bool:
        """Whether a run of this time is among those looked at, or would be if it had any result."""
        return bool(self.nights) and time > self.nights[0].started - timedelta(days=1)

    def _down_boards(self) -> list[DownBoard]:
        tried: defaultdict[str, list[CaseHistory]] = defaultdict(list)
        for case in self.current:
            if case.latest.brief.board and case.latest.brief.status != SKIPPED:
                tried[case.latest.brief.board].append(case)
        return [
            DownBoard(board, len(cases), _outage(cases))
            for board, cases in tried.items()
            if all(case.latest.brief.status == ERROR for case in cases)
        ]

    @property
    def findings(self) -> list[tuple[Tone, str]]:
        """The most urgent first."""
        statuses = [case.status for case in self.current]
        warned, passing = statuses.count(WARNING), statuses.count(WARNING) + statuses.count(PASSED)
        unchecked = sum(case.latest.brief.unchecked for case in self.current)
        found: list[tuple[object, Tone, str]] = [
            (self.failures, "bad", f"{len(self.failures)} failing"),
            (self.down, "lab", f"{count(len(self.down), 'board')} down"),
            (self.faults, "lab", f"{len(self.faults)} without a valid result"),
            (self.dropped, "warn", f"{len(self.dropped)} dropped while failing"),
            (warned, "warn", count(warned, "warning")),
            (True, "good" if passing else "lab", f"{passing} of {count(len(statuses), 'case')} passing"),
            (unchecked, "good", count(unchecked, "unchecked answer")),
        ]
        return [(tone, text) for applies, tone, text in found if applies]


def _outage(cases: list[CaseHistory]) -> StandingTrouble:
    """Of a board whose cases all ended in an error. It was last up when any of them ran, well or badly."""
    problem = _newest_first([case.fault for case in cases if case.fault])[0]
    results = sorted((result for case in cases for result in case.results), key=lambda one: one.night.started)
    up = [night for night, brief in results if brief.status not in (ERROR, SKIPPED)]
    if not up:
        return problem
    down = (
        night.name for night, brief in results if brief.status == ERROR and night.started > up[-1].started
    )
    return problem._replace(first_bad_run=next(down, up[-1].name), last_good_run=up[-1].name)


def _newest_first(problems: list[StandingTrouble]) -> list[StandingTrouble]:
    return sorted(problems, key=lambda problem: problem.first_bad_run, reverse=True)
