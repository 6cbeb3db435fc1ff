"""A run's folder and its append-only record: one JSON object a line, written as each case ends.

There is one reader. Given a `warn`, it passes over damage, so that one bad line costs one result.
"""

import errno
import json
import os
import secrets
import shutil
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NoReturn

from pydantic_core import from_json

from farm.errors import LabError, UsageError
from farm.history.upgrade import upgrade
from farm.host.capacity import raise_if_shortage
from farm.host.secrets import masked, masked_record
from farm.results import SCHEMA, Acceptance, CaseResult, Comparison, Difference, Record, Run, Void
from farm.results.deployment import Deployment
from farm.text import shown

RECORD_NAME = "record.jsonl"
VOID_NAME = "void.json"  # beside the record, so that copying one folder over another cannot undo it
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)

Warn = Callable[[str], None]
Part = CaseResult | Comparison | Difference | Acceptance | Deployment

_PARTS: dict[str, type[Record]] = {
    "case": CaseResult,
    "comparison": Comparison,
    "difference": Difference,
    "acceptance": Acceptance,
    "deployment": Deployment,
}
_EVENTS = {part: event for event, part in _PARTS.items()}
_LISTS = (
    "case",
    "comparison",
    "difference",
    "deployment",
    "warning",
    "gap",
)  # each adds to the field of its plural
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CLOCK_SKEW = timedelta(minutes=10)
_READ_BYTES = 1 << 16  # a case's line is about as long as the default buffer


def new_run_id(started: datetime) -> str:
    return f"{started:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"


def in_utc(time: datetime) -> datetime:
    """A time with no zone is taken to be in UTC."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def is_ahead(started: datetime) -> bool:
    """Whether a stored run is dated in the future, so that its clock or ours is wrong."""
    return in_utc(started) > datetime.now(UTC) + _CLOCK_SKEW


def run_order(started: datetime) -> tuple[bool, datetime]:
    """Sorts runs oldest first. Those dated in the future lead, or they would hide every run until then."""
    return not is_ahead(started), in_utc(started)


def _with(start: Run, events: Iterable[tuple[str, Any]]) -> Run:
    """A run's start, with the events since."""
    fields: dict[str, Any] = {f"{event}s": list(getattr(start, f"{event}s")) for event in _LISTS}
    for event, part in events:
        if event in _LISTS:
            fields[f"{event}s"].append(part)
        elif part is not None:
            fields |= part if event == "end" else {event: part}
    return start.model_copy(update=fields)


class RunWriter:
    """Appends to one run. Board threads share it.

    Once the run has started nothing raises. Lines that the disk refuses wait in memory and are tried
    again with each later one; while any wait, `run` has a gap that says so.
    """

    def __init__(self, reports: Path, run: Run) -> None:
        self.folder = reports / run.run
        self._path = self.folder / RECORD_NAME
        self._start, self._events = run, list[tuple[str, Any]]()
        self._lock = threading.Lock()
        self._waiting: deque[bytes] = deque()
        self._refusal: str | None = None
        later = {
            "cases",
            "comparisons",
            "differences",
            "deployments",
            "acceptance",
            "finished",
            "interrupted",
            "void",
        }
        try:
            self.folder.mkdir(parents=True)
            self._size = self._path.write_bytes(_line("start", run.as_json(exclude=later)))
        except OSError as error:
            if not isinstance(error, FileExistsError):
                shutil.rmtree(self.folder, ignore_errors=True)
            problem = f"cannot write to {shown(reports)}: {error.strerror}"
            if error.errno in _NO_ROOM:
                raise LabError(f"{problem}; free some space there, or pass --out DIR") from None
            raise UsageError(f"{problem}; pass --out DIR") from None

    @property
    def run(self) -> Run:
        """The run so far."""
        with self._lock:
            gap = f"the record is not complete: cannot write to {shown(self._path)}: {self._refusal}"
            return _with(self._start, self._events + [("gap", gap)] * bool(self._refusal))

    def add(self, part: Part) -> None:
        """Record a part. A later acceptance replaces the earlier."""
        part = masked_record(part)
        self._append(_EVENTS[type(part)], part, pack_charts(part.as_json()))

    def warn(self, text: str) -> None:
        text = masked(text)
        self._append("warning", text, {"text": _storable(text)})

    def gap(self, text: str) -> None:
        """Something that was asked for, and that could not be measured."""
        text = masked(text)
        self._append("gap", text, {"text": _storable(text)})

    def finish(self, *, interrupted: bool = False) -> None:
        end = {"finished": datetime.now(UTC), "interrupted": interrupted}
        self._append("end", end, self.run.model_copy(update=end).as_json(include=set(end)))

    def _append(self, event: str, part: object, fields: dict[str, Any]) -> None:
        line = _line(event, fields)
        with self._lock:
            self._events.append((event, part))
            self._waiting.append(line)
            try:
                self._write_waiting(sync=event == "end")
                self._refusal = None
            except OSError as error:
                self._refusal = error.strerror or str(error)

    def _write_waiting(self, *, sync: bool) -> None:
        while self._waiting:
            try:
                with self._path.open("ab") as file:
                    self._size = file.tell()
                    file.write(self._waiting[0])
                    if sync and len(self._waiting) == 1:
                        file.flush()
                        os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):  # or the next line would join half of this one
                    os.truncate(self._path, self._size)
                raise
            self._size += len(self._waiting.popleft())


