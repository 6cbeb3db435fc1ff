"""Holds each case of a run against its own history, and says what changed when it fails."""

import math
import shlex
import tempfile
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Literal

from farm.history.baseline import SUSPECT_DEVIATIONS, is_latency
from farm.history.changes import answer_warnings, changes_between
from farm.history.index import Stored, consult
from farm.history.judge import CLEARING_RUNS, Alarm, Point
from farm.history.lineage import Lineage
from farm.history.night import RERUNS, Night, judge_night
from farm.history.objects import CaseFiles, Listing, Objects
from farm.history.record import RECORD_NAME
from farm.history.scan import read_case_at, read_start
from farm.history.series import RECENT_RUNS, Place, Series, answers_of, is_good, valid_ms
from farm.history.student import log_ratio
from farm.results import CaseResult, Change, Check, Run, Trend, TrendPoint
from farm.text import shown

__all__ = ["CaseFiles", "Nightly"]

Mode = Literal["fail", "warn", "off"]
Remeasure = Callable[[CaseFiles], float | None]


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
        self._lineage = Lineage(stored, run.planned, boards)
        self._good_files = {series.key: series.good_files for series in stored}
        self._listings: dict[object, Listing] = {}
        self._kept: set[str] = set()
        self._commit_of = cache(self._read_commit)

    def judge(self, result: CaseResult, *, mode: Mode, files: CaseFiles, remeasure: Remeasure) -> None:
        """Fill `result.trend`, and fail the case or warn if it has regressed."""
        key, stored = self._lineage.claim(result)
        series = stored.unpack() if stored else Series()
        trend = result.trend = Trend(series=key)
        points = [(point.run, point.ms) for point in series.recent]
        listing = None
        if ms := valid_ms(result):
            listing = self._listing(result, files)
            trend.files = listing.key if listing else None
            night = self._judge_speed(
                result, Point(ms, self._run.run, trend.files), series, mode, files, remeasure
            )
            points.append((self._run.run, ms))
        elif baseline := series.tracker.baseline():
            trend.baseline_ms, trend.baseline_count = baseline.ms, baseline.count
        else:
            trend.baseline_ms = series.tracker.usual_ms()
        trend.recent = [TrendPoint(run=run, ms=value) for run, value in points[-RECENT_RUNS:]]
        trend.frozen = bool(series.tracker.alarm and series.tracker.alarm.firm)
        self._trace_cause(result, trend, series)
        self._note_new_series(result, trend, self._lineage.previous(result))
        if mode != "off" and ms:
            self._announce(result, trend, night, series.tracker.alarm, mode)
        self._compare_answers(result, series)
        if mode != "off" and listing and is_good(result):
            self._keep(result, key, listing)

    def close(self) -> None:
        """Delete the kept files that no case needs any more. Call it once the cases are recorded."""
        with suppress(OSError):  # what is left is pruned by a later run
            if self._objects.keys() - set(self._good_files.values()) and self._objects.is_alone():
                stored = consult(self._reports, lambda index: index.series())
                self._objects.prune({series.good_files or "" for series in stored} | self._kept)
        self._objects.close()

    def _judge_speed(
        self,
        result: CaseResult,
        point: Point,
        series: Series,
        mode: Mode,
        files: CaseFiles,
        remeasure: Remeasure,
    ) -> Night:
        tracker, trend, tick = series.tracker, result.trend, result.conditions.resolution_ms
        assert trend
        tracker.ticks.stated = tick if is_latency(tick) else None
        ends = [tracker.first_settled, tracker.last_settled]
        if tracker.baseline() is None:
            ends = [tracker.first_settled, *tracker.waiting]
        trend.baseline_count = len(tracker.settled) + len(tracker.waiting)
        with ExitStack() as cleanup:
            old_files = cache(lambda: self._restore(result, series.good_files or "", cleanup))

            def last_good() -> float | None:
                return remeasure(old) if (old := old_files()) else None

            differ = point.files and series.good_files not in (None, point.files)
            again = None if mode == "off" else lambda: remeasure(files)
            night = judge_night(tracker, point, again, last_good if differ else None)
        runs = [end.run for end in ends if end]
        trend.baseline_runs = runs and [runs[0], runs[-1]]
        trend.verdict, trend.baseline_ms = night.verdict, night.from_ms
        trend.reruns_ms, trend.jump, trend.ab = night.reruns_ms, night.jump, night.trial
        if night.baseline:
            trend.baseline_count = night.baseline.count
            trend.detectable_change = math.expm1(night.baseline.margin(SUSPECT_DEVIATIONS))
        return night

    def _listing(self, result: CaseResult, files: CaseFiles) -> Listing | None:
        # With the hashes in it, a file that is rebuilt during the run is listed again.
        memo = (files, result.conditions.model_hash, *result.conditions.runtime_hashes.values())
        try:
            if memo not in self._listings:
                self._listings[memo] = Listing.of(files)
        except OSError as error:
            result.warnings.append(f"the case's files could not be read again, for A/B trials: {error}")
        return self._listings.get(memo)

    def _keep(self, result: CaseResult, series: str, listing: Listing) -> None:
        try:
            if listing.key not in self._kept:
                self._objects.keep(listing)
        except OSError as error:
            result.warnings.append(f"the case's files could not be kept for A/B trials: {error}")
        else:
            self._kept.add(listing.key)
            self._good_files[series] = listing.key

    def _restore(self, result: CaseResult, key: str, cleanup: ExitStack) -> CaseFiles | None:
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
            last_good = Place(alarm.last_good.run, alarm.last_good.offset)
        elif result.status in ("failed", "error", "invalid"):
            since = series.failing_since if result.status == "failed" else series.spoiled_since
            trend.first_bad_run, trend.known = since or self._run.run, since is not None
            last_good = series.last_passed
        elif trend.verdict not in ("suspect", "improved"):
            return
        if last_good:
            trend.last_good_run = last_good.run
            trend.changes = self._changes(last_good, result)

    def _note_new_series(self, result: CaseResult, trend: Trend, previous: Stored | None) -> None:
        if previous is None or previous.key == trend.series:
            return
        unit = result.conditions.unit_id
        if not trend.changes and (last_passed := previous.unpack().last_passed):
            trend.changes = self._changes(last_passed, result)
        if previous.unit and unit and previous.unit != unit:
            result.warnings.append(
                f"the unit changed from {previous.unit} to {unit}; each has its own history"
            )
            if all(change.what != "unit" for change in trend.changes):
                trend.changes.append(Change(what="unit", old=previous.unit, new=unit))

    def _compare_answers(self, result: CaseResult, series: Series) -> None:
        place = series.last_passed
        differ = result.status in ("passed", "failed") and series.answers != answers_of(result)
        if place and differ and (old := self._read(place)):
            result.warnings += answer_warnings(old, result, place.run)

    def _announce(
        self, result: CaseResult, trend: Trend, night: Night, alarm: Alarm | None, mode: Mode
    ) -> None:
        if night.trial_spoiled:
            result.warnings.append("no A/B trial: the last good files are not kept, or could not be measured")
        if trend.verdict == "suspect":
            result.warnings.append(f"may have slowed: {_slowdown(result, trend)}")
        if trend.verdict != "regressed" or alarm is None:
            return
        message = f"regressed: {_slowdown(result, trend)}"
        if alarm.back:
            message = (
                f"regressed earlier, and now back at {result.typical_ms:.4g} ms "
                f"for {len(alarm.back)} of the {CLEARING_RUNS} runs that clear it"
            )
        out = "" if shown(self._reports) == "reports" else f" --out {shlex.quote(shown(self._reports))}"
        advice = f"if this is meant, run: farm baseline {shlex.quote(result.id)}{out} --why TEXT"
        if mode == "warn":
            result.warnings.append(f"{message}; {advice}")
            return
        limit = float(f"{alarm.limit_ms:.4g}")
        result.checks.append(
            Check(
                name="regression",
                value=result.typical_ms,
                limit=limit,
                passed=False,
                bound="max",
                unit="ms",
                detail=advice,
            )
        )
        result.status = "failed"
        result.reason = f"{result.reason}; {message}" if result.reason else message

    def _read(self, place: Place) -> CaseResult | None:
        return read_case_at(self._reports / place.run / RECORD_NAME, place.offset)

    def _read_commit(self, run: str) -> str | None:
        start = read_start(self._reports / run / RECORD_NAME, lambda _: None)
        return start.git_commit if start else None

    def _changes(self, place: Place, result: CaseResult) -> list[Change]:
        old = self._read(place)
        return changes_between(old, result, self._commit_of(place.run), self._run.git_commit) if old else []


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
        names = (
            change.what if change.what != "model" else f"model {result.conditions.model}"
            for change in trend.changes
        )
        parts.append(f"changed: {', '.join(names)}")
    return "; ".join(parts)
