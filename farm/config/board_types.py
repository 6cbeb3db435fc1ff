"""Board types: the built-in ones, a user's own, and the rules that come with a chip."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from farm.config.board import Board, BoardType, Memories
from farm.config.document import read_document, yaml_files
from farm.config.nodes import Map
from farm.config.validate import Entry
from farm.config.yaml_builder import Builder
from farm.errors import ConfigError, Problem
from farm.text import did_you_mean, shown


@dataclass(frozen=True)
class KnownType:
    data: Map = field(default_factory=Map)
    built_on: str | None = None  # the built-in type that it is, or extends
    chip_rules: BoardType | None = None  # of a built-in type; they go with its `chip`, not with its name
    is_own: bool = False  # the user defined or changed it


def read_file(path: Path, problems: list[Problem]) -> Entry | None:
    document = read_document(path, problems)
    if document is None:
        return None
    entry = Entry(document, (shown(path), 1), "", path.absolute().parent, problems)
    entry.allow_only("boards", "types")
    return entry


def named(files: list[Entry], section: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in files:
        for name, entry in file.children(section):
            if entry and name in entries:
                first, line = entries[name].place
                entry.report([], f"is already defined at {first}:{line}; rename one of them")
            elif entry:
                entries[name] = entry
    return entries


def fold(type_name: str) -> str:
    return re.sub(r"[\W_]+", "", type_name.casefold())


@cache
def built_in_types() -> dict[str, KnownType]:
    problems: list[Problem] = []
    files = []
    for path in yaml_files(Path(__file__).parent / "types"):
        document, mistakes = Builder(shown(path), path.read_text(encoding="utf-8")).build(fast=True)
        files.append(Entry(document, (shown(path), 1), "", path.parent, problems))
        problems += mistakes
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
    """A user's type extends the one that it names, or else the built-in one of its own name."""
    types = dict(built_in_types())
    for name, entry in entries.items():
        known = len(entry.problems)
        own = entry.validate(BoardType)
        extends = own.extends if own else None
        parent = spellings(types if extends else built_in_types()).get(fold(extends or name))
        if extends and not parent:
            entry.report(["extends"], f"unknown type; {did_you_mean(extends, types)}")
        base = types[parent] if parent else KnownType()
        if parent and not extends and base.is_own:
            entry.report(
                [], f"is another name of {parent}, which is defined already; add `extends: {parent}`"
            )
        data = base.data.without("aliases", "title") if extends and fold(extends) != fold(name) else base.data
        data = data.merged(entry.data) if len(entry.problems) == known else data
        types[parent if parent and not extends else name] = replace(base, data=data, is_own=True)
    return types


def _aliases(data: Map) -> list[str]:
    aliases = data.get("aliases") or []
    return [
        alias for alias in (aliases if isinstance(aliases, list) else [aliases]) if isinstance(alias, str)
    ]


def spellings(types: dict[str, KnownType]) -> dict[str, str]:
    """Every name and alias, folded, to the type's own name. The user's own win over the built-in ones."""
    found: dict[str, str] = {}
    for is_own in (False, True):
        some = {name: known for name, known in types.items() if known.is_own == is_own}
        found |= {fold(alias): name for name, known in some.items() for alias in _aliases(known.data)}
        found |= {fold(name): name for name in some}
    return found


def with_usual_backend(board: Board) -> Board:
    """These tools cannot use the CPU. A user's own `jetson` with another runtime keeps that default."""
    usual = {"trtexec": "gpu", "hailortcli": "npu"}.get(board.runtime or "")
    is_unsaid = usual and not board.command and "backend" not in board.model_fields_set
    return board.model_copy(update={"backend": usual}) if is_unsaid else board


def with_chip_rules(board: Board) -> Board:
    """Fills what the board leaves unsaid from the built-in type that has its chip."""
    every = (known.chip_rules for known in built_in_types().values() if known.chip_rules)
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
