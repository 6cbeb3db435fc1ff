"""Turns a trend's verdict into a failed check or a warning, in words."""

import math
import shlex
from pathlib import Path

from farm.results import CaseResult, Check, Trend
from farm.stats.confirm import RERUNS
from farm.stats.paired import log_ratio
from farm.stats.tracker import CLEARING_RUNS, Alarm
from farm.text import shown


def announce(result: CaseResult, trend: Trend, alarm: Alarm | None, reports: Path, *, fail: bool) -> None:
    if trend.verdict == "suspect":
        result.warnings.append(f"may have slowed: {_slowdown(result, trend)}")
    if trend.verdict != "regressed" or alarm is None:
        return
    ms = result.typical_ms
    if alarm.back:
        advice = f"{len(alarm.back)} of the {CLEARING_RUNS} good runs in a row that clear it"
        message = f"regressed earlier, and back at {ms:.4g} ms: {advice}"
        check = Check(
            name="regression",
            value=len(alarm.back),
            limit=CLEARING_RUNS,
            passed=False,
            bound="min",
            detail=advice,
        )
    else:
        advice = f"if this is meant, run: {_accept_command(result, reports)}"
        message = f"regressed: {_slowdown(result, trend)}; {advice}"
        limit = float(f"{alarm.limit_ms:.4g}")
        check = Check(name="regression", value=ms, limit=limit, passed=False, bound="max", unit="ms")
    if fail:
        result.checks.append(check)
        result.status = "failed"
        result.reason = f"{result.reason}; {message}" if result.reason else message
    else:
        result.warnings.append(message)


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
