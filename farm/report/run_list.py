"""What the list of runs shows of each run, kept beside its record so that no record is read twice."""

import contextlib
import json
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, VOID_NAME, read_run, run_folders
from farm.report.job_page import cut_short, page_of
from farm.history.record import in_utc, is_ahead, run_order
from farm.report.render import replace_file
from farm.report.views.formatting import moment, run_time
from farm.report.views.status import MARKS, Tone
from farm.results import Run

DIGEST_NAME = "digest.json"
DIGEST_FORMAT = 1


@dataclass(frozen=True)
class Digest:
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

    @property
    def is_well_formed(self) -> bool:
        blank = vars(Digest("none", "", void=self.void and ""))
        return self.tone in MARKS and all(type(own) is type(blank[name]) for name, own in vars(self).items())


class ListedRun(NamedTuple):
    folder: Path
    digest: Digest
    started: datetime | None
    is_ahead: bool  # dated in the future

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def kind(self) -> str:
        return "acceptance" if self.digest.kind == "accept" else self.digest.kind

    @property
    def search_text(self) -> str:
        run = self.digest
        # A rejected unit's line counts checks that passed, and that must not make it a match for "passed".
        verdict = run.headline.partition(":")[0] if run.kind == "accept" else run.headline
        marks = {"failed": run.tone == "bad", "selection": run.scope, "no-history": not run.history}
        words = [
            self.name,
            run.date,
            self.kind,
            verdict,
            run.title,
            run.serial,
            run.board,
            run.label,
            run.lot,
            run.branch,
        ]
        return " ".join(filter(None, words + [word for word, holds in marks.items() if holds]))


def listed_runs(reports: Path) -> list[ListedRun]:
    """Every run, newest first. Those dated in the future, or not at all, come last."""
    runs = []
    for folder in run_folders(reports):
        digest = digest_of(folder)
        try:
            started = in_utc(datetime.fromisoformat(digest.started))
        except ValueError:
            started = None
        runs.append(ListedRun(folder, digest, started, started is not None and is_ahead(started)))
    dated = sorted(((run_order(run.started), run.name, run) for run in runs if run.started), reverse=True)
    return [run for *_, run in dated] + [run for run in runs if not run.started]


def digest_of(folder: Path) -> Digest:
    """The stored digest if it is up to date, else a fresh one. A damaged run gets one that says so."""
    stamp = record_stamp(folder)
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((folder / DIGEST_NAME).read_bytes())
        digest = Digest(**stored["digest"])
        if stored["stamp"] == stamp and digest.is_well_formed:
            return digest
    try:
        return store_digest(read_run(folder), folder, stamp)
    except UsageError as error:
        # The list may be published, so it names no folder of this machine.
        problem = f"Cannot be read: {RECORD_NAME}{str(error).rpartition(RECORD_NAME)[2]}"
    started = run_time(folder.name)
    if started is None:
        return Digest("lab", problem)
    return Digest("lab", problem, started=_sortable(started), date=moment(started))


def _sortable(time: datetime) -> str:
    return in_utc(time).isoformat(timespec="microseconds")


def record_stamp(folder: Path) -> str:
    """A record only grows, so its size tells whether it changed. Its time would not survive a copy."""
    try:
        size = (folder / RECORD_NAME).stat().st_size
    except OSError:
        return ""
    return f"{DIGEST_FORMAT}:{size}" + (":void" if (folder / VOID_NAME).exists() else "")


def store_digest(run: Run, folder: Path, stamp: str) -> Digest:
    page = page_of(run)
    digest = Digest(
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
    )
    # Another user's run may be read-only. It is then read again each time.
    with contextlib.suppress(UsageError):
        replace_file(folder / DIGEST_NAME, json.dumps({"stamp": stamp, "digest": asdict(digest)}))
    return digest
