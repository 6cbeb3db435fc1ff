"""YAML to plain maps, lists and source text, where every entry remembers its line."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    Event,
    MappingStartEvent,
    ScalarEvent,
    SequenceStartEvent,
)
from ruamel.yaml.reader import ReaderError

from farm.errors import ConfigError, Problem, UsageError
from farm.text import read_text, shown

MAX_FILE_BYTES = 1024**2
MAX_DEPTH = 32
MAX_VALUES = 500_000  # after aliases are expanded

SourceLine = tuple[str, int]

_NULLS = {"", "~", "null", "Null", "NULL"}
_INDENT = re.compile(r"^[ \t]*\t[ \t]*", re.MULTILINE)


class Map(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, SourceLine] = {}
        self.cleared: set[str] = set()  # keys left blank to take back a value that they would inherit

    @classmethod
    def nested(cls, keys: Sequence[str], value: Any, place: SourceLine) -> "Map":
        """Maps within maps that hold one value."""
        outer = cls()
        outer.put(keys[0], cls.nested(keys[1:], value, place) if keys[1:] else value, place)
        return outer

    def put(self, key: str, value: Any, place: SourceLine) -> None:
        self[key] = value
        self.places[key] = place

    def without(self, *keys: str) -> "Map":
        rest = Map()
        rest.cleared = set(self.cleared)
        for key in self:
            if key not in keys:
                rest.put(key, self[key], self.places[key])
        return rest

    def merged(self, override: "Map") -> "Map":
        """`override` wins, and maps within both merge."""
        result = self.without()
        result.cleared |= override.cleared
        for key, value in override.items():
            if value is None and result.get(key) is not None:
                result.cleared.add(key)
            if isinstance(value, Map) and isinstance(result.get(key), Map):
                value = result[key].merged(value)
            result.put(key, value, override.places[key])
        return result


class List(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[SourceLine] = []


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
        return _Builder(name).build(text)
    except ConfigError as error:
        if "\t" not in text:
            raise
        failure = error
    indent = _INDENT.search(text)
    readings = []
    for width in (2, 4, 8) if indent else (2,):
        spaced = _INDENT.sub(lambda match: match[0].expandtabs(width), text).replace("\t", " ")  # noqa: B023
        try:
            readings.append(_Builder(name).build(spaced))
        except ConfigError as error:
            failure = error
    if readings and all(reading[0] == readings[0][0] for reading in readings):
        return readings[0]
    if not indent:
        raise failure
    line = text.count("\n", 0, indent.start()) + 1
    raise ConfigError([Problem(name, line, "", "tabs make the indentation ambiguous; indent with spaces")])


class _Builder:
    """Builds from parser events, so that depth and alias expansion are refused before they cost anything."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.problems: list[Problem] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def build(self, text: str) -> tuple[Any, list[Problem]]:
        documents = []
        try:
            self.events = YAML(typ="base", pure=True).parse(text)
            for event in self.events:
                if isinstance(event, DocumentStartEvent):
                    documents.append((self._value(next(self.events), 0), event))
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise self._error(
                line, f"holds the control character {error.character:#04x}; delete it"
            ) from None
        except MarkedYAMLError as error:
            raise self._syntax_error(error, text) from None
        except (YAMLError, AssertionError, ValueError, OverflowError) as error:
            raise self._error(1, f"is not valid YAML: {error}") from None
        filled = [document for document in documents if document[0] is not None]
        if len(filled) > 1:
            raise self._error(_line(filled[1][1]), "a second document starts here; remove the `---`")
        return (filled[0][0] if filled else None), self.problems

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, AliasEvent):
            return self._alias(event, depth)
        before, deepest_before, self.deepest = self.values, self.deepest, depth
        self._count(event, 1, depth)
        value: Any
        if isinstance(event, MappingStartEvent):
            value = self._map(depth + 1)
        elif isinstance(event, SequenceStartEvent):
            value = self._list(depth + 1)
        else:
            value = None if not event.style and event.value in _NULLS else event.value
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _alias(self, event: AliasEvent, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self._error(
                _line(event), "a value that starts with * names no anchor before it; quote a glob"
            )
        value, size, height = self.anchors[event.anchor]
        self._count(event, size, depth + height)
        return value

    def _count(self, event: Event, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(_line(event), f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self.values > MAX_VALUES:
            raise self._error(_line(event), f"aliases expand past the limit of {MAX_VALUES:,} values")

    def _list(self, depth: int) -> List:
        items = List()
        while not isinstance(event := next(self.events), CollectionEndEvent):
            items.append(self._value(event, depth))
            items.places.append((self.name, _line(event)))
        return items

    def _map(self, depth: int) -> Map:
        own = Map()
        bases: list[Any] = []
        while not isinstance(event := next(self.events), CollectionEndEvent):
            if not isinstance(event, ScalarEvent):
                raise self._error(_line(event), "a key must be text; quote a value that starts with { or [")
            key, value = event.value, self._value(next(self.events), depth)
            if key == "<<":
                bases += value if isinstance(value, List) else [value]
                if not all(isinstance(base, Map) for base in bases):
                    raise self._error(_line(event), "`<<` takes the alias of a map, such as *defaults")
            elif key in own:
                message = f"appears twice, on line {own.places[key][1]} and line {_line(event)}; keep one"
                self.problems.append(Problem(self.name, _line(event), key, message))
            else:
                own.put(key, value, (self.name, _line(event)))
        for base in bases:
            for key in base:
                if key not in own:
                    own.put(key, base[key], base.places[key])
                elif own[key] is None and base[key] is not None:
                    own.cleared.add(key)
        return own

    def _syntax_error(self, error: MarkedYAMLError, text: str) -> ConfigError:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line + 1 if error.context_mark else line
        nearby = "\n".join(text.split("\n")[start - 1 : line])
        fix = "check the indentation, and quote text that holds : # { or ["
        if "escape" in str(error.problem):
            fix = "put text with backslashes in 'single quotes'"
        elif nearby.startswith("```"):
            fix = "delete the Markdown fence"
        elif "\uff1a" in nearby:
            fix = "write the ASCII colon and a space in place of the full-width colon"
        begun = f" ({error.context} begun on line {start})" if start != line else ""
        return self._error(line, f"not valid YAML: {error.problem}{begun}; {fix}")

    def _error(self, line: int, message: str) -> ConfigError:
        return ConfigError([Problem(self.name, line, "", message)])


def _line(event: Event) -> int:
    return int(event.start_mark.line) + 1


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
