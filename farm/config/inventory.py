"""Reads `devices/`: the boards, and the types that give them their defaults."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from farm.config.board import Board, BoardType
from farm.config.document import Map, read_document, yaml_files
from farm.config.validate import Entry
from farm.errors import ConfigError, Problem, UsageError
from farm.text import did_you_mean, shown

_BUILT_IN_TYPES = Path(__file__).parent / "types"
_LINK_KEYS = ("ssh", "adb", "serial", "labgrid")


@dataclass
class Inventory:
    boards: dict[str, Board] = field(default_factory=dict)
    # Every spelling of a type, folded, to its own name.
    type_names: dict[str, str] = field(default_factory=dict)
    # Names and tags as written, of boards with mistakes too, so that one mistake gives one message.
    words: set[str] = field(default_factory=set)
    readable: bool = True

    def board(self, name: str) -> Board:
        """The enabled board of exactly this name."""
        if name not in self.boards:
            raise UsageError(f"no board is named '{name}'; {did_you_mean(name, self.boards)}")
        if not self.boards[name].enabled:
            raise UsageError(f"board '{name}' is disabled; remove its `enabled: false` to use it")
        return self.boards[name]

    def matching(self, word: str) -> list[Board]:
        """The enabled boards with this name, type or tag."""
        type_name = self.type_names.get(_fold(word))
        if self.readable and word not in self.words and not type_name:
            choices = self.words | set(self.type_names.values())
            raise UsageError(f"'{word}' is no board's name, type or tag; {did_you_mean(word, choices)}")
        return [
            board
            for board in self.boards.values()
            if board.enabled and (word == board.name or word in board.tags or board.type == type_name)
        ]


def load_inventory(path: Path) -> Inventory:
    problems: list[Problem] = []
    inventory = read_inventory(path, problems)
    if problems:
        raise ConfigError(problems)
    return inventory


def read_inventory(path: Path, problems: list[Problem]) -> Inventory:
    if not path.exists():
        raise UsageError(f"{shown(path)}: no inventory here; run `farm init`, or pass --devices PATH")
    documents = [_read_file(file, problems) for file in yaml_files(path)]
    files = [document for document in documents if document]
    types = _read_types(files)
    inventory = Inventory(type_names=_spellings(types), readable=len(files) == len(documents))
    folder = (path if path.is_dir() else path.parent).absolute()
    for name, entry in _named(files, "boards").items():
        tags = entry.data.get("tags") or []
        inventory.words |= {name, *map(str, tags if isinstance(tags, list) else [tags])}
        if board := _read_board(entry, types, inventory.type_names):
            inventory.boards[name] = board.model_copy(update={"name": name, "folder": folder})
    return inventory


def _read_file(path: Path, problems: list[Problem]) -> Entry | None:
    document = read_document(path, problems)
    if document is None:
        return None
    entry = Entry(document, (shown(path), 1), "", path.absolute().parent, problems)
    entry.allow_only("boards", "types")
    return entry


def _named(files: list[Entry], section: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in files:
        for name, entry in file.children(section):
            if entry and name in entries:
                first, line = entries[name].place
                entry.report([], f"is already defined at {first}:{line}; rename one of them")
            elif entry:
                entries[name] = entry
    return entries


@cache
def _built_in_types() -> dict[str, Map]:
    problems: list[Problem] = []
    files = [entry for file in yaml_files(_BUILT_IN_TYPES) if (entry := _read_file(file, problems))]
    if problems:
        raise ConfigError(problems)
    return {name: entry.data for name, entry in _named(files, "types").items()}


def _read_types(files: list[Entry]) -> dict[str, Map]:
    """A user's type starts from the built-in one of its name, or from an earlier one that it `extends`."""
    types = dict(_built_in_types())
    for name, entry in _named(files, "types").items():
        known = len(entry.problems)
        own = entry.validate(BoardType)
        parent = _spellings(types).get(_fold(own.extends or name)) if own else None
        if own and own.extends and not parent:
            entry.report(["extends"], f"unknown type; {did_you_mean(own.extends, types)}")
        base = types[parent] if parent else Map()
        if own and own.extends:
            base = base.without("aliases", "title")
        elif parent:
            name = parent
        types[name] = base.merged(entry.data) if len(entry.problems) == known else base
    return types


def _spellings(types: dict[str, Map]) -> dict[str, str]:
    names: dict[str, str] = {}
    for name, data in types.items():
        aliases = data.get("aliases") or []
        names |= {_fold(alias): name for alias in (aliases if isinstance(aliases, list) else [aliases])}
    return names | {_fold(name): name for name in types}


def _fold(type_name: str) -> str:
    return re.sub(r"[\W_]+", "", type_name.casefold())


def _read_board(entry: Entry, types: dict[str, Map], type_names: dict[str, str]) -> Board | None:
    written = entry.data.get("type")
    type_name = type_names.get(_fold(written)) if isinstance(written, str) else None
    if isinstance(written, str) and not type_name:
        entry.report(["type"], f"unknown board type '{written}'; {did_you_mean(written, types)}")
    defaults = types[type_name].without("title", "aliases", "extends") if type_name else Map()
    known = len(entry.problems)
    board = replace(entry, data=defaults.merged(entry.data)).validate(Board)
    if not (board and type_name):
        return None
    board = board.model_copy(update={"type": type_name})
    if len(entry.problems) == known:
        _check_links(entry, board)
    return board


def _check_links(entry: Entry, board: Board) -> None:
    if board.labgrid:
        return
    if board.link is None:
        entry.report([], f"has no way in; add one of {', '.join(_LINK_KEYS)}")
    elif board.link != "local" and getattr(board, board.link) is None:
        entry.report(["transport"], f"names {board.link}, but the board has no `{board.link}:` key; add it")
    elif not board.shell and board.link != "serial":
        entry.report([board.link], f"a {board.type} has no shell; give it `serial:` alone")
