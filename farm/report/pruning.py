"""`farm prune`: frees the old logs, thumbnails, profiles and builds that no verdict needs.

Each run keeps a page, so that no link breaks. Records, voids, baselines and reports/objects/ are never
touched. Nor is anything else in a run's folder.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from farm.history.index import Index, consult
from farm.history.record import RECORD_NAME, read_results
from farm.history.runs import run_starts
from farm.report.links import DIFFS, PAGE_NAME
from farm.report.pages import write_index, write_report
from farm.report.render import render, replace_file
from farm.results import Run

_PRUNED_NAME = "pruned"  # an empty file in a run's folder
# A run that has not ended may still be going, until it has written nothing for this long.
_ABANDONED = timedelta(days=7)
_BUILD = re.compile(r"\w+-[0-9a-f]{20}")


class Freed(NamedTuple):
    kind: Literal["run", "build", "diff"]
    path: Path
    bytes: int


def prune(reports: Path, cutoff: datetime, *, dry_run: bool) -> Iterator[Freed]:
    """Each thing as it goes. It can be stopped at any point, and run again."""
    last_good = consult(reports, _last_good_runs)
    for folder, run in _old_runs(reports, cutoff):
        if freed := _prune_run(folder, run, keep_profiles=folder.name in last_good, dry_run=dry_run):
            yield Freed("run", folder, freed)
    for build in _old_builds(reports, cutoff):
        yield Freed("build", build, _removed(build, dry_run=dry_run))
    for page in sorted((reports / DIFFS).glob("*.html")):
        if _last_written(page) < cutoff:
            yield Freed("diff", page, _removed(page, dry_run=dry_run))
    if not dry_run:
        write_index(reports)


def _removed(path: Path, *, dry_run: bool) -> int:
    size = _size_of(path)
    if not dry_run and path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif not dry_run:
        path.unlink(missing_ok=True)
    return size


def _prune_run(folder: Path, run: Run, *, keep_profiles: bool, dry_run: bool) -> int:
    """An acceptance test's sheet is drawn again without its logs. Any other page gives way to a short one."""
    names = (
        ["logs"]
        if run.rules.is_certificate
        else ["logs", "outputs", "thumbnails", *["profiles"] * (not keep_profiles)]
    )
    page, freed = folder / PAGE_NAME, 0
    short = None if run.rules.is_certificate else render("pruned.html", run=run, name=folder.name)
    if short:
        freed = max(_size_of(page) - len(short.encode()), 0)
    was_pruned = is_pruned(folder)
    if short and not dry_run and (freed or not was_pruned):
        replace_file(page, short)
    freed += sum(_removed(folder / name, dry_run=dry_run) for name in names)
    if not (dry_run or was_pruned):
        if not short:
            write_report(run, folder)
        (folder / _PRUNED_NAME).touch()
    return freed


def is_pruned(folder: Path) -> bool:
    return (folder / _PRUNED_NAME).exists()


def _tree(path: Path) -> Iterator[os.stat_result]:
    """Links are not followed, and what vanishes meanwhile is passed over."""
    for entry in (path, *(path.rglob("*") if path.is_dir() and not path.is_symlink() else ())):
        with suppress(OSError):
            yield entry.lstat()


def _size_of(path: Path) -> int:
    return sum(status.st_size for status in _tree(path) if not stat.S_ISDIR(status.st_mode))


def _last_written(path: Path) -> datetime:
    return datetime.fromtimestamp(max((status.st_mtime for status in _tree(path)), default=0), UTC)


def _may_be_running(folder: Path) -> bool:
    """Only a job writes the record and the logs. Its pages may be drawn again by anyone."""
    with (folder / RECORD_NAME).open("rb") as record:
        record.seek(max(0, record.seek(0, os.SEEK_END) - 4096))
        if b'{"event":"end"' in record.read():
            return False
    written = max(_last_written(folder / name) for name in (RECORD_NAME, "logs"))
    return written > datetime.now(UTC) - _ABANDONED


def _last_good_runs(index: Index) -> set[str]:
    all_series = (stored.unpack() for stored in index.series())
    return {good.run for series in all_series for good in (series.last_good, series.last_passed) if good}


def _old_runs(reports: Path, cutoff: datetime) -> Iterator[tuple[Path, Run]]:
    """Those that ended before `cutoff`. The newest run stays whole."""
    for folder, start in run_starts(reports)[:-1]:
        if start.started < cutoff and not _may_be_running(folder):
            found = read_results(folder / RECORD_NAME, lambda _: None)
            if found and (found[0].finished or start.started) < cutoff:
                yield folder, found[0]


def _old_builds(reports: Path, cutoff: datetime) -> Iterator[Path]:
    """Those unused since `cutoff`, and since any running job began. Each is locked while it is yielded."""
    running = [start.started for folder, start in run_starts(reports) if _may_be_running(folder)]
    unused_since = min([cutoff, *running])
    for folder in sorted((reports / "builds").glob("*/")):
        if _BUILD.fullmatch(folder.name):
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
                if _last_written(folder) < unused_since:
                    yield folder
