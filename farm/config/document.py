"""Finds YAML files, and reads them as people save them."""

import os
import re
from pathlib import Path
from typing import Any

from farm.config.nodes import Map
from farm.config.yaml_builder import Builder
from farm.errors import ConfigError, Problem, UsageError
from farm.text import read_text, shown

MAX_FILE_BYTES = 1024**2
_INDENT = re.compile(r"^[ \t]*\t[ \t]*", re.MULTILINE)


def read_document(path: Path, problems: list[Problem]) -> Map | None:
    """The file's top-level map, or None when it cannot be read at all."""
    name = shown(path)
    try:
        document, found = _parse_with_tabs(read_text(path, MAX_FILE_BYTES), name)
    except ConfigError as error:
        problems += error.problems
        return None
    except UsageError as error:
        problems.append(Problem(name, 0, "", str(error).removeprefix(f"{name}: ")))
        return None
    problems += found
    if document is None or isinstance(document, Map):
        return document or Map()
    problems.append(Problem(name, 1, "", "must be a map that starts with `boards:` or `benchmarks:`"))
    return None


def _parse_with_tabs(text: str, name: str) -> tuple[Any, list[Problem]]:
    """YAML forbids tabs. They are accepted where every tab width that parses means the same."""
    if "\0" in text:
        raise ConfigError(
            [Problem(name, text.count("\n", 0, text.index("\0")) + 1, "", "is not a text file")]
        )
    # A Chinese keyboard indents with full-width spaces.
    text = re.sub("(?m)^[ \u3000]+", lambda indent: indent[0].replace("\u3000", "  "), text)
    try:
        return Builder(name, text).build()
    except ConfigError as error:
        if "\t" not in text:
            raise
        failure = error
    indent = _INDENT.search(text)
    readings = []
    for width in (2, 4, 8) if indent else (2,):
        spaced = _INDENT.sub(lambda match: match[0].expandtabs(width), text).replace("\t", " ")  # noqa: B023
        try:
            readings.append(Builder(name, spaced).build())
        except ConfigError as error:
            failure = error
    if readings and all(reading[0] == readings[0][0] for reading in readings):
        return readings[0]
    if not indent:
        raise failure
    line = text.count("\n", 0, indent.start()) + 1
    raise ConfigError([Problem(name, line, "", "tabs make the indentation ambiguous; indent with spaces")])


def yaml_files(path: Path) -> list[Path]:
    return files_under(path, (".yaml", ".yml")) if path.is_dir() else [path]


def files_under(top: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Linked folders are followed, each once. Hidden names are passed over."""
    found, seen = [], set()
    for folder, subfolders, names in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name[0] != ".")
        found += [Path(folder, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)
