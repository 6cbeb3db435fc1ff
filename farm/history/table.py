"""Stored results as a flat table: one row for each case of each run."""

import csv
import os
import re
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, Warn, read_cases, read_start, run_folders
from farm.results import CaseResult, Run
from farm.text import printable, shown

if TYPE_CHECKING:
    import pandas

_Getter = Callable[[Run, CaseResult], Any]


def _field(path: str) -> _Getter:
    """Follows attributes, keys and list places from a case, as far as they were measured."""
    steps = path.split(".")

    def get(_: Run, case: CaseResult) -> Any:
        value: Any = case
        for step in steps:
            if isinstance(value, list):
                value = value[int(step)] if value else None
            elif isinstance(value, dict):
                value = value.get(step)
            elif value is not None:
                value = getattr(value, step)
        return value

    return get


_COLUMNS: dict[str, tuple[str, _Getter]] = {
    "run": ("object", lambda run, _: run.run),
    "kind": ("object", lambda run, _: run.kind),
    "started": ("datetime64[us, UTC]", lambda run, _: run.started),
    **{
        name: ("object", _field(name))
        for name in ("id", "benchmark", "board", "board_type", "backend", "target", "status", "reason")
    },
    "placement": ("object", _field("placement")),
    "latency_ms": ("float64", _field("typical_ms")),
    **{
        f"{name}_ms": ("float64", _field(f"latency_ms.{name}"))
        for name in ("min", "median", "mean", "max", "std", "p90", "p99")
    },
    "n": ("Int64", _field("latency_ms.n")),
    "load_ms": ("float64", _field("conditions.load_ms")),
    "first_inference_ms": ("float64", _field("conditions.first_inference_ms")),
    "top1": ("Int64", _field("topk.0.index")),
    "top1_label": ("object", _field("topk.0.label")),
    "top1_score": ("float64", _field("topk.0.score")),
    "accuracy": ("float64", _field("accuracy.top1")),
    "verdict": ("object", _field("trend.verdict")),
    "baseline_ms": ("float64", _field("trend.baseline_ms")),
    "threads": ("Int64", _field("conditions.threads")),
    **{
        name: ("object", _field(f"conditions.{name}"))
        for name in ("runtime", "precision", "model", "model_hash", "settings_key", "unit_id")
    },
    **{name: ("object", _field(f"conditions.versions.{name}")) for name in ("tool", "driver", "kernel")},
    "temperature_c": ("float64", _field("conditions.after.temperature_c")),
    "attempts": ("Int64", _field("attempts")),
    "warnings": ("object", lambda _, case: "; ".join(case.warnings) or None),
    "git_commit": ("object", lambda run, _: run.git_commit),
}
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\n]")


def find_records(path: Path) -> list[Path]:
    """The records meant by a reports folder, a workspace, one run's folder or a record itself."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UsageError(f"{shown(path)}: no such folder; name the one that `farm run` wrote its reports to")
    if (path / RECORD_NAME).is_file():
        return [path / RECORD_NAME]
    return [folder / RECORD_NAME for folder in run_folders(path) or run_folders(path / "reports")]


def rows(records: list[Path], warn: Warn) -> Iterator[list[Any]]:
    """Oldest run first. A run that was copied under a second name counts once."""
    runs: dict[tuple[datetime, str], tuple[Run, Path]] = {}
    for record in records:
        if run := read_start(record, warn):
            run.planned = []  # most of a start line's size
            runs.setdefault((run.started, run.run), (run, record))
    for order in sorted(runs):
        run, record = runs[order]
        for _, case in read_cases(record, warn):
            yield [get(run, case) for _, get in _COLUMNS.values()]


def load_results(path: str | os.PathLike[str] = "reports") -> "pandas.DataFrame":
    """One row for each case of each run, oldest first. What was not measured is missing, never zero.

    `path` is a reports folder, a workspace, one run's folder or a record file. Damaged lines are
    left out with a warning.
    """
    import pandas

    problems: list[str] = []
    found = list(rows(find_records(Path(path).expanduser()), problems.append))
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    table = pandas.DataFrame(found, columns=list(_COLUMNS), dtype=object)
    return table.astype({name: kind for name, (kind, _) in _COLUMNS.items()})


def write_csv(records: list[Path], file: IO[str], warn: Warn) -> int:
    """Write the table, and return how many rows it has."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_COLUMNS)
    count = 0
    for row in rows(records, warn):
        writer.writerow(map(csv_cell, row))
        count += 1
    return count


def csv_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if _FORMULA.match(text) else text
