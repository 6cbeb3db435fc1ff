"""Holds each case of a run against its own history, and says what changed when it fails."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from farm.history import wording
from farm.history.continuity import run_warnings, series_warning
from farm.history.entry import basis_of, is_sound, judged_metrics
from farm.history.index import Index, Stored, consult
from farm.history.kept import KeptFiles
from farm.history.layers import layer_changes
from farm.history.matching import SeriesMatcher
from farm.history.objects import CaseFiles, Listing
from farm.history.past import Past
from farm.history.series import Series
from farm.history.trends import Finding, judge_metrics, latency_trend, metric_trends
from farm.results import CaseResult, Change, Check, Layer, Metric, MetricTrend, Run, Trend
from farm.runner.metrics import cpu_share
from farm.stats.alarm import Point
from farm.stats.confirm import RERUNS
from farm.tasks.base import Task
from farm.text import shown

Mode = Literal["fail", "warn", "off"]
Figures = Mapping[str, float]  # each metric's value by its name, `latency` among them
Restore = Callable[[], CaseFiles | None]

_SAME_FILES = "no file changed, so the time is likely spread evenly: look at the clocks and the driver"


class Measured(Protocol):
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

        self._kept, self._past = KeptFiles(reports), Past(reports, run)
        self._run = run
        self._stored, self.warnings = consult(reports, question)
        self._matcher = SeriesMatcher(self._stored, run.planned, boards)

    def judge(self, case: Measured, *, mode: Mode, ab_seconds: float = 600) -> Judgement:
        result = case.result()
        key, stored = self._matcher.claim(result, case.task.model if case.task else None)
        series = stored.unpack() if stored else Series()
        metrics = judged_metrics(result)
        warnings = _lost_metrics(series, result, metrics)
        listing = self._listing(case, result, warnings) if metrics else None
        files = listing.key if listing else None
        with self._kept.restoring(series.good_files or "") as restore:
            last_good = restore if files and series.good_files not in (None, files) else None
            further = _Further(case, series, result, last_good)
            again, old = (None, None) if mode == "off" else (further.again, last_good and further.old)
            findings = judge_metrics(
                series, result, metrics, Point(0, self._run.run, files), again, old, ab_seconds
            )
            result = case.result() if further.launches else result
            layers, blame = self._blame(case, series, findings, last_good) if mode != "off" else ([], [])
        cause = self._past.cause(series, result, findings, self._matcher.previous(result), stored)
        said = self._continuity(result, stored, cause.changes)
        answers = self._past.changed_answers(series, result)
        checks: list[Check] = []
        if mode != "off":
            checks, doubts = self._verdicts(result, findings, _changed(result, cause.changes), blame)
            warnings += doubts + [check.detail or "" for check in checks if mode == "warn"]
            verdicts = {finding.night.verdict for finding in findings.values()}
            if listing and result.status == "passed" and not verdicts & {"suspect", "regressed"}:
                self._keep(key, listing, warnings)
        failed = result.status == "failed" or (mode == "fail" and bool(checks))
        trend = latency_trend(
            series,
            self._run.run,
            findings.get("latency"),
            series=key,
            files=files,
            bad_runs=[night.run for night in series.recent if night.failed] + [self._run.run] * failed,
            answers_differ=answers.lasts,
            **cause._asdict(),
        )
        if answers.lasts:
            answers.warnings[-1] += f"; {self._how_to_accept(result)}"
        return Judgement(
            trend,
            metric_trends(series, self._run.run, findings),
            checks if mode == "fail" else [],
            [*said, *answers.warnings, *warnings],
            layers=layers,
        )

    def close(self) -> None:
        """Call it once the cases are recorded."""
        self._kept.close(self._stored)

    def _listing(self, case: Measured, result: CaseResult, warnings: list[str]) -> Listing | None:
        if (files := case.files) is None:
            warnings.append("its files changed on this computer after it ran, so they are not kept as good")
            return None
        try:
            return self._kept.listing(files, result.conditions)
        except OSError as error:
            warnings.append(f"the case's files could not be read again, for A/B tests: {error}")
            return None

    def _keep(self, series: str, listing: Listing, warnings: list[str]) -> None:
        try:
            if self._run.history:
                self._kept.keep(series, listing)
        except OSError as error:
            warnings.append(f"the case's files could not be kept for A/B tests: {error}")

    def _blame(
        self, case: Measured, series: Series, findings: Mapping[str, Finding], last_good: Restore | None
    ) -> tuple[list[Layer], list[str]]:
        """Tonight's layers, and what they say of a regression in time."""
        bad = [
            finding.metric
            for finding in findings.values()
            if finding.regression and not finding.regression.back
        ]
        if not bad or not (layers := case.profile()):
            return [], []
        old = last_good and last_good()
        before = case.profile(old) if old else self._past.layers(series.last_good)
        said = layer_changes(before, layers) or (None if last_good else _SAME_FILES)
        is_about_time = any(metric.kind == "timing" for metric in bad)
        return layers, [said] if said and (is_about_time or said.startswith("layers")) else []

    def _continuity(self, result: CaseResult, stored: Stored | None, changes: list[Change]) -> list[str]:
        previous = self._matcher.previous(result)
        said = previous and series_warning(result, previous, stored, [change.what for change in changes])
        return [said] if said else []

    def _verdicts(
        self, result: CaseResult, findings: Mapping[str, Finding], changed: list[str], blame: list[str]
    ) -> tuple[list[Check], list[str]]:
        """A check for each regression and a warning for each doubt. The first of each gives the causes."""
        checks: list[Check] = []
        doubts: list[str] = []
        for finding in sorted(findings.values(), key=lambda one: bool(one.alarm and one.alarm.back)):
            if alarm := finding.regression:
                causes = [] if checks else [*blame, *changed, self._how_to_accept(result)]
                checks.append(wording.regression_check(finding, alarm, self._run.run, causes))
            elif finding.night.verdict == "suspect":
                doubts.append(wording.doubt(finding, [] if doubts else changed))
        return checks, ([] if checks else wording.ab_doubts(list(findings.values()))) + doubts

    def _how_to_accept(self, result: CaseResult) -> str:
        reports = shown(self._past.reports)
        out = [] if reports == "reports" else ["--out", reports]
        return f"if this is meant, run: {shlex.join(['farm', 'baseline', result.id, *out, '--why', 'TEXT'])}"


