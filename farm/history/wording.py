"""What history found, as checks and warnings that a person can act on."""

from collections.abc import Sequence

from farm.history.entry import described
from farm.history.trends import Finding
from farm.results import Check, Metric
from farm.stats.ab import FEWEST_PAIRS
from farm.stats.alarm import CLEARING_RUNS, Alarm
from farm.stats.confirm import RERUNS, level
from farm.stats.scale import Scale

_NO_AB = "no A/B test: the last good files are not kept, or could not be measured"


def regression_check(finding: Finding, alarm: Alarm, run: str, causes: Sequence[str]) -> Check:
    """The value beside the limit that it broke tonight. `causes` end the reason."""
    metric, night = finding.metric, finding.night
    assert metric.value is not None
    scale, sign = Scale.of(metric), 1 if metric.better == "lower" else -1
    value, unit, bound = level(metric.value, night.reruns), metric.unit, "max" if sign > 0 else "min"
    limit = alarm.first_limit if alarm.raised_in == run else alarm.limit
    detail = f"{_subject(metric)}regressed: " + "; ".join([_evidence(finding), *causes])
    if night.ab and night.ab.verdict == "worse" and night.ab.old is not None and night.ab.new is not None:
        value, limit = night.ab.new, scale.value(scale.score(night.ab.old) + scale.smallest_change)
    elif alarm.back or sign * (value - limit) <= 0:
        good = f"{len(alarm.back)} of the {CLEARING_RUNS} good runs in a row that clear it"
        detail = f"{_subject(metric)}regressed earlier, and back at {amount(metric.value, unit)}: {good}"
        value, limit, unit, bound = len(alarm.back), CLEARING_RUNS, "", "min"
    fields = {"value": value, "limit": float(f"{limit:.4g}"), "bound": bound, "unit": unit or None}
    about = {"name": "regression", "kind": metric.kind, "metric": metric.name}
    return Check.model_validate(about | fields | {"passed": False, "detail": detail})


def doubt(finding: Finding, causes: Sequence[str]) -> str:
    name = finding.metric.name
    lead = "may have slowed" if name == "latency" else f"{name} may be worse"
    return f"{lead}: " + "; ".join([_evidence(finding), *causes])


def ab_doubts(findings: Sequence[Finding]) -> list[str]:
    """Why an A/B test that was due gave no answer."""
    tests = {finding.metric.name: ab for finding in findings if (ab := finding.night.ab)}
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
    else:
        what = f"kind changed from {was.kind} ({was.better} is better) to {now.kind} ({now.better} is better)"
    return f"{name} is not compared with earlier runs, and its history starts afresh: its {what}"


def amount(value: float, unit: str) -> str:
    return f"{value:.4g} {unit}".rstrip() if abs(value) < 10_000 else f"{value:.0f} {unit}".rstrip()


def _subject(metric: Metric) -> str:
    return "" if metric.name == "latency" else f"{metric.name} "


def _evidence(finding: Finding) -> str:
    metric, night, ab = finding.metric, finding.night, finding.night.ab
    value, usual, unit = metric.value, night.usual, metric.unit
    assert value is not None and usual is not None
    change = f" ({(value - usual) / abs(usual):+.1%})" if usual else ""
    parts = [f"{amount(value, unit)} against {amount(usual, unit)}{change}"]
    if finding.alarm and finding.alarm.stuck:
        parts.append("it used to switch between two levels, and has stuck at the worse one")
    if night.reruns:
        parts.append(
            f"re-runs gave {' and '.join(amount(rerun, '') for rerun in night.reruns)} {unit}".rstrip()
        )
    if night.verdict == "suspect" and night.doubted and len(night.reruns) < RERUNS:
        parts.append("a re-run could not be measured")
    if ab and ab.verdict != "undecided":
        worse = "slower" if metric.name == "latency" else "worse"
        size = "" if ab.change is None else f"{abs(ab.change):.1%} "
        outcome = f"{size}{worse}" if ab.verdict == "worse" else f"not clearly {worse}"
        parts.append(f"side by side, these files are {outcome} than the last good ones")
    return "; ".join(parts)
