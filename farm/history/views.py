"""Stored series as `farm history` gives them in JSON, and the accepted change that `farm baseline` writes."""

import math
from datetime import UTC, datetime
from typing import Any

from farm.errors import UsageError
from farm.history.baselines import Accepted, AcceptedFigure, read_accepted
from farm.history.entry import IndexedCase, described
from farm.history.index import Index, Stored
from farm.history.series import Series, Standing
from farm.host.user import user_name
from farm.stats.tracker import Tracker
from farm.text import did_you_mean, printable

View = dict[str, Any]


def select(stored: list[Stored], name: str | None, board: str | None) -> list[Stored]:
    """The series of a case id, or of all the cases of a benchmark."""
    if board is not None:
        boards = {series.board for series in stored}
        if board not in boards:
            raise UsageError(f"--board {board}: no stored run has this board; {did_you_mean(board, boards)}")
        stored = [series for series in stored if series.board == board]
    if name is None:
        return stored
    chosen = [series for series in stored if name in (series.case, series.case.partition("[")[0])]
    if not chosen:
        hint = did_you_mean(name, (series.case for series in stored))
        raise UsageError(f"{name}: no stored run has this case; {hint}")
    return chosen


def newest_of_each_case(stored: list[Stored]) -> list[Stored]:
    return list({series.case: series for series in stored}.values())


def summarise(stored: Stored) -> View:
    """Where a series stands. Each baseline is the one that its next run will be held against."""
    series = stored.unpack()
    metrics = {name: _metric_view(series, name) for name in series.tracks}
    latency = metrics.pop("latency", {})
    states = [view["state"] for view in (latency, *metrics.values()) if view] or ["learning"]
    bad = [view["first_bad_run"] for view in (latency, *metrics.values()) if view.get("first_bad_run")]
    bad += [onset.first_bad.run for onset in series.failing.values()]
    return {
        "case": series.case,
        "board": series.board,
        "unit_id": series.unit,
        "series": stored.key,
        "status": series.status,
        "ms": latency.get("value"),
        "state": "frozen" if "frozen" in states else states[0],
        "baseline_ms": latency.get("baseline"),
        "detectable_change": latency.get("detectable_change"),
        "first_bad_run": min(bad, default=None),
        "metrics": metrics,
        "runs": None,
        "accepted": None,
    }


def _metric_view(series: Series, name: str) -> View:
    track, points = series.tracks[name], series.points(name)
    standing, alarm, (metric, _) = Standing.of(track), track.tracker.alarm, described(name, track.basis)
    is_watched = track.quality or standing.detectable_change
    return {
        "value": points[-1].value if points else None,
        "unit": metric.unit,
        "better": metric.better,
        "state": "frozen" if alarm and alarm.firm else "watching" if is_watched else "learning",
        "baseline": alarm.usual if alarm else standing.usual,
        "detectable_change": standing.detectable_change,
        "first_bad_run": alarm.first_bad.run if alarm else None,
    }


def replay(index: Index, stored: Stored) -> View:
    """The summary, with each run and each accepted change."""
    series, runs, accepted = Series(), [], []
    for row in index.rows(stored.key):
        series.add(row.source, row.entry)
        if entry := row.entry:
            metrics = _figures(entry)
            latency = metrics.pop("latency", {})
            about = {"run": row.source, "started": row.started, "board": entry.board, "status": entry.status}
            runs.append(
                about | {"ms": latency.get("value"), "verdict": latency.get("verdict"), "metrics": metrics}
            )
        elif event := read_accepted(index.reports / row.source, lambda _: None):
            accepted.append(event.model_dump(mode="json"))
    roles = _roles(series.tracks["latency"].costs if "latency" in series.tracks else None)
    runs = [run | {"baseline": roles.get(str(run["run"]))} for run in runs]
    return summarise(stored) | {"runs": runs, "accepted": accepted}


def _figures(entry: IndexedCase) -> dict[str, View]:
    return {
        name: {
            "value": figure.value,
            "unit": described(name, figure.basis)[0].unit,
            "verdict": figure.verdict,
        }
        for name, figure in entry.figures.items()
    }


def _roles(tracker: Tracker | None) -> dict[str, str]:
    """What each run is to the baseline of a tracker that has just been replayed."""
    if tracker is None:
        return {}
    baseline = tracker.baseline()
    low, high = baseline.kept if baseline else (-math.inf, math.inf)
    members = zip(tracker.replayed_runs, tracker.settled, strict=True)
    waiting = {point.run: "too new" if baseline else "in" for point in tracker.waiting + tracker.slower}
    return waiting | {run: "in" if low <= score <= high else "outlier" for run, score in members}


def baseline_event(index: Index, stored: Stored, why: str) -> Accepted | None:
    """The event that accepts a series' newest sound run, if it has one."""
    sound = [(row, row.entry) for row in index.rows(stored.key) if row.entry and row.entry.sound]
    if not sound:
        return None
    row, entry = sound[-1]
    values = {name: figure.kept for name, figure in entry.figures.items()}
    return Accepted(
        series=stored.key,
        case=stored.case,
        run=row.source,
        started=row.started,
        ms=values.pop("latency", None),
        metrics={
            name: AcceptedFigure(value=value, unit=described(name, entry.figures[name].basis)[0].unit)
            for name, value in values.items()
        },
        why=printable(why),
        by=user_name(),
        at=datetime.now(UTC),
    )
