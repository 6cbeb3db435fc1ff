"""A run's folder and its append-only record: one JSON object a line, flushed as each case ends."""

import json
import os
import secrets
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from farm.errors import UsageError
from farm.results import SCHEMA, Acceptance, CaseResult, Comparison, Record, Run
from farm.text import shown

RECORD_NAME = "record.jsonl"


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"


class RunWriter:
    """Appends to one run. Board threads share it."""

    def __init__(self, reports: Path, run: Run) -> None:
        self.run = run
        self.folder = reports / run.run
        self._lock = threading.Lock()
        try:
            self.folder.mkdir(parents=True)
            self._file = (self.folder / RECORD_NAME).open("a", encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot write to {shown(reports)}: {error.strerror}; pass --out DIR") from None
        parts = {"cases", "comparisons", "acceptance", "finished", "interrupted"}
        self._append("start", run.as_json(exclude=parts))

    def add(self, part: CaseResult | Comparison | Acceptance) -> None:
        """Record a part. A later acceptance replaces the earlier."""
        with self._lock:
            self._append(_EVENTS[type(part)], part.as_json())
            _attach(self.run, part)

    def finish(self, *, interrupted: bool = False) -> None:
        with self._lock:
            self.run.finished = datetime.now(UTC)
            self.run.interrupted = interrupted
            self._append("end", self.run.as_json(include={"finished", "interrupted"}))
            os.fsync(self._file.fileno())
            self._file.close()

    def _append(self, event: str, fields: dict[str, Any]) -> None:
        self._file.write(json.dumps({"event": event} | fields, separators=(",", ":")) + "\n")
        self._file.flush()


_EVENTS: dict[type[Record], str] = {CaseResult: "case", Comparison: "comparison", Acceptance: "acceptance"}
_PARTS = {event: part for part, event in _EVENTS.items()}


def _attach(run: Run, part: Record) -> None:
    if isinstance(part, CaseResult):
        run.cases.append(part)
    elif isinstance(part, Comparison):
        run.comparisons.append(part)
    elif isinstance(part, Acceptance):
        run.acceptance = part


def run_folders(reports: Path) -> list[Path]:
    """Every run under `reports`, in the order of their ids."""
    return sorted(record.parent for record in reports.glob(f"*/{RECORD_NAME}"))


def read_run(folder: Path) -> Run:
    """Read a run. A last line that a kill or power cut left unfinished is passed over."""
    path = folder / RECORD_NAME
    run: Run | None = None
    try:
        lines = path.read_bytes().split(b"\n")
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            run = _apply(run, json.loads(line), path)
        except (ValueError, ValidationError, KeyError, TypeError):
            if number < len(lines):
                raise UsageError(f"{shown(path)}:{number}: damaged; restore or delete this line") from None
    if run is None:
        raise UsageError(f"{shown(path)}: holds no run; delete its folder")
    return run


def _apply(run: Run | None, fields: dict[str, Any], path: Path) -> Run:
    if run is None:
        if fields["schema"] > SCHEMA:
            raise UsageError(f"{shown(path)}: written in format {fields['schema']}; upgrade npu-farm")
        return Run.model_validate(fields)
    if fields["event"] == "end":
        run.finished = datetime.fromisoformat(fields["finished"])
        run.interrupted = fields["interrupted"]
    elif part := _PARTS.get(fields["event"]):
        _attach(run, part.model_validate(fields))
    return run
