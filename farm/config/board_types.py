"""Board types: the built-in ones, a user's own, and the rules that come with a chip."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from farm.config.board import Board, BoardType, Memories
from farm.config.document import yaml_files
from farm.config.inventory_files import named, read_file
from farm.config.nodes import Map
from farm.config.validate import Entry
from farm.errors import ConfigError, Problem
from farm.text import did_you_mean

# A user's type of one of these names changes the built-in one. Users had the names of all later types
# first, so a later type steps aside for a user's type or alias. This list never grows.
_FIRST_TYPES = ("host", "linux", "r329", "imx8mp", "sh506", "ax650", "csk6")


@dataclass(frozen=True)
class KnownType:
    data: Map = field(default_factory=Map)
    built_on: str | None = None  # the built-in type that it is, or extends
    chip_rules: BoardType | None = None  # of a built-in type; they go with its `chip`, not with its name
    displaces: bool = False  # it has the name of a later built-in type, or extends one that has


def fold(type_name: str) -> str:
    return re.sub(r"[\W_]+", "", type_name.casefold())


@cache
def built_in_types() -> dict[str, KnownType]:
    problems: list[Problem] = []
    paths = yaml_files(Path(__file__).parent / "types")
    files = [entry for path in paths if (entry := read_file(path, problems))]
    types = {
        name: KnownType(_without_chip_rules(entry.data), name, entry.validate(BoardType))
        for name, entry in named(files, "types").items()
    }
    if problems:
        raise ConfigError(problems)
    return types


def _without_chip_rules(data: Map) -> Map:
    rest = data.without("compiled_for")
    if "limits" in rest:
        rest["limits"] = rest["limits"].without("memories")
    return rest


def read_types(entries: dict[str, Entry]) -> dict[str, KnownType]:
    """A user's type starts from the built-in one of its name, or from an earlier one that it `extends`."""
    claims = {name: _claims(name, entry.data) for name, entry in entries.items()}
    types = _stepping_aside(set().union(*claims.values()))
    later = {word for word, name in spellings(built_in_types()).items() if name not in _FIRST_TYPES}
    for name, entry in entries.items():
        known, displaces = len(entry.problems), bool(claims[name] & later)
        own = entry.validate(BoardType)
        parent = spellings(types).get(fold(own.extends or name)) if own else None
        if own and own.extends and not parent:
            entry.report(["extends"], f"unknown type; {did_you_mean(own.extends, types)}")
        base = types[parent] if parent else KnownType()
        data = base.data
        if own and own.extends:
            data = data.without("aliases", "title")
        elif parent:
            name = parent
        data = data.merged(entry.data) if len(entry.problems) == known else data
        types[name] = replace(base, data=data, displaces=base.displaces or displaces)
    return types


def _claims(name: str, data: Map) -> set[str]:
    """The names that a user's type takes. `rk3588: {extends: rk3588}` asks for the built-in one."""
    return {fold(word) for word in (name, *_aliases(data))} - {fold(str(data.get("extends", "")))}


def _stepping_aside(claimed: set[str]) -> dict[str, KnownType]:
    types = {}
    for name, known in built_in_types().items():
        if name in _FIRST_TYPES:
            types[name] = known
        elif fold(name) not in claimed:
            data = known.data.without()
            data["aliases"] = [alias for alias in _aliases(data) if fold(alias) not in claimed]
            data.places.setdefault("aliases", data.places["title"])
            types[name] = replace(known, data=data)
    return types


def _aliases(data: Map) -> list[str]:
    aliases = data.get("aliases") or []
    return [
        alias for alias in (aliases if isinstance(aliases, list) else [aliases]) if isinstance(alias, str)
    ]


def spellings(types: dict[str, KnownType]) -> dict[str, str]:
    """Every name and alias, folded, to the type's own name."""
    names = {fold(alias): name for name, known in types.items() for alias in _aliases(known.data)}
    return names | {fold(name): name for name in types}


def rule_givers(types: dict[str, KnownType], type_name: str) -> list[KnownType]:
    """The built-in types from which a board of this type may take the rules for its chip."""
    standing = _FIRST_TYPES if types[type_name].displaces else {known.built_on for known in types.values()}
    return [known for name, known in built_in_types().items() if name in standing]


def with_chip_rules(board: Board, givers: Iterable[KnownType]) -> Board:
    """Fills what the board leaves unsaid from the built-in type that has its chip."""
    every = (known.chip_rules for known in givers if known.chip_rules)
    rules = next((rules for rules in every if board.chip and rules.chip == board.chip), None)
    if rules is None:
        return board
    memories = rules.limits.memories.model_dump() | board.limits.memories.model_dump(exclude_none=True)
    limits = {
        "model_size": board.limits.model_size or rules.limits.model_size,
        "memories": Memories(**memories),
    }
    compiled_for = rules.compiled_for if board.compiled_for is None else board.compiled_for
    return board.model_copy(
        update={"compiled_for": compiled_for, "limits": board.limits.model_copy(update=limits)}
    )
