"""Validates a map from a file, turning each mistake into a Problem with its file, line and key."""

import re
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import ErrorDetails

from farm.config.nodes import List, Map, SourceLine
from farm.errors import Problem
from farm.text import did_you_mean

Model = TypeVar("Model", bound=BaseModel)
Keys = Sequence[str | int]

_EXPECTED = {
    "int": "a whole number",
    "float": "a number, with a point for decimals",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "path": "a path",
    "dict": "a map of `key: value` lines",
    "model": "a map of `key: value` lines",
    "tuple": "a list",
}
# Keys that people bring from other tools: their spellings, a key of the section meant, and the advice.
_MEANT = (
    ("password", "password_env", "a password does not belong in a file; use password_env"),
    ("rate|fps|hz|duration", "stream", "unknown key; write `stream: {fps: 30, for: 1m}`"),
    ("iterations|loops?|num_runs", "repeat", "unknown key; the number of timed inferences is `repeat`"),
    (r"(max_)?p9\d(_ms)?", "max_ms", "unknown key; for a tail, write `metrics: {p99: {max: 33}}`"),
    ("min_(sustained_)?fps", "max_ms", "unknown key; write `metrics: {sustained_fps: {min: 30}}`"),
)


@dataclass(frozen=True)
class Entry:
    """A map in a file: where it starts, how to name it, and the list that its problems go to."""

    data: Map
    place: SourceLine
    label: str
    folder: Path
    problems: list[Problem]

    def report(self, keys: Keys, message: str) -> None:
        self.problems.append(self.problem(keys, message))

    def problem(self, keys: Keys, message: str) -> Problem:
        """A problem on the line of the deepest of `keys` that the file holds."""
        node: Any = self.data
        place = self.place
        for key in keys:
            if key not in (range(len(node)) if isinstance(node, List) else getattr(node, "places", ())):
                break
            node, place = node[key], node.places[key]
        names = [key for key in (self.label, *keys) if isinstance(key, str) and key not in ("", "*", "[key]")]
        return Problem(*place, ".".join(names), message)

    def child(self, key: str) -> "Entry | None":
        """The map under `key`; an empty one if nothing is there."""
        value = self.data.get(key)
        if value is not None and not isinstance(value, Map):
            self.report([key], "must be a map of `key: value` lines")
            return None
        label = f"{self.label}.{key}" if self.label else key
        return Entry(value or Map(), self.data.places.get(key, self.place), label, self.folder, self.problems)

    def children(self, key: str) -> Iterator[tuple[str, "Entry | None"]]:
        """The named maps under `key`, such as each board under `boards`."""
        if section := self.child(key):
            for name in section.data:
                if not name.strip() or re.search(r"[\n\r\0]", name):
                    section.report([name], "a name cannot be empty or hold a line break; rename it")
                else:
                    yield name, section.child(name)

    def allow_only(self, *keys: str) -> None:
        """Top-level keys that start with `x-` or `.` are free, as places to hold anchors."""
        for key in self.data:
            if key not in keys and not key.startswith(("x-", ".")):
                self.report([key], unknown_key(key, keys))

    def validate(self, model: type[Model]) -> Model | None:
        """The model, less any keys that were reported as wrong, so that later checks can still run."""
        data = _plain(self.data)
        for key, owner in _reserved_keys(model, self.data):
            self.report(key, unknown_key(str(key[-1]), _keys_of(owner)))
            data.pop(key[0], None)
        try:
            return model.model_validate(data, context={"folder": self.folder})
        except ValidationError as failure:
            errors = failure.errors()
        for error in errors:
            self.report(error["loc"], _explain(model, error))
        wrong = {error["loc"][0] for error in errors if error["loc"]}
        try:
            rest = {key: value for key, value in data.items() if key not in wrong}
            return model.model_validate(rest, context={"folder": self.folder})
        except ValidationError:
            return None


def _plain(value: Any) -> Any:
    """Plain dicts and lists. A key with nothing after it counts as not written."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _explain(model: type[BaseModel], error: ErrorDetails) -> str:
    kind, value, keys = error["type"], error["input"], error["loc"]
    if kind == "extra_forbidden":
        return unknown_key(str(keys[-1]), _keys_of(_model_at(model, keys[:-1])))
    if kind == "missing":
        return "is required; add it"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{_quoted(value)} is not allowed; {did_you_mean(str(value), choices, typos_only=True)}"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "too_short" and not value:
        return "cannot be empty"
    if kind == "model_type" and (section := _keys_of(_model_at(model, keys))):
        return f"must be a map, not {_quoted(value)}; its keys are {', '.join(section)}"
    if kind != "string_pattern_mismatch" and (expected := _EXPECTED.get(kind.split("_")[0])):
        return f"must be {expected}, not {_quoted(value)}"
    return re.sub(r"^\w+ should", "must", error["msg"])


def _quoted(value: object) -> str:
    if isinstance(value, dict | list):
        return "a map" if isinstance(value, dict) else "a list"
    return "nothing" if value is None else f"'{str(value)[:60]}'"


def unknown_key(key: str, allowed: Sequence[str]) -> str:
    for words, needs, advice in _MEANT:
        if re.fullmatch(words, key.lower()) and needs in allowed:
            return advice
    return f"unknown key; {did_you_mean(key, allowed, typos_only=True)}"


def _keys_of(model: type[BaseModel] | None) -> list[str]:
    """The keys that a file may hold. The fields hidden from the JSON Schema are the program's to set."""
    fields = model.model_fields if model else {}
    hidden: Any = SkipJsonSchema
    shown = {name: f for name, f in fields.items() if not any(isinstance(m, hidden) for m in f.metadata)}
    return [field.alias or name for name, field in shown.items()]


def _reserved_keys(model: type[BaseModel], data: Map) -> Iterator[tuple[list[str], type[BaseModel]]]:
    allowed = _keys_of(model)
    for key, value in data.items():
        if key in model.model_fields and key not in allowed:
            yield [key], model
        elif isinstance(value, Map) and (inner := _model_at(model, [key])):
            yield from (([key, *keys], owner) for keys, owner in _reserved_keys(inner, value))


def _model_at(model: type[BaseModel], keys: Keys) -> type[BaseModel] | None:
    """The section that the keys lead to."""
    found: Any = model
    for key in keys:
        if isinstance(key, int):
            continue
        if typing.get_origin(found) is dict:  # the key is a name of the user's
            found = _map_within(typing.get_args(found)[1])
        elif found and (field := found.model_fields.get(key)):
            found = _map_within(field.annotation)
        else:
            return None
    return None if typing.get_origin(found) else found


def _map_within(annotation: Any) -> Any:
    """The section or dict inside optional values, lists and annotations."""
    origin = typing.get_origin(annotation)
    if origin is dict or (not origin and isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return annotation
    return next(filter(None, map(_map_within, typing.get_args(annotation))), None)
