"""A series: the runs of one benchmark that may be compared, and what they add up to."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.results import CaseResult, LatencyVerdict, Status
from farm.stats.baseline import is_latency
from farm.stats.confirm import level, proof_of
from farm.stats.tracker import Point, Proof, Tracker

RECENT_RUNS = 30

# A run that fails only these checks was still a sound measurement of the right thing.
_SPEED_CHECKS = {"max_ms", "regression"}
_SAME_LEVEL = math.log(1.02)


def short_key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def family_of(case: CaseResult) -> str:
    """What the runs of a series share. Boards that report one unit id have a series each in one family."""
    if case.backend is None:
        return short_key(case.id)
    conditions = case.conditions
    place = ("unit", conditions.unit_id) if conditions.unit_id else ("board", case.board)
    return short_key(case.benchmark, case.target, case.backend, conditions.settings_key, place)


def series_of(case: CaseResult) -> str:
    """The series that a case was judged in, or else the one that its board would start."""
    return (case.trend and case.trend.series) or short_key(family_of(case), case.board)


def valid_ms(case: CaseResult) -> float | None:
    """The latency, unless it is of a wrong answer, a fallback or spoiled conditions."""
    ms = case.typical_ms
    if not is_latency(ms):
        return None
    if case.status == "failed":
        missed = {check.name for check in case.checks if check.passed is False}
        return ms if missed and missed <= _SPEED_CHECKS else None
    return ms if case.status == "passed" else None


def answers_of(case: CaseResult) -> str:
    """Differs when a top-1 or the placement does, so that a quiet night need not read the last record."""
    best = [(topk[0].index, topk[0].label) for topk in (case.topk, *(i.topk for i in case.inputs)) if topk]
    return short_key(case.placement, best)


class Entry(NamedTuple):
    """What the index keeps of one case in one run."""

    case: str
    board: str
    family: str
    unit: str | None
    status: Status
    offset: int
    ms: float | None
    level: float | None
    tick_ms: float | None
    proof: Proof | None
    verdict: LatencyVerdict | None
    good: bool
    files: str | None
    answers: str

    @classmethod
    def of(cls, case: CaseResult, offset: int) -> "Entry":
        trend, ms, tick = case.trend, valid_ms(case), case.conditions.resolution_ms
        reruns = [rerun for rerun in trend.reruns_ms if is_latency(rerun)] if trend else []
        return cls(
            case=case.id,
            board=case.board,
            family=family_of(case),
            unit=case.conditions.unit_id,
            status=case.status,
            offset=offset,
            ms=ms,
            level=level(ms, reruns) if ms else None,
            tick_ms=tick if is_latency(tick) else None,
            proof=proof_of(trend.jump, trend.ab, trend.verdict == "suspect") if trend else None,
            verdict=trend.verdict if trend else None,
            good=is_good(case),
            files=trend.files if trend else None,
            answers=answers_of(case),
        )


def is_good(case: CaseResult) -> bool:
    return case.status == "passed" and not (case.trend and case.trend.verdict in ("suspect", "regressed"))


class RecordPosition(NamedTuple):
    """Where a case's line is."""

    run: str
    offset: int


@dataclass
class Series:
    case: str = ""
    board: str = ""
    family: str = ""
    unit: str | None = None
    status: Status = "skipped"
    tracker: Tracker = field(default_factory=Tracker)
    recent: list[Point] = field(default_factory=list)
    last_good: RecordPosition | None = None
    good_files: str | None = None
    last_passed: RecordPosition | None = None
    answers: str | None = None  # of the last run that passed
    failing_since: str | None = None
    spoiled_since: str | None = None  # the first of the `error` and `invalid` runs since the last result

    def add(self, run: str, entry: Entry) -> None:
        self.case, self.board, self.status = entry.case, entry.board, entry.status
        # A board that could not be reached told no unit id, and that must not cut the series off.
        if entry.ms or entry.status == "passed" or not self.family:
            self.family, self.unit = entry.family, entry.unit
        self._note_status(run, entry)
        if entry.ms is None or entry.level is None:
            return
        point = Point(entry.level, run, entry.files, entry.offset)
        self.recent = [*self.recent[1 - RECENT_RUNS :], point]
        self.tracker.ticks.stated = entry.tick_ms
        self.tracker.add(point, entry.proof)

    def _note_status(self, run: str, entry: Entry) -> None:
        if entry.status in ("error", "invalid"):
            self.spoiled_since = self.spoiled_since or run
        elif entry.status == "failed":
            self.failing_since, self.spoiled_since = self.failing_since or run, None
        elif entry.status == "passed":
            self.failing_since = self.spoiled_since = None
            self.last_passed, self.answers = RecordPosition(run, entry.offset), entry.answers
        if entry.good:
            self.last_good, self.good_files = RecordPosition(run, entry.offset), entry.files

    def accept(self) -> None:
        """Make the newest valid run's level the usual one."""
        if not self.recent:
            return
        newest = self.recent[-1]
        self.tracker.restart(self._at_newest_level())
        baseline = self.tracker.baseline()
        if baseline and baseline.is_suspect(newest.ms):
            self.tracker.restart([newest])
        self.last_good, self.good_files = RecordPosition(newest.run, newest.offset), newest.files
        self.failing_since = None

    def _at_newest_level(self) -> list[Point]:
        """The runs of an alarm that are like its newest. They need not be learnt again."""
        alarm, baseline, newest = self.tracker.alarm, self.tracker.baseline(), self.recent[-1]
        if alarm is None:
            return [newest]
        reach = max(_SAME_LEVEL, 5 * baseline.deviation if baseline else 0)
        alike: list[Point] = []
        for point in reversed(self.recent):
            if point.files != newest.files or abs(math.log(point.ms / newest.ms)) > reach:
                break
            alike.insert(0, point)
            if point.run == alarm.first_bad.run:
                break
        return alike
