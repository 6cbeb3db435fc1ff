"""Accepted changes. Each is a file that never changes, so copying folders merges them."""

import json
from datetime import datetime
from pathlib import Path

from pydantic import Field

from farm.errors import UsageError
from farm.history.record import DAMAGE, Warn, new_run_id
from farm.host.capacity import raise_if_shortage
from farm.host.files import write_whole
from farm.results import Record
from farm.text import shown

FOLDER = "baselines"


class AcceptedFigure(Record):
    value: float
    unit: str


class Accepted(Record):
    """From the run that started at `started` on, that run's figures and answers are the usual ones."""

    series: str
    case: str
    run: str
    started: datetime
    ms: float | None
    metrics: dict[str, AcceptedFigure] = Field(default_factory=dict)  # all but latency
    why: str
    by: str
    at: datetime


def write_accepted(reports: Path, event: Accepted) -> None:
    path = reports / FOLDER / f"{new_run_id(event.at)}-{event.series}.json"
    try:
        write_whole(path, json.dumps(event.model_dump(), indent=1, default=str) + "\n")
    except OSError as error:
        raise UsageError(f"cannot write to {shown(path.parent)}: {error.strerror}") from None


def read_accepted(path: Path, warn: Warn) -> Accepted | None:
    try:
        return Accepted.model_validate(json.loads(path.read_bytes()))
    except (OSError, *DAMAGE) as error:
        raise_if_shortage(error)
        warn(f"{shown(path)}: damaged, and left out; restore it, or delete it and run `farm baseline` again")
        return None


def accepted_since(reports: Path, time: datetime) -> list[Accepted]:
    """A file's name starts with its time, so older ones are not opened."""
    paths = (path for path in (reports / FOLDER).glob("*.json") if path.name >= f"{time:%Y%m%d}")
    return [event for path in sorted(paths) if (event := read_accepted(path, lambda _: None))]