class _Further:
    """Launches beyond the case's own, for re-runs and the A/B test."""

    def __init__(self, case: Measured, series: Series, result: CaseResult, last_good: Restore | None) -> None:
        self._case, self._last_good = case, last_good
        self.launches = 0
        # Only a profile gives the CPU's share, so re-runs take one when that is in doubt.
        share, track = result.metrics.get("cpu_share"), series.tracks.get("cpu_share")
        costs = track.costs if track else None
        self._profiles = bool(costs and share and share.value is not None and costs.stands_out(share.value))

    def again(self) -> Figures | None:
        self.launches += 1
        figures = self._case.again()
        if figures is None or "cpu_share" in figures or not self._profiles or self.launches > RERUNS:
            return figures
        return {
            **figures,
            **{m.name: m.value for m in cpu_share(self._case.profile()) if m.value is not None},
        }

    def old(self) -> Figures | None:
        files = self._last_good and self._last_good()
        return self._case.measure(files) if files else None


def _lost_metrics(series: Series, result: CaseResult, metrics: Mapping[str, Metric]) -> list[str]:
    """Metrics that cannot be held against their past tonight."""
    warnings = [
        wording.other_basis(name, track.basis, basis)
        for name, metric in metrics.items()
        if (track := series.tracks.get(name)) and (basis := basis_of(metric, result)) != track.basis
    ]
    newest = series.newest_sound[0].run if series.newest_sound and is_sound(result) else None
    had = next((night.values for night in reversed(series.recent) if night.run == newest), {})
    # The CPU's share comes and goes with --profile.
    if gone := [name for name in had if name not in metrics and name != "cpu_share"]:
        warnings.append(f"run {newest} had metrics that this run lacks: {', '.join(gone)}")
    return warnings


def _changed(result: CaseResult, changes: list[Change]) -> list[str]:
    names = {"model": f"model {result.conditions.model or ''}".rstrip()}
    return (
        ["changed: " + ", ".join(names.get(change.what, change.what) for change in changes)]
        if changes
        else []
    )
