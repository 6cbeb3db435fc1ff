"""Holds each case of a run against its own history, and says what changed when it fails."""

import math
import shlex
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, Protocol

from farm.history.changes import answer_warnings, changes_between
from farm.history.index import Stored, consult
from farm.history.matching import SeriesMatcher
from farm.history.objects import CaseFiles, Listing, Objects
from farm.history.record import RECORD_NAME, read_case_at, read_start
from farm.history.series import RECENT_RUNS, RecordPosition, Series, answers_of, is_good, valid_ms
from farm.results import CaseResult, Change, Check, Layer, MetricTrend, Run, Trend, TrendPoint
from farm.stats.baseline import is_latency
from farm.stats.confirm import RERUNS, Confirmation, judge_night
from farm.stats.paired import log_ratio
from farm.stats.tracker import CLEARING_RUNS, Alarm, Point
from farm.text import shown

Mode = Literal["fail", "warn", "off"]
Figures = Mapping[str, float]  # each metric's value by its name, `latency` among them


class Measured(Protocol):
    """Tonight's case. A measurement gives None if it was not valid."""

    @property
    def files(self) -> CaseFiles | None:
        """None if they are no longer the ones that ran."""

    def result(self) -> CaseResult:
        """As it stands. A re-run that went wrong has failed it."""

    def again(self) -> Figures | None:
        """Its own files once more, held to every check."""

    def measure(self, files: CaseFiles) -> Figures | None:
        """Other files. What they do is not held against the case."""

    def profile(self, files: CaseFiles | None = None) -> list[Layer]:
        """The layers of these files, or of its own. Empty if its runtime cannot profile."""


@dataclass(frozen=True)
class Judgement:
    """What history adds to a case's record."""

    trend: Trend
    metric_trends: Mapping[str, MetricTrend] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    layers: Sequence[Layer] = ()  # of tonight's files, if they were profiled


