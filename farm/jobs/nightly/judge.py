"""Holds each case of a run against its own history, with re-runs and an A/B test where they are due."""

import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from farm.history.entry import Figure, judged_metrics
from farm.history.good_files import CaseFiles, GoodFiles, Listing
from farm.history.index import Index, Stored, consult
from farm.history.layers import layer_changes
from farm.history.series import Series, Standing
from farm.jobs.nightly import findings as wording
from farm.jobs.nightly.causes import PastRecords
from farm.jobs.nightly.findings import MetricFinding, metric_trend
from farm.jobs.nightly.matching import SeriesMatcher, run_warnings, series_warning
from farm.results import CaseResult, Change, Check, Layer, MetricTrend, Run, Trend
from farm.runner.metrics import cpu_share
from farm.stats.ab import ABResult, Figures, PairedTest
from farm.stats.baseline_state import Point
from farm.stats.confirm import Confirmation, NightlyTest, TrackedFigure
from farm.tasks.base import Task
from farm.text import shown

# Under `ab`, only what a noisy computer cannot fake fails: a lost A/B test, or a drop in quality.
Mode = Literal["fail", "ab", "warn", "off"]
Findings = Mapping[str, MetricFinding]

_SAME_FILES = "no file changed, so the time is likely spread evenly: look at the clocks and the driver"


class MeasuredCase(Protocol):
    """Tonight's case. A measurement gives None if it was not valid."""

    @property
    def files(self) -> CaseFiles | None:
        """None if they are no longer the ones that ran."""

    @property
    def task(self) -> Task[Any] | None: ...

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
    layers: Sequence[Layer] = ()  # of tonight's files, if they were profiled


class Nightly:
    """One run's view of the runs before it. Board threads share it.

    `boards` names every board of the inventory, so that one left out of this run is not taken for
    renamed. `warnings` are about the run as a whole, and about stored records that could not be used.
    """

    def __init__(self, reports: Path, run: Run, boards: Collection[str] = ()) -> None:
        def question(index: Index) -> tuple[list[Stored], list[str]]:
            stored = index.series()
            return stored, index.warnings() + run_warnings(index, stored, run)

        self._store, self._past = GoodFiles(reports), PastRecords(reports, run)
        self._run = run
        self._stored, self.warnings = consult(reports, question)
        self._matcher = SeriesMatcher(self._stored, run.planned, boards)

    def judge(self, case: MeasuredCase, *, mode: Mode, ab_seconds: float = 600) -> Judgement:
        result = case.result()
        key, stored = self._matcher.claim(result, case.task.model if case.task else None)
        series = stored.unpack() if stored else Series()
        warnings: list[str] = []
        listing = self._listing(case, result, warnings)
        point = Point(0, self._run.run, listing.key if listing else None)
        with self._store.restoring() as restore:
            launches = None if mode == "off" else _Launches(case, series, point.files, restore, ab_seconds)
            findings = _judge_metrics(series, result, point, launches, warnings)
            layers, blame = self._blame(launches, series, findings) if launches else ([], [])
        result, previous = case.result(), self._matcher.previous(result)
        cause = self._past.cause(series, result, findings, previous, stored)
        departures = self._past.departures(series, result)
        if departures.lasts:
            departures.warnings[-1] += f"; {self._how_to_accept(result)}"
        restarted = previous and series_warning(result, previous, stored, [c.what for c in cause.changes])
        checks: list[Check] = []
        if launches:
            found, doubts = self._verdicts(result, findings, _changed(result, cause.changes), blame)
            checks = [check for check in found if _counts(check, mode, findings, launches.has_new_files)]
            warnings += doubts + [str(check.reason) for check in found if check not in checks]
            verdicts = {finding.tonight.verdict for finding in findings.values()}
            if listing and result.status == "passed" and not verdicts & {"suspect", "regressed"}:
                self._keep(listing, warnings)
        failed = result.status == "failed" or any(check.passed is False for check in checks)
        trends = {
            name: metric_trend(series, name, point.run, findings.get(name))
            for name in {"latency": None} | findings
        }
        latency = findings.get("latency")
        trend = Trend.holding(
            trends.pop("latency"),
            series=key,
            files=point.files,
            baseline_runs=list(
                (latency.before if latency else Standing.of(series.tracks.get("latency"))).ends
            ),
            bad_runs=[past.run for past in series.recent if past.failed] + [point.run] * failed,
            answers_differ=departures.lasts,
            **cause._asdict(),
        )
        return Judgement(
            trend, trends, checks, [*filter(None, [restarted]), *departures.warnings, *warnings], layers
        )

    def close(self) -> None:
        """Call it once the cases are recorded."""
        self._store.close(self._stored)

    def _listing(self, case: MeasuredCase, result: CaseResult, warnings: list[str]) -> Listing | None:
        if not result.has_fair_figures or result.throttled or result.backend is None:
            return None
        if (files := case.files) is None:
            warnings.append("its files changed on this computer after it ran, so they are not kept as good")
            return None
        try:
            return self._store.listing(
                files, [result.conditions.model_hash, *result.conditions.runtime_hashes.values()]
            )
        except OSError as error:
            warnings.append(f"the case's files could not be read again, for A/B tests: {error}")
            return None

    def _keep(self, listing: Listing, warnings: list[str]) -> None:
        try:
            if self._run.history:
                self._store.keep(listing)
        except OSError as error:
            warnings.append(f"the case's files could not be kept for A/B tests: {error}")

    def _blame(
        self, launches: "_Launches", series: Series, findings: Findings
    ) -> tuple[list[Layer], list[str]]:
        """Tonight's layers, and what they say of a regression in time."""
        bad = [one.metric for one in findings.values() if one.regression and not one.regression.back]
        if not bad or not (layers := launches.case.profile()):
            return [], []
        old = launches.old_files()
        before = launches.case.profile(old) if old else self._past.layers(series.last_good)
        said = layer_changes(before, layers) or (None if launches.has_new_files else _SAME_FILES)
        is_about_time = any(metric.kind == "timing" for metric in bad)
        return layers, [said] if said and (is_about_time or said.startswith("layers")) else []

    def _verdicts(
        self, result: CaseResult, findings: Findings, changed: list[str], blame: list[str]
    ) -> tuple[list[Check], list[str]]:
        """A check for each regression and a warning for each doubt. The first of each gives the causes."""
        checks: list[Check] = []
        doubts: list[str] = []
        for finding in sorted(findings.values(), key=lambda one: bool(one.alarm and one.alarm.back)):
            if alarm := finding.regression:
                causes, advice = [] if checks else [*blame, *changed], self._how_to_accept(result)
                checks.append(wording.regression_check(finding, alarm, self._run.run, causes, advice))
            elif finding.tonight.unconfirmed:
                checks.append(wording.unconfirmed_check(finding, [] if checks else changed))
            elif finding.tonight.verdict == "suspect":
                doubts.append(str(wording.doubt(finding, [] if doubts else changed)))
        return checks, ([] if checks else wording.ab_doubts(list(findings.values()))) + doubts

    def _how_to_accept(self, result: CaseResult) -> str:
        reports = shown(self._past.reports)
        out = [] if reports == "reports" else ["--out", reports]
        return f"if this is meant, run: {shlex.join(['farm', 'baseline', result.id, *out, '--why', 'TEXT'])}"


