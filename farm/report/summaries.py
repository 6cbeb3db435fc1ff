"""What the dashboard needs of each run, cached beside its record so that no record is read twice.

The cache is two gzip members: the run's summary, then its cases'. Their checksums stand in for validation.
"""

import contextlib
import gzip
import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, NamedTuple

from farm.errors import UsageError
from farm.history.baselines import accepted_since
from farm.history.record import RECORD_NAME, VOID_NAME, in_utc, is_ahead, read_run, run_folders, run_order
from farm.host.files import replacing
from farm.report.job_page import cut_short, page_of
from farm.report.views.boards import BoardEntry, BoardTable, table
from farm.report.views.formatting import moment, run_time
from farm.report.views.lab import CaseSummary, Lab, Night, Result
from farm.report.views.status import PASSED, Tone
from farm.results import Run
from farm.results.run import JobRules, rules_of
from farm.text import printable

CACHE_NAME = "cases.json.gz"
_FORMAT = 3
_DAMAGE = (OSError, zlib.error, ValueError, TypeError, LookupError)
# What the dashboard looks back over. These, and not the number of stored runs, set its cost and size.
MAX_NIGHTS = 30
MAX_RESULTS = 36_000
_RESULTS_A_FILE = 100  # opening a run's file is counted as so many


@dataclass(frozen=True)
class RunSummary:
    tone: Tone
    headline: str
    kind: str = ""
    started: str = ""  # ISO 8601 in UTC, so that it sorts as text
    date: str = ""
    title: str = ""
    serial: str = ""
    board: str = ""
    label: str = ""
    lot: str = ""
    scope: str = ""
    branch: str = ""
    void: str | None = None  # why it was set aside
    history: bool = True
    is_full: bool = False  # it ran every case there was
    is_open: bool = False  # it was killed, or still runs
    releases: Sequence[dict[str, Any]] = ()  # the fields of each Deployment that read what its board holds

    @property
    def rules(self) -> JobRules:
        return rules_of(self.kind)


class ListedRun(NamedTuple):
    folder: Path
    summary: RunSummary
    started: datetime | None
    is_ahead: bool  # dated in the future

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return "acceptance" if self.summary.rules.is_certificate else self.summary.kind

    @property
    def may_be_latest(self) -> bool:
        """Not if it is void, or is a selection outside the history, as when a failure is reproduced."""
        run = self.summary
        return run.void is None and not (run.rules.feeds_history and not run.history and run.scope)

    @property
    def search_text(self) -> str:
        run = self.summary
        # A rejected unit's line counts checks that passed, and that must not make it a match for "passed".
        verdict = run.headline.partition(":")[0] if run.rules.is_certificate else run.headline
        marks = {"failed": run.tone == "bad", "selection": run.scope, "no-history": not run.history}
        words = [self.name, run.date, self.kind, verdict, run.title, run.serial, run.board]
        words += [run.label, run.lot, run.branch]
        return " ".join(filter(None, words + [word for word, holds in marks.items() if holds]))


def listed_runs(reports: Path) -> list[ListedRun]:
    """Every run, newest first. Those dated in the future, or not at all, come last."""
    runs = []
    for folder in run_folders(reports):
        summary = summary_of(folder)
        try:
            started = in_utc(datetime.fromisoformat(summary.started))
        except ValueError:
            started = None
        runs.append(ListedRun(folder, summary, started, started is not None and is_ahead(started)))
    dated = sorted(((run_order(run.started), run.name, run) for run in runs if run.started), reverse=True)
    return [run for *_, run in dated] + [run for run in runs if not run.started]


def lab_of(runs: Sequence[ListedRun]) -> Lab:
    """`runs` come newest first."""
    nightly = [run for run in runs if run.summary.rules.feeds_history and run.summary.history]
    nights = _recent(nightly, MAX_RESULTS)
    if nights:
        _mark_accepted(nights, runs[0].folder.parent)
    return Lab(nights, {run.name for run in runs if run.summary.void is not None})


def _mark_accepted(nights: list[Night], reports: Path) -> None:
    """A regression that `farm baseline` has accepted counts as a pass."""
    notes = {
        (e.run, e.case): f"accepted by {e.by}: {e.why}" for e in accepted_since(reports, nights[0].started)
    }
    accepted_in = {run for run, _ in notes}
    for night in (night for night in nights if night.name in accepted_in):
        for place, brief in enumerate(night.briefs):
            if brief.regressed and (note := notes.get((night.name, brief.id))):
                night.briefs[place] = brief._replace(rank=PASSED.rank, reason=note, regressed=False)


