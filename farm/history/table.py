"""Stored results as a flat table: one row for each case, timed sample or layer of each run."""

import csv
import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from farm.errors import UsageError
from farm.history.profiles import read_layers
from farm.history.record import RECORD_NAME, Warn, read_results, read_start, run_folders, run_order
from farm.text import did_you_mean, printable, shown

if TYPE_CHECKING:
    import pandas

_FIRST_METRICS = ("metric_latency", "metric_top1")  # always there
_ROWS_IN_MEMORY = 32 << 20  # bytes
_STATISTICS = ("min", "median", "mean", "max", "std", "p90", "p99")
_CONDITIONS = ("runtime", "precision", "model", "model_hash", "settings_key", "unit_id")
# Each column's type for pandas, and its path in a row.
_TEXT, _NUMBER, _COUNT = "object", "float64", "Int64"
_COLUMNS = {
    "run": (_TEXT, "run.run"),
    "kind": (_TEXT, "run.kind"),
    "started": ("datetime64[us, UTC]", "run.started"),
    **{name: (_TEXT, f"case.{name}") for name in ("id", "benchmark", "board", "board_type", "backend")},
    **{name: (_TEXT, f"case.{name}") for name in ("target", "status", "reason", "placement")},
    "latency_ms": (_NUMBER, "case.typical_ms"),
    **{f"{name}_ms": (_NUMBER, f"case.latency_ms.{name}") for name in _STATISTICS},
    "n": (_COUNT, "case.latency_ms.n"),
    **{name: (_NUMBER, f"case.conditions.{name}") for name in ("load_ms", "first_inference_ms")},
    "top1": (_COUNT, "case.topk.0.index"),
    "top1_label": (_TEXT, "case.topk.0.label"),
    "top1_score": (_NUMBER, "case.topk.0.score"),
    "accuracy": (_NUMBER, "case.accuracy.top1"),
    "verdict": (_TEXT, "case.trend.verdict"),
    "baseline_ms": (_NUMBER, "case.trend.baseline_ms"),
    "threads": (_COUNT, "case.conditions.threads"),
    **{name: (_TEXT, f"case.conditions.{name}") for name in _CONDITIONS},
    **{name: (_TEXT, f"case.conditions.versions.{name}") for name in ("tool", "driver", "kernel")},
    "temperature_c": (_NUMBER, "case.conditions.after.temperature_c"),
    "attempts": (_COUNT, "case.attempts"),
    "warnings": (_TEXT, "warnings"),
    "git_commit": (_TEXT, "run.git_commit"),
    "serial": (_TEXT, "run.acceptance.serial"),
    "acceptance": (_TEXT, "acceptance"),
    "lot": (_TEXT, "run.acceptance.lot"),
    "label": (_TEXT, "run.label"),
    "void": (_TEXT, "run.void.why"),
}
_IDENTITY = ("run", "kind", "started", "id", "benchmark", "board", "board_type", "backend", "target")
_OF_CASE = {
    name: _COLUMNS[name] for name in (*_IDENTITY, "status", "placement", "model_hash", "label", "void")
}
_TABLES = {
    "cases": _COLUMNS,
    "samples": _OF_CASE | {"sample": (_COUNT, "number"), "ms": (_NUMBER, "item")},
    "layers": _OF_CASE
    | {"layer": (_COUNT, "number"), "name": (_TEXT, "item.name"), "op": (_TEXT, "item.op")}
    | {"ms": (_NUMBER, "item.ms"), "on": (_TEXT, "item.on"), "estimate": ("boolean", "item.estimate")}
    | {"reason": (_TEXT, "item.reason")},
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


def columns_of(rows: str) -> dict[str, tuple[str, str]]:
    if rows not in _TABLES:
        raise UsageError(f"rows are cases, samples or layers, not '{rows}'; {did_you_mean(rows, _TABLES)}")
    return _TABLES[rows]


def _cases(records: list[Path], warn: Warn) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each case with its run's folder. Oldest run first; a copied run counts once."""
    runs: dict[object, Path] = {}
    starts = ((start, record) for record in records if (start := read_start(record, warn)))
    for order, record in sorted(((run_order(start.started), start.run), record) for start, record in starts):
        runs.setdefault(order, record)
    for record in runs.values():
        if found := read_results(record, warn):
            run, cases = found
            about = {"run": run, "acceptance": run.verdict if run.rules.is_certificate else None}
            for _, case in cases:
                yield record.parent, about | {"case": case, "warnings": "; ".join(case.warnings) or None}


def _rows(records: list[Path], rows: str, warn: Warn) -> Iterator[tuple[list[Any], dict[str, float | None]]]:
    """Each row's fixed columns, and for a case its metrics by their titles."""
    paths = [path for _, path in columns_of(rows).values()]
    for folder, row in _cases(records, warn):
        case = row["case"]
        if rows == "cases":
            metrics = {f"metric_{name}": metric.value for name, metric in case.all_metrics.items()}
            yield [_follow(row, path) for path in paths], metrics
            continue
        items = case.samples_ms if rows == "samples" else read_layers(folder, case)
        if rows == "layers" and case.profile and not items:
            warn(f"{shown(folder)}: the layers of {case.id} were pruned or are damaged, and are left out")
        shared = [_follow(row, path) for path in paths[: len(_OF_CASE)]]
        for number, item in enumerate(items):
            yield (
                shared + [_follow({"number": number, "item": item}, path) for path in paths[len(shared) :]],
                {},
            )


def _follow(value: Any, path: str) -> Any:
    """Through attributes, keys and places in lists, as far as they were measured."""
    for step in path.split("."):
        if isinstance(value, list):
            value = value[int(step)] if value else None
        elif isinstance(value, dict):
            value = value.get(step)
        elif value is not None:
            value = getattr(value, step)
    return value


def _metric_titles(rows: str, titles: Iterable[str]) -> list[str]:
    return [*_FIRST_METRICS, *sorted(set(titles).difference(_FIRST_METRICS))] if rows == "cases" else []


def load_results(path: str | os.PathLike[str] = "reports", rows: str = "cases") -> "pandas.DataFrame":
    """One row for each case, sample or layer, oldest first. What was not measured is missing, never zero.

    `path` is a reports folder, a workspace, one run's folder or a record file. Damaged lines are
    left out with a warning.
    """
    import pandas

    problems: list[str] = []
    columns, found = (
        columns_of(rows),
        list(_rows(find_records(Path(path).expanduser()), rows, problems.append)),
    )
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    titles = _metric_titles(rows, (title for _, metrics in found for title in metrics))
    cells = [[*fixed, *map(metrics.get, titles)] for fixed, metrics in found]
    table = pandas.DataFrame(cells, columns=[*columns, *titles], dtype=object)
    return table.astype(
        {name: kind for name, (kind, _) in columns.items()} | dict.fromkeys(titles, "float64")
    )


def write_csv(records: list[Path], rows: str, file: IO[str], warn: Warn) -> int:
    """Write the table, and return how many rows it has."""
    seen: set[str] = set()
    count = 0
    # The metrics' columns are known only after the last run, and a year of rows is too much to hold.
    with tempfile.SpooledTemporaryFile(_ROWS_IN_MEMORY) as spool:
        for fixed, metrics in _rows(records, rows, warn):
            spool.write(json.dumps([list(map(csv_cell, fixed)), metrics]).encode() + b"\n")
            seen.update(metrics)
            count += 1
        titles, writer = _metric_titles(rows, seen), csv.writer(file, lineterminator="\n")
        writer.writerow(map(csv_cell, [*columns_of(rows), *titles]))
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