def _line(event: str, fields: dict[str, Any]) -> bytes:
    return json.dumps({"event": event} | fields, separators=(",", ":")).encode() + b"\n"


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def run_folders(reports: Path) -> list[Path]:
    """Every run under `reports`, in the order of their ids. An empty record is no run."""
    folders = []
    for record in reports.glob(f"*/{RECORD_NAME}"):
        with suppress(OSError):
            if record.stat().st_size:
                folders.append(record.parent)
    return sorted(folders)


def read_run(folder: Path) -> Run:
    """A whole run. Damage is an error, bar a last line that a kill or power cut left unfinished."""
    record = folder / RECORD_NAME
    if found := read_results(record, _refuse, charts=True):
        return found[0]
    raise UsageError(f"{shown(record)}: holds no run; delete its folder")


def read_start(record: Path, warn: Warn) -> Run | None:
    """A run without its cases. None while its first line is still being written, or if that is damaged."""
    with closing(_lines(record, warn)) as lines:
        return _start(record, lines, warn)


def read_case_at(record: Path, offset: int) -> CaseResult | None:
    with suppress(OSError, *DAMAGE), record.open("rb") as file:
        file.seek(offset)
        _, part = _event(file.readline(), charts=False)
        return part if isinstance(part, CaseResult) else None
    return None


def _refuse(problem: str) -> NoReturn:
    raise UsageError(problem) from None


def read_results(
    record: Path, warn: Warn, *, charts: bool = False
) -> tuple[Run, list[tuple[int, CaseResult]]] | None:
    """What can be read of a run, and each case with the offset of its line. Charts are optional."""
    with closing(_lines(record, warn)) as lines:
        start = _start(record, lines, warn)
        if start is None:
            return None
        events, damaged = [], []
        cases: dict[str, tuple[int, CaseResult]] = {}
        for number, offset, line in lines:
            try:
                event, part = _event(line, charts=charts)
            except DAMAGE:
                damaged += [number] if line.endswith(b"\n") else []
                continue
            events.append((event, part))
            if isinstance(part, CaseResult):
                cases[part.id] = (offset, part)
    if damaged:
        others = f" (and {len(damaged) - 1} more)" if len(damaged) > 1 else ""
        warn(f"{shown(record)}:{damaged[0]}: damaged{others}; restore or delete this line")
    return _with(start, events), list(cases.values())


def _lines(record: Path, warn: Warn) -> Generator[tuple[int, int, bytes], None, None]:
    offset = 0
    try:
        with record.open("rb", buffering=_READ_BYTES) as file:
            for number, line in enumerate(file, 1):
                if not line.isspace():
                    yield number, offset, line
                offset += len(line)
    except OSError as error:
        raise_if_shortage(error)
        warn(f"{shown(record)}: cannot be read: {error.strerror}")


def _start(record: Path, lines: Iterator[tuple[int, int, bytes]], warn: Warn) -> Run | None:
    number, _, line = next(lines, (1, 0, b""))
    try:
        fields = json.loads(line)
        run = Run.model_validate(upgrade(fields)) if fields["schema"] <= SCHEMA else None
        run = run and run.model_copy(update={"started": in_utc(run.started)})
    except DAMAGE:
        if line.endswith(b"\n"):
            warn(f"{shown(record)}:{number}: damaged; restore this line, or delete the run's folder")
        return None
    if run is None:
        warn(f"{shown(record)}: written in format {fields['schema']}; upgrade npu-farm to use this run")
        return None
    return run.model_copy(update={"void": _void(record, run)})


def _void(record: Path, run: Run) -> Void | None:
    try:
        return Void.model_validate_json(record.with_name(VOID_NAME).read_bytes())
    except FileNotFoundError:
        return run.void
    except (OSError, *DAMAGE) as error:
        raise_if_shortage(error)
        return Void(why=f"{VOID_NAME} cannot be read", by="unknown", at=run.started)


def _event(line: bytes, *, charts: bool) -> tuple[str, Any]:
    """A line's event, and what it holds: None for an event of a later release."""
    fields = from_json(line)
    event = fields["event"]
    if event == "end":
        finished = in_utc(datetime.fromisoformat(fields["finished"]))
        return event, {"finished": finished, "interrupted": bool(fields["interrupted"])}
    if event in ("warning", "gap"):
        return event, str(fields["text"])
    if event == "case":
        (_unpack_charts if charts else _drop_charts)(fields)
    return event, _PARTS[event].model_validate(upgrade(fields)) if event in _PARTS else None


def pack_charts(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out the ids of a metric's recent runs where they are the latency's, as most are."""
    runs = _chart_runs(fields)
    for trend in filter(None, (metric["trend"] for metric in fields.get("metrics", {}).values())):
        recent = trend["recent"]
        if recent and [point["run"] for point in recent] == runs[-len(recent) :]:
            trend["recent"], trend["recent_values"] = [], [point["value"] for point in recent]
    return fields


def _unpack_charts(fields: dict[str, Any]) -> None:
    for trend in filter(None, (metric.get("trend") for metric in fields.get("metrics", {}).values())):
        if values := trend.get("recent_values"):
            points = zip(_chart_runs(fields)[-len(values) :], values, strict=True)
            trend["recent"] = [{"run": run, "value": value} for run, value in points]


def _drop_charts(fields: dict[str, Any]) -> None:
    for holder in (fields, *fields.get("metrics", {}).values()):
        if trend := holder.get("trend"):
            trend["recent"] = []


def _chart_runs(fields: dict[str, Any]) -> list[str]:
    return [point["run"] for point in (fields.get("trend") or {}).get("recent", ())]
