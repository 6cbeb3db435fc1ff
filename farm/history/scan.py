"""Reads records a line at a time, passing over damage, so that one bad line costs one result."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from farm.results import SCHEMA, CaseResult, Run
from farm.text import shown

Warn = Callable[[str], None]

DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def read_start(record: Path, warn: Warn) -> Run | None:
    """A run without its cases. None while its first line is still being written, or if that is damaged."""
    try:
        with record.open("rb") as file:
            line = next((line for line in file if line.strip()), b"")
    except OSError as error:
        warn(f"{shown(record)}: cannot be read: {error.strerror}; this run is left out")
        return None
    try:
        fields = json.loads(line)
        if fields["schema"] > SCHEMA:
            warn(f"{shown(record)}: written in format {fields['schema']}; upgrade npu-farm to use this run")
            return None
        run = Run.model_validate(fields)
    except DAMAGE:
        if line.endswith(b"\n"):
            warn(f"{shown(record)}:1: damaged, so this run is left out; restore it or delete its folder")
        return None
    run.started = aware(run.started)
    return run


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_cases(record: Path, warn: Warn) -> list[tuple[int, CaseResult]]:
    """Each case with the offset of its line. A later line for a case replaces the earlier."""
    cases: dict[str, tuple[int, CaseResult]] = {}
    damaged: list[int] = []
    for number, offset, line in _lines(record, warn):
        try:
            if case := _case(json.loads(line)):
                cases[case.id] = (offset, case)
        except DAMAGE:
            if line.endswith(b"\n"):
                damaged.append(number)
    if damaged:
        others = f" (and {len(damaged) - 1} more)" if len(damaged) > 1 else ""
        warn(f"{shown(record)}:{damaged[0]}: damaged{others}, and left out; restore or delete this line")
    return list(cases.values())


def read_case_at(record: Path, offset: int) -> CaseResult | None:
    try:
        with record.open("rb") as file:
            file.seek(offset)
            return _case(json.loads(file.readline()))
    except (OSError, *DAMAGE):
        return None


def _lines(record: Path, warn: Warn) -> Iterator[tuple[int, int, bytes]]:
    offset = 0
    try:
        with record.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.isspace():
                    yield number, offset, line
                offset += len(line)
    except OSError as error:
        warn(f"{shown(record)}: cannot be read: {error.strerror}")


def _case(fields: dict[str, Any]) -> CaseResult | None:
    if fields["event"] != "case":
        return None
    if trend := fields.get("trend"):
        trend.pop("recent", None)  # half of the line, and only a copy of earlier runs
    return CaseResult.model_validate(fields)
