"""`sweep:` makes one target of each combination of its values."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from farm.config.nodes import List, Map, SourceLine
from farm.config.validate import Entry

MAX_COMBINATIONS = 256
_NOT_SWEPT = {"board": "list the boards under `board`", "name": "remove it", "sweep": "remove it"}

Parameters = dict[str, str | int | float]


class _Choice(NamedTuple):
    keys: tuple[str, ...]
    value: Any
    place: SourceLine


def swept(entry: Entry) -> Iterator[tuple[Entry, Parameters]]:
    """Each combination as a target of its own, with its values by dotted key."""
    plain = entry.data.without("sweep")
    sweep = entry.child("sweep")
    axes = list(_axes(sweep, sweep.data, ())) if sweep else []
    if (count := math.prod(map(len, axes))) > MAX_COMBINATIONS:
        entry.report(
            ["sweep"], f"gives {count} combinations, over the limit of {MAX_COMBINATIONS}; list fewer"
        )
        return
    for choices in itertools.product(*axes):
        data = plain
        for choice in choices:
            data = data.merged(Map.nested(choice.keys, choice.value, choice.place))
        yield replace(entry, data=data), {".".join(choice.keys): _shown(choice.value) for choice in choices}


def _axes(sweep: Entry, node: Map, above: tuple[str, ...]) -> Iterator[list[_Choice]]:
    """A key within another is written as a map, or with dots: `options.core_mask`."""
    for key, values in node.items():
        path = (*above, key)
        keys = tuple(part for step in path for part in step.split("."))
        if keys[0] == "shapes" and keys[2:]:  # an input's name may hold dots, as `input.1` does
            keys = ("shapes", ".".join(keys[1:]))
        if keys[0] in _NOT_SWEPT:
            sweep.report(path, f"cannot be swept; {_NOT_SWEPT[keys[0]]}")
        elif isinstance(values, Map):
            yield from _axes(sweep, values, path)
        elif isinstance(values, List):
            if not values or None in values or len(set(map(_shown, values))) < len(values):
                sweep.report(path, "list one value or more, each once, such as [1, 2, 4]")
            else:
                yield [_Choice(keys, *pair) for pair in zip(values, values.places, strict=True)]
        elif values is not None and "," in values:
            sweep.report(path, "put the values in brackets, as in [1, 2, 4]")
        elif values is not None:
            yield [_Choice(keys, values, node.places[key])]


def _shown(value: Any) -> str | int | float:
    """A value as a case's name shows it; a number where that loses nothing."""
    if isinstance(value, list):
        return "x".join(str(_shown(item)) for item in value)
    if isinstance(value, dict):
        return ",".join(f"{key}:{_shown(item)}" for key, item in value.items())
    text = " ".join(str(value).split())
    if re.fullmatch(r"-?(0|[1-9]\d{0,14})", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d+\.\d+", text) and str(float(text)) == text else text
