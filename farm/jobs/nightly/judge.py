"""Holds each case of a run against its own history, with re-runs and an A/B test where they are due."""

import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from farm.history.entry import IndexedFigure, is_in_doubt, is_throttled, judged_metrics, setup_of
from farm.history.good_files import CaseFiles, GoodFiles, Listing
from farm.history.index import Index, Stored, consult
from farm.history.layers import layer_changes
from farm.history.series import Series, Standing
from farm.jobs.nightly import findings as wording
from farm.jobs.nightly.causes import PastRecords
from farm.jobs.nightly.findings import MetricFinding, metric_trend
from farm.jobs.nightly.matching import SeriesMatcher, run_warnings, series_warning
from farm.results import CaseResult, Change, Check, Difference, Layer, MetricTrend, Run, Trend
from farm.runner.measure import layers_of, measure
from farm.runner.measurement import Measurement
from farm.runner.metrics import cpu_share
from farm.runner.plan import Plan
from farm.runner.rig import Rig
from farm.stats.ab import ABResult, Figures, PairedTest
from farm.stats.baseline_state import Point
from farm.stats.confirm import SMALLEST_SUM_OF_CHANGES, Confirmation, NightlyTest, TrackedFigure
from farm.text import shown

# Under `ab`, only what a noisy computer cannot fake fails: a lost A/B test, or a drop in quality.
Mode = Literal["fail", "ab", "warn", "off"]

_SAME_FILES = "no file changed, so the time is likely spread evenly: look at the clocks and the driver"
_THROTTLED = "as it was throttled, its costs are not compared with earlier runs, and join no baseline"


class MeasuredCase:
    """A measured case, with the further launches that the nightly verdict may ask for."""

    def __init__(self, rig: Rig, measured: Measurement) -> None:
        self._rig, self.measured, self.task = rig, measured, measured.task

    @property
    def files(self) -> CaseFiles | None:
        """None if they are no longer the ones that ran."""
        plan = self.measured.plan
        with suppress(OSError):
            if plan.files and not plan.files.changed(plan.case):
                return CaseFiles(plan.files.model, plan.case.settings.files)
        return None

    def result(self) -> CaseResult:
        return self.measured.result

    def again(self) -> Figures | None:
        """Its own files once more, held to every check. None if the launch was not valid."""
        (further,) = measure(self._rig, [self._plan()])
        self.measured = self.measured.with_further(further, "in a re-run")
        return further.figures

    def measure(self, files: CaseFiles) -> Figures | None:
        """Other files. What they do is not held against the case."""
        return measure(self._rig, [self._plan(files)])[0].figures

    def profile(self, files: CaseFiles | None = None) -> list[Layer]:
        return layers_of(self._rig, self._plan(files))

    def _plan(self, files: CaseFiles | None = None) -> Plan:
        return self.measured.plan.with_files(files.model, files.files) if files else self.measured.again()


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

        self.run, self.store, self.past = run, GoodFiles(reports), PastRecords(reports, run)
        self._stored, self.warnings = consult(reports, question)
        self.out = shown(reports)
        self._matcher = SeriesMatcher(self._stored, run.planned, boards)

    def judge(self, case: MeasuredCase, *, mode: Mode, ab_seconds: float = 600) -> Judgement:
        key, stored = self._matcher.claim(case.result(), case.task.model if case.task else None)
        with self.store.restoring() as restore:
            judge = _CaseJudge(self, case, stored.unpack() if stored else Series(), restore)
            judge.measure(mode, ab_seconds)
        return judge.conclude(mode, key, stored, self._matcher.previous(case.result()))

    def close(self) -> None:
        """Call it once the cases are recorded."""
        self.store.close(self._stored)


