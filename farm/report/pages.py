"""Writes a run's report, and the pages that lead to all runs."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from farm.history.record import run_folders
from farm.report.attachments import Attachments
from farm.report.markdown import markdown_summary
from farm.report.render import render, replace_file
from farm.report.run_list import Digest, digest_of, record_stamp, store_digest
from farm.report.views.formatting import in_utc
from farm.report.views.status import failures_first
from farm.results import Run

PAGE_NAME = "index.html"
FEW_CASES = 4  # so few are shown open, and need no filter
# The logs of one page share a budget, so that a report of a thousand cases can still be mailed.
LOG_BUDGET = 2 << 20
MIN_LOG_BYTES, MAX_LOG_BYTES = 2 << 10, 32 << 10


def write_report(run: Run, folder: Path) -> Path:
    """Write `index.html` and `summary.md` into a run's folder, and return the page's path."""
    cases = failures_first(run.cases)
    troubled = sum(case.status != "passed" for case in cases)
    page = render(
        f"{run.kind}.html",
        run=run,
        took=(in_utc(run.finished) - in_utc(run.started)).total_seconds() if run.finished else None,
        cases=cases,
        few=len(cases) <= FEW_CASES,
        anchors={case.id: f"case-{number}" for number, case in enumerate(run.cases, 1)},
        attachments=Attachments(folder),
        passed_log_bytes=_log_bytes(len(cases)),
        troubled_log_bytes=_log_bytes(troubled),
    )
    replace_file(folder / PAGE_NAME, page)
    replace_file(folder / "summary.md", markdown_summary(run))
    # The record of an unfinished run may already hold more than `run` does.
    if run.finished and (stamp := record_stamp(folder)):
        store_digest(run, folder, stamp)
    return folder / PAGE_NAME


def _log_bytes(sharers: int) -> int:
    return min(max(LOG_BUDGET // max(sharers, 1), MIN_LOG_BYTES), MAX_LOG_BYTES)


class ListedRun(NamedTuple):
    name: str
    digest: Digest
    link: str | None  # None until its report is drawn


def write_index(reports: Path) -> None:
    """Write `index.html`, the list of all runs, and `latest.html`, which leads to the newest report."""
    with _one_writer(reports):
        runs = [_listed(folder) for folder in run_folders(reports)]
        runs.sort(key=lambda run: (run.digest.started, run.name), reverse=True)
        latest = next((run.link for run in runs if run.link), PAGE_NAME)
        replace_file(reports / PAGE_NAME, render("runs.html", runs=runs))
        replace_file(reports / "latest.html", render("latest.html", link=latest))


def _listed(folder: Path) -> ListedRun:
    drawn = os.access(folder / PAGE_NAME, os.F_OK)
    link = f"{quote(os.fsencode(folder.name))}/{PAGE_NAME}" if drawn else None
    return ListedRun(folder.name, digest_of(folder), link)


@contextlib.contextmanager
def _one_writer(reports: Path) -> Iterator[None]:
    """Keep a slow process from putting an older list over a newer one, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(reports, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
