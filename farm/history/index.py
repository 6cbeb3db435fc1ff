"""The SQLite index of a reports folder. It holds nothing that the records do not, and is rebuilt at need.

A source is a run's record or an accepted change. Each gives rows to some series, and a series is stored
as its rows leave it. So a new run costs one step a series, however long the history; any other change
replays the series that it touches.
"""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from filelock import FileLock

from farm.history import baselines
from farm.history.entry import IndexedCase, series_of
from farm.history.record import (
    DAMAGE,
    RECORD_NAME,
    VOID_NAME,
    read_results,
    read_start,
    run_folders,
    run_order,
)
from farm.history.series import Series
from farm.results import Run, Status

INDEX_NAME = "index.sqlite"

_VERSION = 9  # raise it when the tables, a stored class or the method changes
_TABLES = f"""
BEGIN;
CREATE TABLE sources (id INTEGER PRIMARY KEY, name TEXT UNIQUE, stamp TEXT, position TEXT,
                      scope TEXT, warnings TEXT);
CREATE INDEX in_order ON sources (position);
CREATE TABLE rows (source INTEGER, series TEXT, data TEXT, PRIMARY KEY (source, series)) WITHOUT ROWID;
CREATE TABLE series (key TEXT PRIMARY KEY, position TEXT, checksum INTEGER, names TEXT, state BLOB);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

T = TypeVar("T")


class Stored(NamedTuple):
    """A series as the index holds it: enough to find it by, and the rest still packed."""

    key: str
    position: str
    case: str
    board: str
    family: str
    unit: str | None
    kept_files: list[str]
    shapes: str | None
    has_input: bool
    status: Status
    state: bytes

    def unpack(self) -> Series:
        return Series.unpacked(self.state)


class IndexRow(NamedTuple):
    position: str
    source: str  # a run's folder, or the file of an accepted change
    entry: IndexedCase | None  # None for an accepted change

    @property
    def started(self) -> datetime:
        return _started_of(self.position)


class Index:
    def __init__(self, reports: Path, database: sqlite3.Connection) -> None:
        self.reports = reports
        self._database = database

    def warnings(self) -> list[str]:
        found = self._database.execute("SELECT warnings FROM sources WHERE warnings != '[]' ORDER BY name")
        warnings = [warning for (packed,) in found for warning in json.loads(packed)]
        query = "SELECT name FROM sources WHERE position LIKE '0%' AND scope IS NOT NULL ORDER BY position"
        if ahead := [name for (name,) in self._database.execute(query)]:
            more = f" and {len(ahead) - 1} more" if ahead[1:] else ""
            warnings.append(
                f"runs dated in the future count as the oldest: {ahead[0]}{more}; "
                "check this computer's clock, or set them aside with `farm void`"
            )
        return warnings

    def newest_counted(self, *, but: str, scope: str | None = None) -> Run | None:
        """The newest run that feeds the history; with a scope, the newest of that scope that finished."""
        query = """SELECT name FROM sources WHERE name != ? AND scope = coalesce(?, scope)
                   ORDER BY position DESC LIMIT 1"""
        packed = None if scope is None else json.dumps(scope)
        found = self._database.execute(query, (but, packed)).fetchone()
        return read_start(self.reports / found[0] / RECORD_NAME, lambda _: None) if found else None

    def series(self) -> list[Stored]:
        """Every series, the one that ran last at the end."""
        found = self._database.execute("SELECT * FROM series")
        return sorted(map(_checked, found), key=lambda stored: stored.position)

    def rows(self, key: str, after: str = "") -> Iterator[IndexRow]:
        """The rows of a series in order. A run that was copied under a second name counts once."""
        query = """SELECT position, name, data FROM sources CROSS JOIN rows ON source = id
                   WHERE series = ? AND position > ? ORDER BY position, length(name), name"""
        for position, name, data in self._database.execute(query, (key, after)).fetchall():
            if position != after:
                yield IndexRow(position, name, IndexedCase.unpacked(data) if data else None)
            after = position

    def update(self) -> None:
        """Catch up with the folder."""
        database = self._database
        if database.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
            if database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise sqlite3.DatabaseError("the index is of another version")
            database.executescript(_TABLES)
        present = dict(_source_stamps(self.reports))
        known = {
            name: "" if _has_moved(position) else stamp
            for name, stamp, position in database.execute("SELECT name, stamp, position FROM sources")
        }
        earliest: dict[str, str] = {}
        with database:
            for name in sorted(known.keys() | present.keys()):
                if known.get(name) != present.get(name):
                    for key, position in self._replace(name, present.get(name)):
                        earliest[key] = min(position, earliest.get(key, position))
            for key, position in earliest.items():
                self._advance(key, position)

    def _replace(self, name: str, stamp: str | None) -> list[tuple[str, str]]:
        """Read a source again, or forget it, and return the series and position of each row that changed."""
        database = self._database
        query = "SELECT series, position, data FROM sources CROSS JOIN rows ON source = id WHERE name = ?"
        old = set(database.execute(query, (name,)))
        database.execute("DELETE FROM rows WHERE source = (SELECT id FROM sources WHERE name = ?)", (name,))
        database.execute("DELETE FROM sources WHERE name = ?", (name,))
        new = set()
        if stamp is not None:
            warnings: list[str] = []
            position, scope, rows = read_source(self.reports, name, warnings)
            # A failure to read may pass while the file stays as it is, so such a source is read again.
            stamp = "" if warnings else stamp
            source = database.execute(
                "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?, ?)",
                (name, stamp, position, scope, json.dumps(warnings)),
            ).lastrowid
            database.executemany(
                "INSERT INTO rows VALUES (?, ?, ?)", [(source, *r) for r in sorted(rows.items())]
            )
            new = {(key, position, data) for key, data in rows.items()}
        return [(key, position) for key, position, _ in old ^ new]

    def _advance(self, key: str, changed_at: str) -> None:
        database = self._database
        found = database.execute("SELECT * FROM series WHERE key = ?", (key,)).fetchone()
        series, position = Series(), ""
        if found and (stored := _checked(found)).position < changed_at:
            series, position = stored.unpack(), stored.position
        for row in self.rows(key, after=position):
            position = row.position
            series.add(row.source, row.entry)
        if not series.case:
            database.execute("DELETE FROM series WHERE key = ?", (key,))
            return
        names = json.dumps([getattr(series, name) for name in Stored._fields[2:-1]])
        state = series.packed()
        database.execute(
            "INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?, ?)",
            (key, position, _checksum(key, position, names, state), names, state),
        )


def _checksum(key: str, position: str, names: str, state: bytes) -> int:
    # SQLite notices damage to its own structure, but not to what it stores.
    return zlib.crc32(state, zlib.crc32((key + position + names).encode()))


def _checked(columns: tuple[str, str, int, str, bytes]) -> Stored:
    key, position, checksum, names, state = columns
    if checksum != _checksum(key, position, names, state):
        raise sqlite3.DatabaseError("a series is damaged")
    return Stored._make([key, position, *json.loads(names), state])


def consult(reports: Path, question: Callable[[Index], T]) -> T:
    """Bring the index up to date and put a question to it.

    A damaged index is rebuilt. Where none can be written, one is built in memory.
    """
    path = reports / INDEX_NAME
    try:
        reports.stat()  # or the lock would create the folder
        # SQLite's own locks would not cover one process replacing a damaged index under another.
        with FileLock(reports / ".index.lock"):
            try:
                return _ask(reports, path, question)
            except (sqlite3.Error, *DAMAGE):
                for suffix in ("-journal", ""):
                    path.with_name(path.name + suffix).unlink(missing_ok=True)
                return _ask(reports, path, question)
    except (OSError, sqlite3.Error):
        return _ask(reports, ":memory:", question)


def _ask(reports: Path, path: Path | str, question: Callable[[Index], T]) -> T:
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = NORMAL")
        index = Index(reports, database)
        index.update()
        return question(index)


def _position_of(started: datetime, name: str) -> str:
    """Text that sorts as history runs: by start time, and an accepted change just after its run."""
    is_past, moment = run_order(started)
    return f"{is_past:d} {moment.isoformat(timespec='microseconds')} {name!a}"


def _started_of(position: str) -> datetime:
    return datetime.fromisoformat(position.split(" ")[1])


def _has_moved(position: str) -> bool:
    """Whether the clock has passed a run that was dated ahead, or gone back before one that was not."""
    return bool(position) and run_order(_started_of(position))[0] != position.startswith("1")


def scope_of(run: Run) -> str:
    """The same for runs that were asked for the same cases. Only the demo's title sets it apart."""
    return f"{run.title}: {run.scope}" if run.title else run.scope