class Nightly:
    """One run's view of the runs before it. Board threads share it.

    `boards` names every board of the inventory, so that one left out of this run is not taken for
    renamed. `warnings` tells of stored records that could not be used.
    """

    def __init__(self, reports: Path, run: Run, boards: Collection[str] = ()) -> None:
        self._reports, self._run = reports, run
        self._objects = Objects(reports)
        with suppress(OSError):  # each case that then cannot keep its files says so
            self._objects.hold()
        stored, self.warnings = consult(reports, lambda index: (index.series(), index.warnings()))
        self._lineage = SeriesMatcher(stored, run.planned, boards)
        self._good_files = {series.key: series.good_files for series in stored}
        self._listings: dict[object, Listing] = {}
        self._kept: set[str] = set()
        self._commit_of = cache(self._read_commit)

    def judge(self, case: Measured, *, mode: Mode, ab_seconds: float = 600) -> Judgement:
        result = case.result()
        key, stored = self._lineage.claim(result)
        series = stored.unpack() if stored else Series()
        trend, warnings = _trend_so_far(key, series), list[str]()
        listing = None
        if ms := valid_ms(result):
            listing = self._listing(result, case.files, warnings)
            trend.files = listing.key if listing else None
            trend.recent = [*trend.recent[1 - RECENT_RUNS :], TrendPoint(run=self._run.run, ms=ms)]
            tick = result.conditions.resolution_ms
            series.tracker.ticks.stated = tick if is_latency(tick) else None
            night = self._judge_night(
                Point(ms, self._run.run, trend.files), series, None if mode == "off" else case
            )
            _record_night(warnings, trend, night)
            result = case.result() if night.reruns_ms or night.trial or night.verdict == "suspect" else result
        alarm = series.tracker.alarm
        trend.frozen = bool(alarm and alarm.firm)
        self._trace_cause(result, trend, series)
        self._note_new_series(result, trend, self._lineage.previous(result), warnings)
        warnings += self._compare_answers(result, series)
        checks = []
        if mode != "off":
            if trend.verdict == "suspect":
                warnings.append(f"may have slowed: {_slowdown(result, trend)}")
            if trend.verdict == "regressed" and alarm:
                check = _regression(result, trend, alarm, self._reports)
                if mode == "fail":
                    checks.append(check)
                else:
                    warnings.append(check.detail or "")
            if listing and is_good(result.model_copy(update={"trend": trend})):
                self._keep(warnings, key, listing)
        return Judgement(trend, checks=checks, warnings=warnings)

    def close(self) -> None:
        """Delete the kept files that no case needs any more. Call it once the cases are recorded."""
        with suppress(OSError):  # what is left is pruned by a later run
            if self._objects.keys() - set(self._good_files.values()) and self._objects.is_alone():
                stored = consult(self._reports, lambda index: index.series())
                self._objects.prune({series.good_files or "" for series in stored} | self._kept)
        self._objects.close()

    def _judge_night(self, point: Point, series: Series, case: Measured | None) -> Confirmation:
        if case is None:
            return judge_night(series.tracker, point, None, None)

        def again() -> float | None:
            return (case.again() or {}).get("latency")

        good_files = series.good_files
        if not (point.files and good_files) or point.files == good_files:
            return judge_night(series.tracker, point, again, None)
        with ExitStack() as cleanup:
            restored = cache(lambda: self._restore(good_files, cleanup))

            def last_good() -> float | None:
                return (case.measure(old) or {}).get("latency") if (old := restored()) else None

            return judge_night(series.tracker, point, again, last_good)

    def _listing(self, result: CaseResult, files: CaseFiles | None, warnings: list[str]) -> Listing | None:
        if files is None:
            warnings.append(
                "its files changed on this computer after it ran, so they are not kept as its last good ones"
            )
            return None
        # With the hashes in it, a file that is rebuilt during the run is listed again.
        memo = (files, result.conditions.model_hash, *result.conditions.runtime_hashes.values())
        try:
            if memo not in self._listings:
                self._listings[memo] = Listing.of(files)
        except OSError as error:
            warnings.append(f"the case's files could not be read again, for A/B trials: {error}")
        return self._listings.get(memo)

    def _keep(self, warnings: list[str], series: str, listing: Listing) -> None:
        try:
            if listing.key not in self._kept:
                self._objects.keep(listing)
        except OSError as error:
            warnings.append(f"the case's files could not be kept for A/B trials: {error}")
        else:
            self._kept.add(listing.key)
            self._good_files[series] = listing.key

    def _restore(self, key: str, cleanup: ExitStack) -> CaseFiles | None:
        try:
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="farm-last-good-"))
            return self._objects.restore(key, Path(folder))
        except OSError:
            return None

    def _trace_cause(self, result: CaseResult, trend: Trend, series: Series) -> None:
        """Since when a case has been in trouble, and what is different from before."""
        alarm, last_good = series.tracker.alarm, series.last_good
        if alarm and trend.verdict == "regressed":
            trend.first_bad_run = alarm.first_bad.run
            trend.known = alarm.raised_in != self._run.run or series.failing_since is not None
            last_good = RecordPosition(alarm.last_good.run, alarm.last_good.offset)
        elif result.status in ("failed", "error", "invalid"):
            since = series.failing_since if result.status == "failed" else series.spoiled_since
            trend.first_bad_run, trend.known = since or self._run.run, since is not None
            last_good = series.last_passed
        elif trend.verdict not in ("suspect", "improved"):
            return
        if last_good:
            trend.last_good_run = last_good.run
            trend.changes = self._changes(last_good, result)

    def _note_new_series(
        self, result: CaseResult, trend: Trend, previous: Stored | None, warnings: list[str]
    ) -> None:
        if previous is None or previous.key == trend.series:
            return
        unit = result.conditions.unit_id
        if not trend.changes and (last_passed := previous.unpack().last_passed):
            trend.changes = self._changes(last_passed, result)
        if previous.unit and unit and previous.unit != unit:
            warnings.append(f"the unit changed from {previous.unit} to {unit}; each has its own history")
            if all(change.what != "unit" for change in trend.changes):
                trend.changes.append(Change(what="unit", old=previous.unit, new=unit))

    def _compare_answers(self, result: CaseResult, series: Series) -> list[str]:
        place = series.last_passed
        differ = result.status in ("passed", "failed") and series.answers != answers_of(result)
        if place and differ and (old := self._read(place)):
            return answer_warnings(old, result, place.run)
        return []

    def _read(self, place: RecordPosition) -> CaseResult | None:
        return read_case_at(self._reports / place.run / RECORD_NAME, place.offset)

    def _read_commit(self, run: str) -> str | None:
        start = read_start(self._reports / run / RECORD_NAME, lambda _: None)
        return start.git_commit if start else None

    def _changes(self, place: RecordPosition, result: CaseResult) -> list[Change]:
        old = self._read(place)
        return changes_between(old, result, self._commit_of(place.run), self._run.git_commit) if old else []


