"""The files that the index is built from: records, and accepted changes."""

import json
import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from farm.history import baselines
from farm.history.entry import Entry, series_of
from farm.history.record import RECORD_NAME, VOID_NAME, read_results, read_start
from farm.history.times import run_order
from farm.results import Run

ACCEPTED = "baseline"


def position_of(started: datetime, name: str) -> str:
    """Text that sorts as history runs: by start time, and an accepted change just after its run."""
    is_past, moment = run_order(started)
    return f"{is_past:d} {moment.isoformat(timespec='microseconds')} {name!a}"


def started_of(position: str) -> datetime:
    return datetime.fromisoformat(position.split(" ")[1])


def has_moved(position: str) -> bool:
    """Whether the clock has passed a run that was dated ahead, or gone back before one that was not."""
    return bool(position) and run_order(started_of(position))[0] != position.startswith("1")


def scope_of(run: Run) -> str:
    """The same for runs that were asked for the same cases. Only the demo's title sets it apart."""
    return f"{run.title}: {run.scope}" if run.title else run.scope


def source_stamps(reports: Path) -> dict[str, str]:
    """Each source's name, and text that changes when its file does."""
    files = {name: f"{name}/{RECORD_NAME}" for name in _names(reports)}
    events = (f"{baselines.FOLDER}/{name}" for name in _names(reports / baselines.FOLDER))
    files |= {name: name for name in events if name.endswith(".json")}
    stamps = {}
    for name, file in files.items():
        try:
            status = (reports / file).stat()
        except OSError:
            continue
        is_void = os.access(reports / name / VOID_NAME, os.F_OK)
        stamps[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {is_void}"
    return stamps


def _names(folder: Path) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return [entry.name for entry in entries if entry.name.isprintable()]
    except OSError:
        return []


class Source(NamedTuple):
    kind: str = ""
    position: str = ""
    scope: str | None = None  # as JSON, of a run that feeds the history; "null" if it did not finish
    rows: Mapping[str, str] = {}  # by series


def read_source(reports: Path, name: str, warnings: list[str]) -> Source:
    if "/" in name:
        event = baselines.read_accepted(reports / name, warnings.append)
        if event is None:
            return Source()
        return Source(ACCEPTED, position_of(event.started, f"~{name}"), None, {event.series: ""})
    record = reports / name / RECORD_NAME
    run = read_start(record, warnings.append)
    if run is None:
        return Source()
    if run.kind != "run" or not run.history or run.void:
        return Source(run.kind, position_of(run.started, run.run))
    run, cases = read_results(record, warnings.append) or (run, [])
    return counted_source(run, {series_of(case): Entry.of(case, offset).packed() for offset, case in cases})


def counted_source(run: Run, rows: Mapping[str, str]) -> Source:
    """Of a run that feeds the history."""
    scope = scope_of(run) if run.finished and not run.interrupted else None
    return Source(run.kind, position_of(run.started, run.run), json.dumps(scope), rows)