class _Launches:
    """Makes the launches that the statistics ask for, beyond the case's own."""

    def __init__(
        self,
        case: MeasuredCase,
        series: Series,
        files: str | None,
        restore: Callable[[str], CaseFiles | None],
        ab_seconds: float,
    ) -> None:
        self.case, self._restore, self._ab_seconds = case, restore, ab_seconds
        self._old = series.good_files[-1] if series.good_files else ""
        self.has_new_files = bool(files and self._old and files != self._old)

    def old_files(self) -> CaseFiles | None:
        """The last good files, if they differ from tonight's and are still kept."""
        return self._restore(self._old) if self.has_new_files else None

    def confirm(self, test: NightlyTest) -> dict[str, Confirmation]:
        while test.reruns_wanted:
            # Only a profile gives the CPU's share.
            test.add_rerun(self._rerun(profile="cpu_share" in test.in_doubt))
        deadline = time.monotonic() + self._ab_seconds
        return test.conclude(self._side_by_side(test.paired_test(), deadline) if self.has_new_files else {})

    def _rerun(self, *, profile: bool) -> Figures | None:
        figures = self.case.again()
        if figures is None or "cpu_share" in figures or not profile:
            return figures
        return {**figures, **{m.name: m.value for m in cpu_share(self.case.profile()) if m.value is not None}}

    def _side_by_side(self, test: PairedTest, deadline: float) -> dict[str, ABResult]:
        if not test.pairs_wanted:
            return {}
        while test.pairs_wanted and time.monotonic() < deadline:
            if (old := self.old_files()) is None:
                test.add(None, None)
            elif test.old_goes_first:
                test.add(self.case.measure(old), self.case.again())
            else:
                test.add(new=self.case.again(), old=self.case.measure(old))
        return test.results()


def _judge_metrics(
    series: Series, result: CaseResult, tonight: Point, launches: _Launches | None, warnings: list[str]
) -> dict[str, MetricFinding]:
    """Add the case's figures to its series. `tonight` gives the run and its files."""
    metrics, before, costs, found = judged_metrics(result), {}, {}, {}
    if result.throttled and result.has_fair_figures:
        warnings.append(
            "as it was throttled, its costs are not compared with earlier runs, and join no baseline"
        )
    for name, metric in metrics.items():
        figure, earlier = Figure.of(metric, result), series.tracks.get(name)
        track, point = series.track(name, figure), tonight._replace(value=figure.value)
        if earlier and earlier is not track:
            warnings.append(wording.other_basis(name, earlier.basis, figure.basis))
        before[name] = Standing.of(track, figure.tick)
        if track.costs:
            costs[name] = TrackedFigure(metric, point, track.costs)
        elif track.quality:
            found[name] = Confirmation(track.quality.add(point, figure.tick), before[name].usual)
    test = NightlyTest(costs)
    found |= launches.confirm(test) if launches else test.conclude({}, may_launch=False)
    for name in costs:
        series.date_alarm(name, tonight.run)
    return {
        name: MetricFinding(metric, before[name], found[name], series.tracks[name].tracker.alarm)
        for name, metric in metrics.items()
    }


def _counts(check: Check, mode: Mode, findings: Findings, has_new_files: bool) -> bool:
    """Whether a check goes on the record, or is only a warning."""
    if mode != "ab":
        return mode == "fail"
    finding = findings[check.metric or ""]
    alarm, ab = finding.regression, finding.tonight.ab
    is_refuted = bool(ab and ab.verdict in ("same", "better"))
    return check.kind == "quality" or bool(alarm and alarm.by_files and has_new_files and not is_refuted)


def _changed(result: CaseResult, changes: list[Change]) -> list[str]:
    names = {"model": f"model {result.conditions.model or ''}".rstrip()}
    return (
        ["changed: " + ", ".join(names.get(change.what, change.what) for change in changes)]
        if changes
        else []
    )