class _CaseJudge:
    """Makes the launches that one case's statistics ask for, and puts what they find into words."""

    def __init__(
        self, nightly: Nightly, case: MeasuredCase, series: Series, restore: Callable[[str], CaseFiles | None]
    ) -> None:
        self._nightly, self._case, self._series, self._restore = nightly, case, series, restore
        self._warnings: list[str] = []
        self._findings: dict[str, MetricFinding] = {}
        self._layers: list[Layer] = []
        self._blame: list[str] = []
        self._listing = self._list_files(case.result())
        self._run, self._files = nightly.run.run, self._listing.key if self._listing else None
        self._old_files = series.good_files[-1] if series.good_files else ""
        self._has_new_files = bool(self._files and self._old_files) and self._files != self._old_files

    def _list_files(self, result: CaseResult) -> Listing | None:
        if not result.has_fair_figures:
            return None
        try:
            if is_throttled(result):
                self._warnings.append(_THROTTLED)
            elif files := self._case.files:
                return self._nightly.store.listing(files, result.conditions)
            else:
                self._warnings.append(
                    "its files changed on this computer after it ran, so they are not kept as good"
                )
        except OSError as error:
            self._warnings.append(f"the case's files could not be read again, for A/B tests: {error}")
        return None

    def measure(self, mode: Mode, ab_seconds: float) -> None:
        """Add the case's figures to its series, after any re-runs and A/B test."""
        result, series = self._case.result(), self._series
        setup = setup_of(result)
        metrics, before, costs, found = judged_metrics(result), {}, {}, {}
        for name, metric in metrics.items():
            figure, earlier = IndexedFigure.of(metric, result), series.tracks.get(name)
            track, point = (
                series.track(name, figure),
                Point(figure.value, self._run, self._files, setup=setup),
            )
            if earlier and earlier is not track:
                self._warnings.append(wording.other_basis(name, earlier.basis, figure.basis))
            before[name] = Standing.of(track, figure.tick)
            if track.costs:
                costs[name] = TrackedFigure(metric, point, track.costs)
            elif track.quality:
                found[name] = Confirmation(track.quality.add(point, figure.tick), before[name].usual)
        test, may_launch = NightlyTest(costs), mode != "off"
        while may_launch and test.reruns_wanted:
            # Only a profile gives the CPU's share.
            test.add_rerun(self._rerun(profile="cpu_share" in test.in_doubt))
        is_due = may_launch and self._has_new_files
        ab = self._test_files(test, time.monotonic() + ab_seconds) if is_due else {}
        found |= test.conclude(ab, may_launch=may_launch)
        for name, metric in metrics.items():
            series.date_alarm(name, self._run)
            self._findings[name] = MetricFinding(
                metric, before[name], found[name], series.tracks[name].tracker.alarm
            )
        if may_launch:
            self._blame_layers()

    def _rerun(self, *, profile: bool) -> Figures | None:
        figures = self._case.again()
        if figures is None or "cpu_share" in figures or not profile:
            return figures
        return {
            **figures,
            **{m.name: m.value for m in cpu_share(self._case.profile()) if m.value is not None},
        }

    def _test_files(self, test: NightlyTest, deadline: float) -> dict[str, ABResult]:
        """Against the last good files, and then the baseline's, since small losses that each pass add up."""
        last, first = self._old_files, self._series.baseline_files
        results = self._side_by_side(test.paired_test(), last, deadline)
        if (
            first
            and first not in (last, self._files)
            and all(ab.verdict != "worse" for ab in results.values())
        ):
            summed = self._side_by_side(test.paired_test(SMALLEST_SUM_OF_CHANGES), first, deadline)
            if worse := {name: ab for name, ab in summed.items() if ab.verdict == "worse"}:
                self._old_files = first
                self._blame.append("small losses add up, so the baseline's files count as the last good ones")
                results |= worse
        return results

    def _side_by_side(self, test: PairedTest, files: str, deadline: float) -> dict[str, ABResult]:
        if not test.pairs_wanted:
            return {}
        while test.pairs_wanted and time.monotonic() < deadline:
            if (old := self._restore(files)) is None:
                test.add(None, None)
            elif test.old_goes_first:
                test.add(self._case.measure(old), self._case.again())
            else:
                test.add(new=self._case.again(), old=self._case.measure(old))
        return test.results()

    def _blame_layers(self) -> None:
        """Profile a case that has regressed, and say what its layers show."""
        bad = [one.metric for one in self._findings.values() if one.regression and not one.regression.back]
        self._layers = self._case.profile() if bad else []
        if not self._layers:
            return
        old = self._restore(self._old_files) if self._has_new_files else None
        before = self._case.profile(old) if old else self._nightly.past.layers(self._series.last_good)
        said = layer_changes(before, self._layers) or (None if self._has_new_files else _SAME_FILES)
        if said and (any(metric.kind == "timing" for metric in bad) or said.startswith("layers")):
            self._blame.append(said)

    def conclude(self, mode: Mode, key: str, stored: Stored | None, previous: Stored | None) -> Judgement:
        """`previous` is the series that the case last ran in, and `stored` the one that it continues."""
        result, series, past = self._case.result(), self._series, self._nightly.past
        cause = past.cause(series, result, self._findings, previous, stored)
        advice = _how_to_accept(result, self._nightly.out)
        said, answers_differ, gone = past.departures(series, result)
        if answers_differ:
            said[-1] += f"; {advice}"
        if restarted := previous and series_warning(
            result, previous, stored, [c.what for c in cause.changes]
        ):
            said.insert(0, restarted)
        checks = [] if mode == "off" else self._checks(mode, _changed(result, cause.changes), advice)
        checks += [_lost_check(one, advice) for one in gone if mode in ("fail", "ab")]
        failed = result.status == "failed" or any(check.passed is False for check in checks)
        trends = {name: metric_trend(series, name, self._run, one) for name, one in self._findings.items()}
        if mode != "off" and result.status == "passed" and not gone and not is_in_doubt(result, trends):
            self._keep_files()
        latency = self._findings.get("latency")
        standing = latency.before if latency else Standing.of(series.tracks.get("latency"))
        trend = Trend.holding(
            trends.pop("latency") if latency else metric_trend(series, "latency", self._run, None),
            series=key,
            files=self._files,
            baseline_runs=list(standing.ends),
            bad_runs=[run.run for run in series.recent if run.failed] + [self._run] * failed,
            answers_differ=answers_differ,
            **cause._asdict(),
        )
        return Judgement(trend, trends, checks, said + self._warnings, self._layers)

    def _checks(self, mode: Mode, changed: list[str], advice: str) -> list[Check]:
        """A check for each regression and a warning for each doubt. The first of each gives the causes."""
        found: list[tuple[Check, MetricFinding]] = []
        doubts: list[str] = []
        for one in sorted(self._findings.values(), key=lambda one: bool(one.alarm and one.alarm.back)):
            if alarm := one.regression:
                causes = ([], []) if found else (self._blame, changed)
                found.append((wording.regression_check(one, alarm, self._run, *causes, advice), one))
            elif one.tonight.unconfirmed:
                found.append((wording.unconfirmed_check(one, [] if found else changed), one))
            elif one.tonight.verdict == "suspect":
                doubts.append(str(wording.doubt(one, [] if doubts else changed)))
        checks = [check for check, one in found if mode == "fail" or (mode == "ab" and self._is_sure(one))]
        self._warnings += ([] if found else wording.ab_doubts(self._findings.values())) + doubts
        self._warnings += [str(check.reason) for check, _ in found if check not in checks]
        return checks

    def _is_sure(self, finding: MetricFinding) -> bool:
        """Whether a regression holds on a noisy computer too."""
        alarm, ab = finding.regression, finding.tonight.ab
        is_of_files = alarm and alarm.by_files and self._has_new_files
        return finding.metric.kind == "quality" or bool(
            is_of_files and not (ab and ab.verdict in ("same", "better"))
        )

    def _keep_files(self) -> None:
        try:
            if self._listing and self._nightly.run.history:
                self._nightly.store.keep(self._listing)
        except OSError as error:
            self._warnings.append(f"the case's files could not be kept for A/B tests: {error}")


def _lost_check(lost: Difference, advice: str) -> Check:
    detail = f"{lost.metric} regressed: it was {lost.old:.4g}, and is now 0 or missing"
    return Check(
        name="regression", passed=False, kind="resource", metric=lost.metric, detail=detail, advice=advice
    )


def _how_to_accept(result: CaseResult, reports: str) -> str:
    out = [] if reports == "reports" else ["--out", reports]
    return f"if this is meant, run: {shlex.join(['farm', 'baseline', result.id, *out, '--why', 'TEXT'])}"


def _changed(result: CaseResult, changes: list[Change]) -> list[str]:
    model = f"model {result.conditions.model or ''}".rstrip()
    names = ", ".join(model if change.what == "model" else change.what for change in changes)
    return [f"changed: {names}"] if changes else []