def _trend_so_far(key: str, series: Series) -> Trend:
    tracker = series.tracker
    trend = Trend(series=key, recent=[TrendPoint(run=point.run, ms=point.ms) for point in series.recent])
    ends = [tracker.first_settled, tracker.last_settled]
    if baseline := tracker.baseline():
        trend.baseline_ms, trend.baseline_count = baseline.ms, baseline.count
        trend.detectable_change = baseline.detectable_change
    else:
        trend.baseline_ms, trend.baseline_count = tracker.usual_ms(), len(tracker.settled + tracker.waiting)
        ends += tracker.waiting
    if runs := [end.run for end in ends if end]:
        trend.baseline_runs = [runs[0], runs[-1]]
    return trend


def _record_night(warnings: list[str], trend: Trend, night: Confirmation) -> None:
    trend.verdict, trend.baseline_ms = night.verdict, night.from_ms
    trend.reruns_ms, trend.jump, trend.ab = night.reruns_ms, night.jump, night.trial
    if night.trial_spoiled:
        warnings.append("no A/B trial: the last good files are not kept, or could not be measured")


def _regression(result: CaseResult, trend: Trend, alarm: Alarm, reports: Path) -> Check:
    ms = result.typical_ms
    if alarm.back:
        advice = f"{len(alarm.back)} of the {CLEARING_RUNS} good runs in a row that clear it"
        detail = f"regressed earlier, and back at {ms:.4g} ms: {advice}"
        return Check(
            name="regression",
            value=len(alarm.back),
            limit=CLEARING_RUNS,
            passed=False,
            bound="min",
            detail=detail,
            kind="timing",
        )
    detail = (
        f"regressed: {_slowdown(result, trend)}; if this is meant, run: {_accept_command(result, reports)}"
    )
    limit = float(f"{alarm.limit_ms:.4g}")
    return Check(
        name="regression",
        value=ms,
        limit=limit,
        passed=False,
        bound="max",
        unit="ms",
        detail=detail,
        kind="timing",
        metric="latency",
    )


def _accept_command(result: CaseResult, reports: Path) -> str:
    out = [] if shown(reports) == "reports" else ["--out", shown(reports)]
    return shlex.join(["farm", "baseline", result.id, *out, "--why", "TEXT"])


def _slowdown(result: CaseResult, trend: Trend) -> str:
    ms, usual = result.typical_ms, trend.baseline_ms
    assert ms and usual
    parts = [f"{ms:.4g} ms against {usual:.4g} ms ({ms / usual - 1:+.1%})"]
    if trend.reruns_ms:
        parts.append(f"re-runs gave {' and '.join(f'{rerun:.4g}' for rerun in trend.reruns_ms)} ms")
    if trend.verdict == "suspect" and len(trend.reruns_ms) < RERUNS:
        parts.append("a re-run could not be measured")
    if trend.ab:
        change = math.expm1(log_ratio(trend.ab.new_ms, trend.ab.old_ms)[0])
        outcome = f"{change:.1%} slower than" if trend.ab.slower else "not clearly slower than"
        parts.append(f"side by side, these files are {outcome} the last good ones")
    if trend.changes:
        names = {"model": f"model {result.conditions.model or ''}".rstrip()}
        parts.append("changed: " + ", ".join(names.get(change.what, change.what) for change in trend.changes))
    return "; ".join(parts)
