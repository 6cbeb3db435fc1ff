"""Reads a case's earlier records, to say since when it has been in trouble and what differs."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from farm.history.changes import answer_changes, changes_between, placement_drop
from farm.history.entry import answers_of
from farm.history.index import Stored
from farm.history.profiles import read_layers
from farm.history.record import RECORD_NAME, read_case_at, read_start
from farm.history.series import RecordPosition, Series
from farm.history.trends import Finding
from farm.results import CaseResult, Change, Layer, Run


class Cause(NamedTuple):
    """These fields of a Trend."""

    changes: list[Change]
    last_good_run: str | None = None
    first_bad_run: str | None = None
    known: bool = False


class ChangedAnswers(NamedTuple):
    warnings: list[str]
    lasts: bool = False  # later runs are still held against the old answers


class Past:
    def __init__(self, reports: Path, run: Run) -> None:
        self.reports, self._run = reports, run
        self._start_of = cache(self._read_start)

    def cause(
        self,
        series: Series,
        result: CaseResult,
        findings: Mapping[str, Finding],
        previous: Stored | None,
        found: Stored | None,
    ) -> Cause:
        """`previous` is the series that the case last ran in, and `found` the one that it continues."""
        cause = self._trouble(series, result, findings)
        if previous is None or previous is found:
            return cause
        changes = cause.changes or self._changes(previous.unpack().last_passed, None, result)
        unit = result.conditions.unit_id
        if previous.unit and unit not in (None, previous.unit) and all(c.what != "unit" for c in changes):
            changes.append(Change(what="unit", old=previous.unit, new=unit))
        return cause._replace(changes=changes)

    def _trouble(self, series: Series, result: CaseResult, findings: Mapping[str, Finding]) -> Cause:
        tonight = self._run.run
        alarms = [alarm for finding in findings.values() if (alarm := finding.regression)]
        last_good, first_bad, known = series.last_good, None, False
        if alarms:
            alarm = min(alarms, key=lambda alarm: alarm.raised_in == tonight)
            last_good = RecordPosition(alarm.last_good.run, alarm.last_good.offset)
            first_bad = RecordPosition(alarm.first_bad.run, alarm.first_bad.offset)
            known = alarm.raised_in != tonight or series.failing_since is not None
        elif result.status in ("failed", "error", "invalid"):
            since = series.failing_since if result.status == "failed" else series.spoiled_since
            last_good, first_bad, known = series.last_passed, since or RecordPosition(tonight, 0), bool(since)
        elif not any(finding.night.verdict in ("suspect", "improved") for finding in findings.values()):
            return Cause([])
        # What broke a known failure changed before its first bad run; later changes would only hide it.
        broke_in = first_bad if known and first_bad and first_bad.run != tonight else None
        changes = self._changes(last_good, broke_in, result)
        return Cause(
            changes, last_good.run if last_good else None, first_bad.run if first_bad else None, known
        )

    def changed_answers(self, series: Series, result: CaseResult) -> ChangedAnswers:
        """A change that no expectation vouches for is told every night, until it is accepted or undone."""
        place = series.answered
        differs = result.status in ("passed", "failed") and series.answers != answers_of(result)
        if not (place and differs and (old := self._case(place))):
            return ChangedAnswers([])
        answers = answer_changes(old, result, place.run)
        drop = placement_drop(old, result, place.run)
        lasts = bool(drop) or (bool(answers) and result.answer != "right")
        return ChangedAnswers(answers + drop, lasts and result.status == "passed")

    def layers(self, place: RecordPosition | None) -> list[Layer]:
        case = self._case(place) if place else None
        return read_layers(self.reports / place.run, case) if place and case else []

    def _case(self, place: RecordPosition) -> CaseResult | None:
        return read_case_at(self.reports / place.run / RECORD_NAME, place.offset)

    def _read_start(self, run: str) -> Run:
        start = read_start(self.reports / run / RECORD_NAME, lambda _: None)
        return start or Run(run=run, started=self._run.started)

    def _changes(
        self, old: RecordPosition | None, new: RecordPosition | None, result: CaseResult
    ) -> list[Change]:
        """From one stored run to another, or else to tonight's."""
        before = self._case(old) if old else None
        if not (old and before):
            return []
        after = self._case(new) if new else None
        was, now = self._start_of(old.run), self._start_of(new.run) if new and after else self._run
        changes = changes_between(before, after or result, was.git_commit, now.git_commit)
        if was.git_branch and now.git_branch not in (None, was.git_branch):
            changes.append(Change(what="git branch", old=was.git_branch, new=now.git_branch))
        return changes
