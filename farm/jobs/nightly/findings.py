"""What history found of each metric tonight: its trend for the record, and its check or warning."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from farm.history.entry import described
from farm.history.series import RECENT_RUNS, Series, Standing
from farm.report.views.formatting import times
from farm.results import Check, Metric, MetricPoint, MetricTrend
from farm.results.checks import Reason
from farm.results.trend import MetricABTest
from farm.stats.ab import FEWEST_PAIRS
from farm.stats.confirm import RERUNS, Confirmation, level
from farm.stats.scale import Scale
from farm.stats.shifts import CREEP_NEWEST, CREEP_OLDEST
from farm.stats.tracker import CLEARING_RUNS, Alarm

_READS_AS_RATIO = 3
_NO_AB = "no A/B test: the last good files are not kept, or could not be measured"


@dataclass(frozen=True)
class MetricFinding:
    metric: Metric
    before: Standing
    tonight: Confirmation
    alarm: Alarm | None

    @property
    def regression(self) -> Alarm | None:
        return self.alarm if self.tonight.verdict == "regressed" else None


def metric_trend(series: Series, name: str, run: str, finding: MetricFinding | None) -> MetricTrend:
    """With no finding, the metric was not judged tonight, and only its past is given."""
    track = series.tracks.get(name)
    alarm, before = track.tracker.alarm if track else None, finding.before if finding else Standing.of(track)
    points = [MetricPoint(past.run, past.values[name]) for past in series.recent if name in past.values]
    if finding and finding.metric.value is not None:
        points.append(MetricPoint(run, finding.metric.value))
    tonight = finding.tonight if finding else Confirmation(usual=before.usual)
    ab, regression = tonight.ab, finding.regression if finding else None
    return MetricTrend(
        verdict=tonight.verdict if finding else None,
        baseline=tonight.usual,
        baseline_count=before.count,
        detectable_change=before.detectable_change,
        recent=points[-RECENT_RUNS:],
        reruns=tonight.reruns,
        jump=tonight.jump,
        ab=MetricABTest(old=ab.olds, new=ab.news, outcome=ab.verdict, change=ab.change)
        if ab and ab.olds
        else None,
        frozen=bool(alarm and alarm.firm),
        last_good_run=regression.last_good.run if regression else None,
        first_bad_run=regression.first_bad.run if regression else None,
    )


def regression_check(
    finding: MetricFinding, alarm: Alarm, run: str, blame: Sequence[str], changed: Sequence[str], advice: str
) -> Check:
    """The value beside the limit that it broke tonight."""
    metric, ab = finding.metric, finding.tonight.ab
    assert metric.value is not None
    scale, subject = Scale.of(metric), "" if metric.name == "latency" else f"{metric.name} "
    value, unit, bound = (
        level(metric.value, finding.tonight.reruns),
        metric.unit,
        "max" if scale.sign > 0 else "min",
    )
    limit = alarm.first_limit if alarm.raised_in == run else alarm.limit
    detail, evidence = (
        f"{subject}regressed: {_against_usual(finding)}",
        [*blame, *_evidence(finding), *changed],
    )
    if ab and ab.verdict == "worse" and ab.old is not None and ab.new is not None:
        value, limit = ab.new, scale.value(scale.score(ab.old) + scale.smallest_change)
    elif alarm.mean is not None and alarm.raised_in == run:
        value, detail = alarm.mean, f"{subject}regressed: {_against_usual(finding, alarm.mean)}"
    elif alarm.back or scale.sign * (value - limit) <= 0:
        good = f"{len(alarm.back)} of the {CLEARING_RUNS} good runs in a row that clear it"
        detail, evidence = (
            f"{subject}regressed earlier, and back at {_amount(metric.value, unit)}: {good}",
            [],
        )
        value, limit, unit, bound, advice = len(alarm.back), CLEARING_RUNS, "", "min", ""
    fields = {"value": value, "limit": float(f"{limit:.4g}"), "bound": bound, "unit": unit or None}
    about = {"name": "regression", "kind": metric.kind, "metric": metric.name, "passed": False}
    return Check.model_validate(
        about | fields | {"detail": detail, "evidence": evidence, "advice": advice or None}
    )


def doubt(finding: MetricFinding, causes: Sequence[str]) -> Reason:
    name = finding.metric.name
    lead = "may have slowed" if name == "latency" else f"{name} may be worse"
    return Reason(what=f"{lead}: {_against_usual(finding)}", evidence=[*_evidence(finding), *causes])


def unconfirmed_check(finding: MetricFinding, causes: Sequence[str]) -> Check:
    """A large loss that re-runs could not settle. It is no failure yet, and must not pass."""
    metric, reason = finding.metric, doubt(finding, causes)
    return Check(
        name="regression",
        value=metric.value,
        passed=None,
        unit=metric.unit or None,
        kind=metric.kind,
        metric=metric.name,
        detail=reason.what,
        evidence=reason.evidence,
        advice="run it again once the board is cool and reachable",
    )


def ab_doubts(findings: Iterable[MetricFinding]) -> list[str]:
    """Why an A/B test that was due gave no answer."""
    tests = {finding.metric.name: ab for finding in findings if (ab := finding.tonight.ab)}
    if tests and all(ab.lost and not ab.olds for ab in tests.values()):
        return [_NO_AB]
    tests = {name: ab for name, ab in tests.items() if ab.olds or not ab.lost}  # a profile's figure has none
    open_ones = {name: len(ab.olds) for name, ab in tests.items() if ab.verdict == "undecided"}
    if not open_ones:
        return []
    pairs = max(open_ones.values())
    fix = (
        "raise ab_timeout" if pairs < FEWEST_PAIRS else "raise ab_timeout, or lower the noise with more runs"
    )
    return [f"the A/B test of the new files left {', '.join(open_ones)} undecided (pairs: {pairs}); {fix}"]


def other_basis(name: str, old: str | None, new: str | None) -> str:
    (was, old_size), (now, new_size) = described(name, old), described(name, new)
    if was.unit != now.unit:
        what = f"unit changed from '{was.unit}' to '{now.unit}'"
    elif old_size != new_size:
        what = f"labelled set changed from {old_size} samples to {new_size}"
    elif old == new:
        what = "labelled set has other inputs or labels"
    else:
        what = f"kind changed from {was.kind} ({was.better} is better) to {now.kind} ({now.better} is better)"
    return f"{name} is not compared with earlier runs, and its history starts afresh: its {what}"


def _amount(value: float, unit: str) -> str:
    return f"{value:.4g} {unit}".rstrip() if abs(value) < 10_000 else f"{value:.0f} {unit}".rstrip()


def _against_usual(finding: MetricFinding, value: float | None = None) -> str:
    value, usual, unit = (
        finding.metric.value if value is None else value,
        finding.tonight.usual,
        finding.metric.unit,
    )
    assert value is not None and usual is not None
    change = f" ({_as_ratio(value / usual) or f'{(value - usual) / abs(usual):+.1%}'})" if usual else ""
    return f"{_amount(value, unit)} against {_amount(usual, unit)}{change}"


def _as_ratio(ratio: float) -> str | None:
    """None for a change that is small enough to read as a percentage."""
    return times(ratio) if ratio >= _READS_AS_RATIO else None


def _evidence(finding: MetricFinding) -> list[str]:
    metric, tonight, ab = finding.metric, finding.tonight, finding.tonight.ab
    parts = []
    if finding.alarm and finding.alarm.stuck:
        parts.append("it used to switch between two levels, and has stuck at the worse one")
    if finding.alarm and finding.alarm.creep:
        parts.append(
            f"it crept: {CREEP_NEWEST} runs in a row are worse on average than the first {CREEP_OLDEST}"
        )
    elif finding.alarm and finding.alarm.mean is not None:
        parts.append("the runs since the board's setup changed are worse on average than those before")
    if tonight.reruns:
        reruns = " and ".join(_amount(rerun, "") for rerun in tonight.reruns)
        parts.append(f"re-runs gave {reruns} {metric.unit}".rstrip())
    if tonight.verdict == "suspect" and tonight.doubted and len(tonight.reruns) < RERUNS:
        parts.append("a re-run could not be measured")
    if ab and ab.verdict != "undecided":
        worse = "slower" if metric.name == "latency" else "worse"
        size = "" if ab.change is None else f"{_as_ratio(1 + ab.change) or f'{abs(ab.change):.1%}'} "
        outcome = f"{size}{worse}" if ab.verdict == "worse" else f"not clearly {worse}"
        parts.append(f"side by side, these files are {outcome} than the last good ones")
    return parts
