"""Puts tonight's figures to a series, and gives the trends that a record keeps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from farm.history.entry import Figure
from farm.history.series import RECENT_RUNS, Series, Track
from farm.results import ABTest, CaseResult, Metric, MetricPoint, MetricTrend, Trend, TrendPoint
from farm.results.trend import MetricABTest
from farm.stats.ab import ABResult, Measure
from farm.stats.alarm import Alarm, Point
from farm.stats.confirm import Confirmation, Entrant, judge_night
from farm.stats.quality import tolerance
from farm.stats.tracker import Tracker

P = TypeVar("P", TrendPoint, MetricPoint)


@dataclass(frozen=True)
class Standing:
    """Where one metric's baseline is."""

    usual: float | None = None
    count: int = 0
    detectable_change: float | None = None
    ends: tuple[str, ...] = ()  # its first and last run

    @classmethod
    def of(cls, track: Track | None, tick: float | None = None) -> "Standing":
        tracker = track.tracker if track else None
        if tracker is None:
            return cls()
        if not isinstance(tracker, Tracker):
            usual = tracker.level
            return cls(usual, tracker.count, tolerance(usual, tick) / abs(usual) if usual else None)
        baseline = tracker.baseline()
        points = [tracker.first_settled, tracker.last_settled, *([] if baseline else tracker.waiting)]
        runs = [point.run for point in points if point]
        ends = (runs[0], runs[-1]) if runs else ()
        if baseline is None:
            return cls(tracker.usual(), len(tracker.settled) + len(tracker.waiting), None, ends)
        return cls(tracker.scale.value(baseline.centre), baseline.count, baseline.detectable_change, ends)


@dataclass(frozen=True)
class Finding:
    """One metric tonight."""

    metric: Metric
    before: Standing
    night: Confirmation
    alarm: Alarm | None

    @property
    def regression(self) -> Alarm | None:
        return self.alarm if self.night.verdict == "regressed" else None


def judge_metrics(
    series: Series,
    case: CaseResult,
    metrics: Mapping[str, Metric],
    tonight: Point,
    again: Measure | None,
    last_good: Measure | None,
    ab_seconds: float = math.inf,
) -> dict[str, Finding]:
    """Judge the `judged_metrics` of a case, latency first. `tonight` gives the run and its files."""
    before, entrants, nights = {}, {}, {}
    for name, metric in metrics.items():
        figure = Figure.of(metric, case)
        track, point = series.track(name, figure), Point(figure.value, tonight.run, tonight.files)
        before[name] = Standing.of(track, figure.tick)
        if track.costs:
            entrants[name] = Entrant(metric, point, track.costs)
        elif track.quality:
            nights[name] = Confirmation(track.quality.add(point, figure.tick), before[name].usual)
    nights |= judge_night(entrants, again, last_good, ab_seconds)
    return {
        name: Finding(metric, before[name], nights[name], series.tracks[name].tracker.alarm)
        for name, metric in metrics.items()
    }


def latency_trend(series: Series, run: str, finding: Finding | None, /, **fields: Any) -> Trend:
    track = series.tracks.get("latency")
    before = finding.before if finding else Standing.of(track)
    night = finding.night if finding else None
    alarm = track.tracker.alarm if track else None
    return Trend(
        verdict=night.verdict if night else None,
        baseline_ms=night.usual if night else before.usual,
        baseline_count=before.count,
        baseline_runs=list(before.ends),
        detectable_change=before.detectable_change,
        recent=_recent(TrendPoint, series, "latency", run, finding),
        reruns_ms=night.reruns if night else [],
        jump=bool(night and night.jump),
        ab=_latency_ab(night.ab) if night and night.ab and night.ab.olds else None,
        frozen=bool(alarm and alarm.firm),
        **fields,
    )


def _latency_ab(ab: ABResult) -> ABTest:
    slower = ab.verdict == "worse"
    return ABTest(old_ms=ab.olds, new_ms=ab.news, slower=slower, verdict=ab.verdict, change=ab.change)


def metric_trends(series: Series, run: str, findings: Mapping[str, Finding]) -> dict[str, MetricTrend]:
    trends = {}
    for name, finding in findings.items():
        night, alarm, ab = finding.night, finding.regression, finding.night.ab
        if name != "latency":
            trends[name] = MetricTrend(
                verdict=night.verdict,
                baseline=night.usual,
                baseline_count=finding.before.count,
                detectable_change=finding.before.detectable_change,
                recent=_recent(MetricPoint, series, name, run, finding),
                reruns=night.reruns,
                jump=night.jump,
                ab=MetricABTest(old=ab.olds, new=ab.news, outcome=ab.verdict) if ab and ab.olds else None,
                frozen=bool(finding.alarm and finding.alarm.firm),
                last_good_run=alarm.last_good.run if alarm else None,
                first_bad_run=alarm.first_bad.run if alarm else None,
            )
    return trends


def _recent(
    point: Callable[[str, float], P], series: Series, name: str, run: str, finding: Finding | None
) -> list[P]:
    points = [point(night.run, night.values[name]) for night in series.recent if name in night.values]
    if finding and finding.metric.value is not None:
        points.append(point(run, finding.metric.value))
    return points[-RECENT_RUNS:]
