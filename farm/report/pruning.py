"""`farm prune`: frees old runs' files, and leaves each a page, so that no link leads nowhere."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from farm.history import prune as old
from farm.report.links import DIFFS, PAGE_NAME
from farm.report.pages import write_index, write_report
from farm.report.render import render, replace_file


class Freed(NamedTuple):
    kind: Literal["run", "build", "diff"]
    path: Path
    bytes: int


def prune(reports: Path, cutoff: datetime, *, dry_run: bool) -> Iterator[Freed]:
    """Each thing as it goes. It can be stopped at any point, and run again."""
    for stale in old.old_runs(reports, cutoff):
        if freed := _prune_run(stale, dry_run=dry_run):
            yield Freed("run", stale.folder, freed)
    for build in old.old_builds(reports, cutoff):
        yield Freed("build", build, _removed(build, dry_run=dry_run))
    for page in sorted((reports / DIFFS).glob("*.html")):
        if old.last_written(page) < cutoff:
            yield Freed("diff", page, _removed(page, dry_run=dry_run))
    if not dry_run:
        write_index(reports)


def _removed(path: Path, *, dry_run: bool) -> int:
    size = old.size_of(path)
    if not dry_run:
        old.remove(path)
    return size


def _prune_run(stale: old.OldRun, *, dry_run: bool) -> int:
    """An acceptance test's sheet is drawn again without its logs. Any other page gives way to a short one."""
    folder, run, files = stale
    page, freed = folder / PAGE_NAME, 0
    short = None if run.kind == "accept" else render("pruned.html", run=run, name=folder.name)
    if short:
        freed = max(old.size_of(page) - len(short.encode()), 0)
    was_pruned = old.is_pruned(folder)
    if short and not dry_run and (freed or not was_pruned):
        replace_file(page, short)
    freed += sum(_removed(path, dry_run=dry_run) for path in files)
    if not (dry_run or was_pruned):
        if not short:
            write_report(run, folder)
        (folder / old.PRUNED_NAME).touch()
    return freed
