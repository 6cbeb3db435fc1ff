"""Stored results as a flat table: one row for each case of each run."""

import csv
import json
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, Warn, read_results, read_start, run_folders, run_order
from farm.results import CaseResult, Run, Verdict
from farm.text import printable, shown

if TYPE_CHECKING:
    import pandas

_FIRST_METRICS = ("metric_latency", "metric_top1")  # always there
_ROWS_IN_MEMORY = 32 << 20  # bytes


class _Row(NamedTuple):
    run: Run
    case: CaseResult
    verdict: Verdict | None  # of an acceptance test


_Getter = Callable[[_Row], Any]


def _field(path: str) -> _Getter:
    """Follows attributes, keys and list places from a case, as far as they were measured."""
    steps = path.split(".")

    def get(row: _Row) -> Any:
        value: Any = row.case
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
    "run": ("object", lambda row: row.run.run),
    "kind": ("object", lambda row: row.run.kind),
    "started": ("datetime64[us, UTC]", lambda row: row.run.started),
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
    "warnings": ("object", lambda row: "; ".join(row.case.warnings) or None),
    "git_commit": ("object", lambda row: row.run.git_commit),
    "serial": ("object", lambda row: row.run.acceptance and row.run.acceptance.serial),
    "acceptance": ("object", lambda row: row.verdict),
    "lot": ("object", lambda row: row.run.acceptance and row.run.acceptance.lot),
    "label": ("object", lambda row: row.run.label),
    "void": ("object", lambda row: row.run.void and row.run.void.why),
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


def rows(records: list[Path], warn: Warn) -> Iterator[tuple[list[Any], dict[str, float | None]]]:
    """Each row's fixed columns, and its metrics' by title. Oldest run first; a copied run counts once."""
    runs: dict[object, Path] = {}
    starts = ((start, record) for record in records if (start := read_start(record, warn)))
    for order, record in sorted(((run_order(start.started), start.run), record) for start, record in starts):
        runs.setdefault(order, record)
    for record in runs.values():
        if found := read_results(record, warn):
            run, cases = found
            verdict = run.verdict if run.rules.is_certificate else None
            for _, case in cases:
                metrics = {f"metric_{name}": metric.value for name, metric in case.all_metrics.items()}
                yield [get(_Row(run, case, verdict)) for _, get in _COLUMNS.values()], metrics


def _metric_titles(titles: Iterable[str]) -> list[str]:
    return [*_FIRST_METRICS, *sorted(set(titles).difference(_FIRST_METRICS))]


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
    titles = _metric_titles(title for _, metrics in found for title in metrics)
    cells = [[*fixed, *map(metrics.get, titles)] for fixed, metrics in found]
    table = pandas.DataFrame(cells, columns=[*_COLUMNS, *titles], dtype=object)
    return table.astype(
        {name: kind for name, (kind, _) in _COLUMNS.items()} | dict.fromkeys(titles, "float64")
    )


def write_csv(records: list[Path], file: IO[str], warn: Warn) -> int:
    """Write the table, and return how many rows it has."""
    seen: set[str] = set()
    count = 0
    # The metrics' columns are known only after the last run, and a year of rows is too much to hold.
    with tempfile.SpooledTemporaryFile(_ROWS_IN_MEMORY) as spool:
        for fixed, metrics in rows(records, warn):
            spool.write(json.dumps([list(map(csv_cell, fixed)), metrics]).encode() + b"\n")
            seen.update(metrics)
            count += 1
        titles, writer = _metric_titles(seen), csv.writer(file, lineterminator="\n")
        writer.writerow(map(csv_cell, [*_COLUMNS, *titles]))
        spool.seek(0)
        writer.writerows([*fixed, *map(metrics.get, titles)] for fixed, metrics in map(json.loads, spool))
    return count


def csv_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run such a cell as a formula.
    return f"'{text}" if _FORMULA.match(text) else text
