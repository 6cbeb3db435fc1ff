"""YAML text to maps, lists and source text, within limits of size and depth."""

import re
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

from farm.config.nodes import List, Map
from farm.errors import ConfigError, Problem

MAX_DEPTH = 32
MAX_VALUES = 500_000  # after aliases are expanded

_NULLS = {"", "~", "null", "Null", "NULL"}
# In `{skip: slow, see the wiki}` the comma can only belong to the text.
_PROSE = ("skip", "title")
_COLON = re.compile(r"\s*:")


class Builder:
    """Builds from parser events, so that depth and alias expansion are refused before they cost anything."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text
        self.problems: list[Problem] = []
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def build(self, *, fast: bool = False) -> tuple[Any, list[Problem]]:
        """`fast` takes libyaml's parser, whose messages are too poor for files that users write."""
        documents = []
        try:
            self.events = YAML(typ="base", pure=not fast).parse(self.text)
            for event in self.events:
                if isinstance(event, DocumentStartEvent):
                    documents.append((self._value(next(self.events), 0), event))
        except ReaderError as error:
            line = self.text.count("\n", 0, error.position) + 1
            raise self._error(
                line, f"holds the control character {error.character:#04x}; delete it"
            ) from None
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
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
            value = self._map(depth + 1, in_braces=bool(event.flow_style))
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

    def _map(self, depth: int, *, in_braces: bool) -> Map:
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
            elif in_braces and value is None and not self._has_colon(event):
                last = next(reversed(own), None)
                if last in _PROSE and isinstance(own[last], str):
                    own[last] += f", {key}"
                else:
                    self.problems.append(Problem(self.name, _line(event), "", _stray_text(key)))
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

    def _has_colon(self, key: ScalarEvent) -> bool:
        return key.value.endswith(":") or bool(_COLON.match(self.text, key.end_mark.index))

    def _syntax_error(self, error: MarkedYAMLError) -> ConfigError:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark.line + 1 if error.context_mark else line
        nearby = "\n".join(self.text.split("\n")[start - 1 : line])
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


def _stray_text(text: str) -> str:
    """YAML reads `{min: 0,5}` as a min of 0 and a key 5. The text may be a password, so it is not shown."""
    if ":" in text:
        return "a colon inside { } needs a space after it"
    if text[:1].isdigit():
        return "a comma inside { } cuts a number in two; write 1200.5, or a list as [1, 2]"
    return "text inside { } has no `key:`; write a list as [a, b], and quote text that holds a comma"


def _line(event: Event) -> int:
    return int(event.start_mark.line) + 1
