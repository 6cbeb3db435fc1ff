"""Stored series as people look at them: run by run, with the runs that form the baseline marked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from farm.errors import UsageError
from farm.history.baselines import Accepted, AcceptedFigure, read_accepted
from farm.history.entry import described
from farm.history.index import Index, Stored
from farm.history.record import Warn, read_run
from farm.history.series import Series, Standing
from farm.host.user import user_name
from farm.results import Record, Status, Verdict, Void
from farm.results.metrics import Better
from farm.results.trend import TrendVerdict
from farm.stats.baseline_state import Point
from farm.stats.scale import Scale
from farm.stats.tracker import Tracker
from farm.text import did_you_mean, printable

State = Literal["learning", "watching", "frozen"]


class PastFigure(Record):
    value: float
    unit: str
    verdict: TrendVerdict | None


class MetricView(Record):
    value: float | None  # of the newest valid run
    unit: str
    better: Better
    state: State
    baseline: float | None
    detectable_change: float | None
    first_bad_run: str | None


class PastRun(Record):
    run: str
    started: datetime
    board: str
    status: Status
    ms: float | None
    verdict: TrendVerdict | None
    baseline: Literal["in", "outlier", "too new"] | None = None
    metrics: dict[str, PastFigure]


class SeriesView(Record):
    """Where a series stands. The baseline is the one that its next run will be held against."""

    case: str
    board: str
    unit_id: str | None
    series: str
    status: Status
    ms: float | None  # of the newest valid run
    state: State  # `frozen` if any metric is
    baseline_ms: float | None
    detectable_change: float | None
    first_bad_run: str | None
    metrics: dict[str, MetricView]  # all but latency
    runs: list[PastRun] | None = None
    accepted: list[Accepted] | None = None


class AcceptanceView(Record):
    run: str
    started: datetime
    serial: str
    board: str
    unit_id: str | None
    operator: str
    verdict: Verdict
    report: str
    lot: str | None = None
    void: Void | None = None


@dataclass
class _ListingTracker(Tracker):
    members: dict[str, float] = field(default_factory=dict)

    def restart(self, points: Iterable[Point]) -> None:
        self.members = {}
        super().restart(points)

    def settle(self, point: Point) -> None:
        self.members[point.run] = self.scale.score(point.value)
        super().settle(point)

    def role(self, run: str) -> Literal["in", "outlier", "too new"] | None:
        baseline = self.baseline()
        is_waiting = any(point.run == run for point in self.waiting + self.slower)
        if baseline is None:
            return "in" if is_waiting or run in self.members else None
        if run in self.members:
            return "in" if baseline.kept[0] <= self.members[run] <= baseline.kept[1] else "outlier"
        return "too new" if is_waiting else None


class _ListingSeries(Series):
    def new_tracker(self, scale: Scale) -> Tracker:
        return _ListingTracker(scale)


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


def summarise(stored: Stored) -> SeriesView:
    series = stored.unpack()
    metrics = {name: _metric_view(series, name) for name in series.tracks}
    latency = metrics.pop("latency", None)
    states = {view.state for view in (latency, *metrics.values()) if view}
    leading = latency or next(iter(metrics.values()), None)
    bad = [alarm.first_bad.run for alarm in series.alarms.values()]
    bad += [onset.first_bad.run for onset in series.failing.values()]
    return SeriesView(
        case=series.case,
        board=series.board,
        unit_id=series.unit,
        series=stored.key,
        status=series.status,
        ms=latency.value if latency else None,
        state="frozen" if "frozen" in states else leading.state if leading else "learning",
        baseline_ms=latency.baseline if latency else None,
        detectable_change=latency.detectable_change if latency else None,
        first_bad_run=min(bad, default=None),
        metrics=metrics,
    )


def _metric_view(series: Series, name: str) -> MetricView:
    track, points = series.tracks[name], series.points(name)
    standing, alarm, (metric, _) = Standing.of(track), track.tracker.alarm, described(name, track.basis)
    is_watched = track.quality or standing.detectable_change
    return MetricView(
        value=points[-1].value if points else None,
        unit=metric.unit,
        better=metric.better,
        state="frozen" if alarm and alarm.firm else "watching" if is_watched else "learning",
        baseline=alarm.usual if alarm else standing.usual,
        detectable_change=standing.detectable_change,
        first_bad_run=alarm.first_bad.run if alarm else None,
    )


def replay(index: Index, stored: Stored) -> SeriesView:
    series, rows, accepted = _ListingSeries(), [], []
    for row in index.rows(stored.key):
        if row.entry:
            series.add(row.source, row.entry)
            rows.append((row, row.entry))
        else:
            series.accept()
            if event := read_accepted(index.reports / row.source, lambda _: None):
                accepted.append(event)
    tracker = series.tracks["latency"].costs if "latency" in series.tracks else None
    runs = []
    for row, entry in rows:
        latency = entry.figures.get("latency")
        others = {
            name: PastFigure(
                value=figure.value, unit=described(name, figure.basis)[0].unit, verdict=figure.verdict
            )
            for name, figure in entry.figures.items()
            if name != "latency"
        }
        runs.append(
            PastRun(
                run=row.source,
                started=row.started,
                board=entry.board,
                status=entry.status,
                ms=latency.value if latency else None,
                verdict=latency.verdict if latency else None,
                baseline=tracker.role(row.source) if isinstance(tracker, _ListingTracker) else None,
                metrics=others,
            )
        )
    return summarise(stored).model_copy(update={"runs": runs, "accepted": accepted})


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


def acceptances(folders: list[Path], serial: str, warn: Warn) -> list[AcceptanceView]:
    """Every acceptance test of a serial number, oldest first."""
    views, serials = [], set()
    for folder in folders:
        try:
            run = read_run(folder)
        except UsageError as error:
            warn(str(error))
            continue
        if unit := run.acceptance:
            serials.add(unit.serial)
            if unit.serial.casefold() == serial.strip().casefold():
                facts = unit.model_dump(include={"serial", "board", "unit_id", "operator", "lot"})
                report = str(folder / "index.html")
                views.append(
                    AcceptanceView(
                        run=run.run,
                        started=run.started,
                        verdict=run.verdict,
                        report=report,
                        void=run.void,
                        **facts,
                    )
                )
    if not views:
        raise UsageError(f"--serial {serial}: no acceptance record has it; {did_you_mean(serial, serials)}")
    return views
