"""Writes a run's report, and the pages that lead to all runs."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, in_utc, read_run
from farm.report.attachments import Attachments
from farm.report.dashboard import dashboard
from farm.report.job_page import page_of
from farm.report.links import PAGE_NAME, RunLinks, anchor
from farm.report.render import in_pieces, render, replace_file
from farm.report.summaries import lab_of, listed_runs, record_stamp, store_summaries
from farm.report.views.lab import StandingTrouble
from farm.report.views.status import failures_first
from farm.report.views.trends import charted_runs
from farm.results import Run
from farm.results.run import job_folder, job_module

__all__ = ["PAGE_NAME", "write_index", "write_report"]

FEW_CASES = 4  # so few are shown open, and need no filter
# The logs of one page share a budget, so that a report of a thousand cases can still be mailed.
LOG_BUDGET = 2 << 20
MIN_LOG_BYTES, PASSED_LOG_BYTES, TROUBLED_LOG_BYTES = 2 << 10, 32 << 10, 256 << 10


def write_report(run: Run, folder: Path) -> Path:
    """Write `index.html` and `summary.md` into a run's folder, and return the page's path."""
    with _one_writer(folder):
        _draw(run, folder)
    # The record of an unfinished run may already hold more than `run` does.
    if run.finished and (stamp := record_stamp(folder)):
        store_summaries(run, folder, stamp)
    return folder / PAGE_NAME


def _draw(run: Run, folder: Path) -> None:
    cases, links = failures_first(run.cases), RunLinks(folder.parent, "../")
    shared = {
        "page": page_of(run, folder),
        "run": run,
        "cases": cases,
        "standing": _still_standing(run, folder),
    }
    html = in_pieces(
        f"jobs/{job_folder(run.kind)}/page.html" if job_module(run.kind) else "report.html",
        **shared,
        took=(in_utc(run.finished) - in_utc(run.started)).total_seconds() if run.finished else None,
        few=len(cases) <= FEW_CASES,
        anchors={case.id: anchor(case.id) for case in cases},
        links=links,
        undrawn=sorted(past for past in charted_runs(cases) - {run.run} if not links.to(past)),
        attachments=Attachments(folder),
        passed_log_bytes=_log_bytes(len(cases), PASSED_LOG_BYTES),
        troubled_log_bytes=_log_bytes(sum(case.status != "passed" for case in cases), TROUBLED_LOG_BYTES),
    )
    replace_file(folder / PAGE_NAME, html)
    replace_file(folder / "summary.md", render("summary.md", **shared))


def _log_bytes(sharers: int, most: int) -> int:
    return min(max(LOG_BUDGET // max(sharers, 1), MIN_LOG_BYTES), most)


def _still_standing(run: Run, folder: Path) -> list[StandingTrouble]:
    """The trouble of earlier runs that a selection did not look at again."""
    if not run.rules.feeds_history or not run.scope or not run.cases:
        return []
    earlier = [old for old in listed_runs(folder.parent) if old.started and old.started < in_utc(run.started)]
    seen = {case.id for case in run.cases if case.status in ("passed", "failed")}
    tried = {case.id for case in run.cases if case.status != "skipped"}
    problems = (case.failure or case.fault for case in lab_of(earlier).current)
    return [
        problem
        for problem in problems
        if problem and problem.brief.id not in (seen if problem.brief.status.tone == "bad" else tried)
    ]


def write_index(reports: Path) -> None:
    """Write `index.html`, the dashboard, and `latest.html`, which leads to the newest report."""
    with _one_writer(reports):
        runs = listed_runs(reports)
        for run in runs:
            if run.summary.is_open:
                _catch_up(run.folder)
        links = RunLinks(reports)
        # Where the newest run has no page, an older one would show a state that has passed.
        newest = [run for run in runs if run.may_be_latest] or [
            run for run in runs if run.summary.void is None
        ]
        latest = links.to(newest[0].name) if newest else None
        replace_file(reports / "latest.html", render("latest.html", link=latest or PAGE_NAME))
        replace_file(reports / PAGE_NAME, dashboard(reports, runs, links))


def _catch_up(folder: Path) -> None:
    """A killed run's page was drawn at its start. Give it the cases that finished."""
    with contextlib.suppress(OSError, UsageError), _one_writer(folder):
        if (folder / RECORD_NAME).stat().st_mtime_ns > (folder / PAGE_NAME).stat().st_mtime_ns:
            _draw(read_run(folder), folder)


@contextlib.contextmanager
def _one_writer(folder: Path) -> Iterator[None]:
    """Keep a slow process from putting an older page over a newer one, where the file system has locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
