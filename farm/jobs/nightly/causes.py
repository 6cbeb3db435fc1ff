"""Reads a case's earlier records, to say since when it has been in trouble and what differs."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from farm.history.changes import changes_between
from farm.history.comparison import Movement, compare_results
from farm.history.entry import answers_of, failure_kinds
from farm.history.index import Stored
from farm.history.profiles import read_layers
from farm.history.record import RECORD_NAME, read_case_at, read_start
from farm.history.series import Onset, RecordPosition, Series
from farm.jobs.nightly.findings import MetricFinding
from farm.results import CaseResult, Change, Difference, Layer, Run


class TroubleCause(NamedTuple):
    """These fields of a Trend."""

    changes: list[Change]
    last_good_run: str | None = None
    first_bad_run: str | None = None
    known: bool = False


class PastRecords:
    def __init__(self, reports: Path, run: Run) -> None:
        self.reports, self._run = reports, run
        self._start_of = cache(self._read_start)

    def cause(
        self,
        series: Series,
        result: CaseResult,
        findings: Mapping[str, MetricFinding],
        previous: Stored | None,
        found: Stored | None,
    ) -> TroubleCause:
        """`previous` is the series that the case last ran in, and `found` the one that it continues."""
        cause = self._trouble(series, result, findings)
        if previous is None or previous is found:
            return cause
        changes = cause.changes or self._changes(previous.unpack().last_passed, None, result)
        unit = result.conditions.unit_id
        if previous.unit and unit not in (None, previous.unit) and all(c.what != "unit" for c in changes):
            changes.append(Change(what="unit", old=previous.unit, new=unit))
        return cause._replace(changes=changes)

    def _trouble(
        self, series: Series, result: CaseResult, findings: Mapping[str, MetricFinding]
    ) -> TroubleCause:
        tonight = RecordPosition(self._run.run, 0)
        troubles = list(_troubles(series, result, findings, tonight))
        if not troubles:
            if not any(finding.tonight.verdict in ("suspect", "improved") for finding in findings.values()):
                return TroubleCause([])
            return TroubleCause(
                self._changes(series.last_good, None, result), series.last_good and series.last_good.run
            )
        # A new kind of failure is news, whatever else the case has. Of old ones, the latest is told.
        new = [trouble for trouble in troubles if not trouble[1]]
        (first_bad, last_good), known = new[0] if new else max(troubles, key=lambda one: one[0].first_bad.run)
        # What broke it changed by its first bad run; later changes would only hide that.
        changes = self._changes(last_good, None if first_bad.run == tonight.run else first_bad, result)
        return TroubleCause(changes, last_good and last_good.run, first_bad.run, known)

    def departures(self, series: Series, result: CaseResult) -> tuple[list[str], bool, list[Difference]]:
        """How the answers, the placement and the set of metrics differ from the usual ones.

        With the warnings come whether any is worse, and the metrics that vanished or fell to 0.
        Both are told every night, until the change is accepted or undone.
        """
        place = series.answered
        differs = result.status in ("passed", "failed") and series.answers != answers_of(result)
        if not (place and differs and (old := self._case(place))):
            return [], False, []
        # The trackers have judged the figures that both runs have. The CPU's share comes with --profile.
        found = compare_results(old, result, lambda *_: Movement("same"), ignore=("cpu_share", "load"))
        findings = [
            one for one in found.findings if one.about != "status" and one.verdict in ("worse", "same")
        ]
        since = f"since run {place.run}"
        warnings = [
            f"the output changed {since}: {one.detail}" if one.about == "answer" else f"{one.detail} {since}"
            for one in findings
        ]
        lost = [one for one in found.differences if one.old and not one.new and result.has_fair_figures]
        if names := ", ".join(one.metric for one in lost):
            warnings.append(f"run {place.run} had metrics that this run lacks: {names}")
        verdicts = [one.verdict for one in findings] + [one.verdict for one in lost]
        # A suite that stops reading a metric has not lost it.
        was_read, is_read = (_reading_of(case) for case in (old, result))
        gone = [one for one in lost if one.verdict == "worse" and (was_read == is_read or one.new == 0)]
        if old.set_size and result.set_size:  # a score under a new name would start afresh, however bad
            gone += [one for one in lost if one not in gone and old.all_metrics[one.metric].kind == "quality"]
        return warnings, "worse" in verdicts and result.status == "passed", gone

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


def _reading_of(case: CaseResult) -> dict[str, str]:
    return {key: text for key, text in (case.conditions.settings or {}).items() if key.startswith("parse")}


def _troubles(
    series: Series, result: CaseResult, findings: Mapping[str, MetricFinding], tonight: RecordPosition
) -> Iterator[tuple[Onset, bool]]:
    """When each of tonight's troubles began, and whether an earlier run has reported it."""
    reported = {onset.first_bad.run for onset in series.failing.values()}
    for finding in findings.values():
        if alarm := finding.regression:
            first_bad, last_good = (
                RecordPosition(p.run, p.offset) for p in (alarm.first_bad, alarm.last_good)
            )
            yield Onset(first_bad, last_good), alarm.raised_in != tonight.run or first_bad.run in reported
    for kind in failure_kinds(result):
        yield series.onset(kind, tonight), kind in series.failing
    if result.status in ("error", "invalid"):
        yield Onset(series.spoiled_since or tonight, series.last_judged), bool(series.spoiled_since)
