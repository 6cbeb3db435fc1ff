"""Stored series as people look at them: run by run, with the runs that form the baseline marked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from farm.errors import UsageError
from farm.history.baselines import Accepted, read_accepted
from farm.history.index import Index, Stored
from farm.history.record import Warn, read_run
from farm.history.series import Series
from farm.host.user import user_name
from farm.results import LatencyVerdict, Record, Status, Verdict, Void
from farm.stats.tracker import Point, Tracker
from farm.text import did_you_mean, printable


class PastRun(Record):
    run: str
    started: datetime
    board: str
    status: Status
    ms: float | None
    verdict: LatencyVerdict | None
    baseline: Literal["in", "outlier", "too new"] | None = None


class SeriesView(Record):
    """Where a series stands. The baseline is the one that its next run will be held against."""

    case: str
    board: str
    unit_id: str | None
    series: str
    status: Status
    ms: float | None  # of the newest valid run
    state: Literal["learning", "watching", "frozen"]
    baseline_ms: float | None
    detectable_change: float | None
    first_bad_run: str | None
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
        self.members[point.run] = point.ms
        super().settle(point)

    def role(self, run: str) -> Literal["in", "outlier", "too new"] | None:
        baseline = self.baseline()
        is_waiting = any(point.run == run for point in self.waiting)
        if baseline is None:
            return "in" if is_waiting or run in self.members else None
        if run in self.members:
            return "in" if baseline.kept[0] <= math.log(self.members[run]) <= baseline.kept[1] else "outlier"
        return "too new" if is_waiting else None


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
    tracker = series.tracker
    baseline, alarm = tracker.baseline(), tracker.alarm
    return SeriesView(
        case=series.case,
        board=series.board,
        unit_id=series.unit,
        series=stored.key,
        status=series.status,
        ms=series.recent[-1].ms if series.recent else None,
        state="frozen" if alarm and alarm.firm else "watching" if baseline else "learning",
        baseline_ms=alarm.from_ms if alarm else baseline.ms if baseline else tracker.usual_ms(),
        detectable_change=baseline.detectable_change if baseline else None,
        first_bad_run=alarm.first_bad.run if alarm else series.failing_since,
    )


def replay(index: Index, stored: Stored) -> SeriesView:
    view, tracker = summarise(stored), _ListingTracker()
    series = Series(tracker=tracker)
    view.runs, view.accepted = [], []
    for row in index.rows(stored.key):
        if entry := row.entry:
            series.add(row.source, entry)
            said = {name: getattr(entry, name) for name in ("board", "status", "ms", "verdict")}
            view.runs.append(PastRun(run=row.source, started=row.started, **said))
        else:
            series.accept()
            if event := read_accepted(index.reports / row.source, lambda _: None):
                view.accepted.append(event)
    for run in view.runs:
        run.baseline = tracker.role(run.run)
    return view


def baseline_event(index: Index, stored: Stored, why: str) -> Accepted | None:
    """The event that accepts a series' newest valid run, if it has one."""
    valid = [(row, row.entry.level) for row in index.rows(stored.key) if row.entry and row.entry.level]
    if not valid:
        return None
    row, ms = valid[-1]
    return Accepted(
        series=stored.key,
        case=stored.case,
        run=row.source,
        started=row.started,
        ms=ms,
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