def boards_of(lab: Lab, runs: Sequence[ListedRun]) -> BoardTable:
    """The newest figures of each case, from nightly runs, comparisons and `farm bench` alike."""
    others = _recent([run for run in runs if run.summary.rules.ranks_boards], MAX_RESULTS // 6)
    measured = [
        case.latest if case.latest.brief.status.tone == "bad" else case.last_measured or case.latest
        for case in lab.current
    ]
    measured += [Result(night, brief) for night in others for brief in night.briefs]
    measured.sort(key=lambda result: result.night.started)
    return table({brief.id: BoardEntry(brief, night.name) for night, brief in measured}.values())


def _recent(runs: Sequence[ListedRun], room: int) -> list[Night]:
    nights: list[Night] = []
    days: set[date] = set()
    for run in runs:
        if run.summary.void is not None or run.is_ahead or run.started is None:
            continue
        if room <= 0 or (run.started.date() not in days and len(days) == MAX_NIGHTS):
            break
        if briefs := _briefs_of(run.folder):
            nights.append(Night(run.name, run.started, briefs, run.summary.is_full))
            days.add(run.started.date())
        room -= max(len(briefs), _RESULTS_A_FILE)
    return nights[::-1]


def summary_of(folder: Path) -> RunSummary:
    """The cached summary if it is up to date, else a fresh one. A damaged run gets one that says so."""
    stamp = record_stamp(folder)
    with contextlib.suppress(*_DAMAGE):
        return RunSummary(**_cached(folder, stamp)[0])
    try:
        return store_summaries(read_run(folder), folder, stamp)[0]
    except UsageError as error:
        # The list may be published, so it names no folder of this machine.
        problem = f"Cannot be read: {RECORD_NAME}{str(error).rpartition(RECORD_NAME)[2]}"
    started = run_time(folder.name)
    return RunSummary(
        "lab", problem, started=_sortable(started) if started else "", date=moment(started) if started else ""
    )


def _briefs_of(folder: Path) -> list[CaseSummary]:
    stamp = record_stamp(folder)
    with contextlib.suppress(EOFError, *_DAMAGE):
        shared, rows = json.loads(gzip.decompress(_cached(folder, stamp)[1]))
        return [CaseSummary._make([*row, shared[units], shared[setup]]) for *row, units, setup in rows]
    with contextlib.suppress(UsageError):
        return store_summaries(read_run(folder), folder, stamp)[1]
    return []


def _cached(folder: Path, stamp: str) -> tuple[dict[str, Any], bytes]:
    """The fields of the run's summary, and its cases still packed."""
    reader = zlib.decompressobj(zlib.MAX_WBITS | 16)
    stored_stamp, fields = json.loads(reader.decompress((folder / CACHE_NAME).read_bytes()))
    if stored_stamp != stamp or not reader.eof:
        raise ValueError("the cache is out of date")
    return fields, reader.unused_data


def _sortable(time: datetime) -> str:
    return in_utc(time).isoformat(timespec="microseconds")


def record_stamp(folder: Path) -> str:
    """A record only grows, so its size tells whether it changed. Its time would not survive a copy."""
    try:
        size = (folder / RECORD_NAME).stat().st_size
    except OSError:
        return ""
    return f"{_FORMAT}:{size}" + (":void" if (folder / VOID_NAME).exists() else "")


def store_summaries(run: Run, folder: Path, stamp: str) -> tuple[RunSummary, list[CaseSummary]]:
    page = page_of(run)
    summary = RunSummary(
        tone=page.tone,
        headline=page.headline,
        kind=run.kind,
        started=_sortable(run.started),
        date=moment(run.started),
        title=run.title or "",
        serial=run.acceptance.serial if run.acceptance else "",
        board=run.acceptance.board if run.acceptance else "",
        label=run.label or "",
        lot=(run.acceptance and run.acceptance.lot) or "",
        scope=page.selection,
        branch=run.git_branch or "",
        void=run.void.why if run.void else None,
        history=run.history,
        is_full=run.scope_is_known and not run.scope and not cut_short(run),
        is_open=run.finished is None,
        releases=[
            one.as_json(include={"board", "to", "status", "release", "passed_in"})
            | {"files": [*map(printable, one.files)]}
            for one in run.deployments
            if one.release or one.status in ("absent", "rolled_back")
        ],
    )
    is_charted = run.rules.feeds_history or run.rules.ranks_boards
    briefs = list({case.id: CaseSummary.of(case) for case in run.cases if is_charted}.values())
    shared: dict[tuple[tuple[str, str], ...], int] = {}
    rows = [
        [
            *brief[:-2],
            *(shared.setdefault(tuple(own.items()), len(shared)) for own in (brief.units, brief.setup)),
        ]
        for brief in briefs
    ]
    members = (stamp, asdict(summary)), (list(map(dict, shared)), rows)
    # Another user's run may be read-only. It is then read again each time.
    with contextlib.suppress(OSError), replacing(folder / CACHE_NAME) as draft:
        draft.write_bytes(b"".join(gzip.compress(json.dumps(part).encode(), 3, mtime=0) for part in members))
    return summary, briefs
