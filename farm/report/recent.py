"""The cases of the recent runs. Each run keeps them in a small file, so that its record is read once."""

import contextlib
import gzip
import json
import zlib
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from farm.history.record import RECORD_NAME, read_results
from farm.host.files import replacing
from farm.report.run_list import ListedRun, record_stamp
from farm.report.views.boards import BoardTable, Entry, table
from farm.report.views.brief import Brief
from farm.report.views.lab import Lab, Night, Result
from farm.results import Run

BRIEFS_NAME = "cases.json.gz"
BRIEFS_FORMAT = 1
# What the dashboard looks back over. These, and not the number of stored runs, set its cost and size.
MAX_NIGHTS = 30
MAX_RESULTS = 36_000
_RESULTS_A_FILE = 100  # opening a run's file is counted as so many


def lab_of(runs: Sequence[ListedRun]) -> Lab:
    """`runs` come newest first."""
    nightly = [run for run in runs if run.digest.kind == "run" and run.digest.history]
    return Lab(_recent(nightly, MAX_RESULTS), {run.name for run in runs if run.digest.void is not None})


def boards_of(lab: Lab, runs: Sequence[ListedRun]) -> BoardTable:
    """The newest figures of each case, from nightly runs, comparisons and `farm bench` alike."""
    others = _recent([run for run in runs if run.digest.kind in ("compare", "bench")], MAX_RESULTS // 6)
    measured = [result for case in lab.current if (result := case.last_measured)]
    measured += [Result(night, brief) for night in others for brief in night.briefs if brief.values]
    measured.sort(key=lambda result: result.night.started)
    return table({brief.id: Entry(brief, night.name) for night, brief in measured}.values())


def _recent(runs: Sequence[ListedRun], room: int) -> list[Night]:
    nights: list[Night] = []
    days: set[date] = set()
    for run in runs:
        if run.digest.void is not None or run.is_ahead or run.started is None:
            continue
        if room <= 0 or (run.started.date() not in days and len(days) == MAX_NIGHTS):
            break
        if briefs := _briefs_of(run.folder):
            nights.append(Night(run.name, run.started, briefs, run.digest.is_full))
            days.add(run.started.date())
        room -= max(len(briefs), _RESULTS_A_FILE)
    return nights[::-1]


def _briefs_of(folder: Path) -> list[Brief]:
    stamp = record_stamp(folder)
    # gzip's checksum stands in for a check of each field.
    with contextlib.suppress(OSError, EOFError, zlib.error, ValueError, TypeError, LookupError):
        stored = json.loads(gzip.decompress((folder / BRIEFS_NAME).read_bytes()))
        if stored["stamp"] == [BRIEFS_FORMAT, stamp]:
            shared = stored["shared"]
            return [
                Brief._make([*row, shared[units], shared[setup]]) for *row, units, setup in stored["rows"]
            ]
    found = read_results(folder / RECORD_NAME, lambda _: None)
    return store_briefs(found[0], folder, stamp) if found else []


def store_briefs(run: Run, folder: Path, stamp: str) -> list[Brief]:
    briefs = list({case.id: Brief.of(case) for case in run.cases}.values())
    shared: dict[tuple[tuple[str, str], ...], int] = {}
    rows = [
        [
            *brief[:-2],
            *(shared.setdefault(tuple(own.items()), len(shared)) for own in (brief.units, brief.setup)),
        ]
        for brief in briefs
    ]
    stored = {"stamp": [BRIEFS_FORMAT, stamp], "shared": list(map(dict, shared)), "rows": rows}
    # Another user's run may be read-only. It is then read again each time.
    with contextlib.suppress(OSError), replacing(folder / BRIEFS_NAME) as draft:
        draft.write_bytes(gzip.compress(json.dumps(stored).encode(), compresslevel=3, mtime=0))
    return briefs
