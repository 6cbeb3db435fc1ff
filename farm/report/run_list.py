"""What the list of runs shows of each run, kept beside its record so that no record is read twice."""

import contextlib
import json
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, read_run
from farm.report.render import replace_file
from farm.report.views.formatting import in_utc, moment
from farm.report.views.headline import headline
from farm.report.views.status import MARKS, Tone, run_tone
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


def digest_of(folder: Path) -> Digest:
    """The stored digest if it is up to date, else a fresh one. A damaged run gets one that says so."""
    stamp = record_stamp(folder)
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads((folder / DIGEST_NAME).read_bytes())
        digest = Digest(**stored["digest"])
        if (
            stored["stamp"] == stamp
            and digest.tone in MARKS
            and set(map(type, vars(digest).values())) == {str}
        ):
            return digest
    try:
        return store_digest(read_run(folder), folder, stamp)
    except UsageError as error:
        # The list may be published, so it names no folder of this machine.
        problem = f"Cannot be read: {RECORD_NAME}{str(error).rpartition(RECORD_NAME)[2]}"
    try:
        started = datetime.fromisoformat(folder.name.partition("-")[0])
    except ValueError:
        return Digest("lab", problem)
    return Digest("lab", problem, started=_sortable(started), date=moment(started))


def _sortable(time: datetime) -> str:
    return in_utc(time).isoformat(timespec="microseconds")


def record_stamp(folder: Path) -> str:
    """A record only grows, so its size tells whether it changed. Its time would not survive a copy."""
    try:
        return f"{DIGEST_FORMAT}:{(folder / RECORD_NAME).stat().st_size}"
    except OSError:
        return ""


def store_digest(run: Run, folder: Path, stamp: str) -> Digest:
    digest = Digest(
        tone=run_tone(run),
        headline=headline(run),
        kind=run.kind,
        started=_sortable(run.started),
        date=moment(run.started),
        title=run.title or "",
        serial=run.acceptance.serial if run.acceptance else "",
        board=run.acceptance.board if run.acceptance else "",
    )
    # Another user's run may be read-only. It is then read again each time.
    with contextlib.suppress(UsageError):
        replace_file(folder / DIGEST_NAME, json.dumps({"stamp": stamp, "digest": asdict(digest)}))
    return digest
