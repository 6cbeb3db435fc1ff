"""Finds and removes the old files that no verdict needs: logs, thumbnails, profiles and builds.

Records, voids, baselines and reports/objects/ are never touched. Nor is anything else in a run's folder.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from farm.history.index import Index, consult
from farm.history.record import RECORD_NAME, read_results
from farm.history.runs import run_starts
from farm.results import Run

PRUNED_NAME = "pruned"  # an empty file in a run's folder
# A run that has not ended may still be going, until it has written nothing for this long.
_ABANDONED = timedelta(days=7)
_BUILD = re.compile(r"\w+-[0-9a-f]{20}")


class OldRun(NamedTuple):
    folder: Path
    run: Run
    files: list[Path]


def is_pruned(folder: Path) -> bool:
    return (folder / PRUNED_NAME).exists()


def _tree(path: Path) -> Iterator[os.stat_result]:
    """Links are not followed, and what vanishes meanwhile is passed over."""
    for entry in (path, *(path.rglob("*") if path.is_dir() and not path.is_symlink() else ())):
        with suppress(OSError):
            yield entry.lstat()


def size_of(path: Path) -> int:
    return sum(status.st_size for status in _tree(path) if not stat.S_ISDIR(status.st_mode))


def last_written(path: Path) -> datetime:
    return datetime.fromtimestamp(max((status.st_mtime for status in _tree(path)), default=0), UTC)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _has_ended(folder: Path) -> bool:
    with (folder / RECORD_NAME).open("rb") as record:
        record.seek(max(0, record.seek(0, os.SEEK_END) - 4096))
        return b'{"event":"end"' in record.read()


def _may_be_running(folder: Path) -> bool:
    """Only a job writes the record and the logs. Its pages may be drawn again by anyone."""
    if _has_ended(folder):
        return False
    written = max(last_written(folder / name) for name in (RECORD_NAME, "logs"))
    return written > datetime.now(UTC) - _ABANDONED


def _last_good_runs(index: Index) -> set[str]:
    all_series = (stored.unpack() for stored in index.series())
    return {good.run for series in all_series for good in (series.last_good, series.last_passed) if good}


def old_runs(reports: Path, cutoff: datetime) -> Iterator[OldRun]:
    """Those that ended before `cutoff`, with what may go from each. The newest run stays whole."""
    last_good = consult(reports, _last_good_runs)
    for folder, start in run_starts(reports)[:-1]:
        if start.started >= cutoff or _may_be_running(folder):
            continue
        found = read_results(folder / RECORD_NAME, lambda _: None)
        if found is None or (found[0].finished or start.started) >= cutoff:
            continue
        names = ["logs"]
        # An acceptance test keeps its sheet, and what that shows.
        if start.kind != "accept":
            names += ["thumbnails"] if folder.name in last_good else ["thumbnails", "profiles"]
        yield OldRun(folder, found[0], [folder / name for name in names if os.path.lexists(folder / name)])


def old_builds(reports: Path, cutoff: datetime) -> Iterator[Path]:
    """Those unused since `cutoff`, and since any running job began. Each is locked while it is yielded."""
    running = [start.started for folder, start in run_starts(reports) if _may_be_running(folder)]
    unused_since = min([cutoff, *running])
    for folder in sorted((reports / "builds").glob("*/")):
        if _BUILD.fullmatch(folder.name):
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
                if last_written(folder) < unused_since:
                    yield folder