def _source_stamps(reports: Path) -> Iterator[tuple[str, str]]:
    """Each source's name, and text that changes when its file does."""
    files = {folder.name: folder / RECORD_NAME for folder in run_folders(reports)}
    files |= {f"{baselines.FOLDER}/{path.name}": path for path in reports.glob(f"{baselines.FOLDER}/*.json")}
    for name in filter(str.isprintable, files):
        with suppress(OSError):
            status, is_void = files[name].stat(), os.access(reports / name / VOID_NAME, os.F_OK)
            yield name, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {is_void}"


class Source(NamedTuple):
    position: str = ""
    scope: str | None = None  # as JSON, of a run that feeds the history; "null" if it did not finish
    rows: Mapping[str, str] = {}  # by series


def read_source(reports: Path, name: str, warnings: list[str]) -> Source:
    if "/" in name:
        event = baselines.read_accepted(reports / name, warnings.append)
        if event is None:
            return Source()
        return Source(_position_of(event.started, f"~{name}"), None, {event.series: ""})
    record = reports / name / RECORD_NAME
    run = read_start(record, warnings.append)
    if run is None or not run.rules.feeds_history or not run.history or run.void:
        return Source()
    run, cases = read_results(record, warnings.append) or (run, [])
    return counted_source(
        run, {series_of(case): IndexedCase.of(case, offset).packed() for offset, case in cases}
    )


def counted_source(run: Run, rows: Mapping[str, str]) -> Source:
    """Of a run that feeds the history."""
    scope = scope_of(run) if run.finished and not run.interrupted else None
    return Source(_position_of(run.started, run.run), json.dumps(scope), rows)
