"""Reads `devices/`: the boards, each with the defaults of its type."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from farm.config.board import Board
from farm.config.board_types import (
    KnownType,
    fold,
    named,
    read_file,
    read_types,
    spellings,
    with_chip_rules,
    with_usual_backend,
)
from farm.config.document import yaml_files
from farm.config.nodes import Map
from farm.config.validate import Entry
from farm.errors import ConfigError, Problem, UsageError
from farm.text import did_you_mean, shown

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

    def type_named(self, word: str) -> str | None:
        return self.type_names.get(fold(word))

    def matching(self, word: str) -> list[Board]:
        """The enabled boards with this name, type or tag."""
        type_name = self.type_named(word)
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
    documents = [read_file(file, problems) for file in yaml_files(path)]
    files = [document for document in documents if document]
    types = read_types(named(files, "types"))
    inventory = Inventory(type_names=spellings(types), readable=len(files) == len(documents))
    folder = (path if path.is_dir() else path.parent).absolute()
    for name, entry in named(files, "boards").items():
        tags = entry.data.get("tags") or []
        inventory.words |= {name, *map(str, tags if isinstance(tags, list) else [tags])}
        if board := _read_board(entry, types, inventory.type_names):
            inventory.boards[name] = board.model_copy(update={"name": name, "folder": folder})
    return inventory


def _read_board(entry: Entry, types: dict[str, KnownType], type_names: dict[str, str]) -> Board | None:
    written = entry.data.get("type")
    type_name = type_names.get(fold(written)) if isinstance(written, str) else None
    if isinstance(written, str) and not type_name:
        entry.report(["type"], f"unknown board type '{written}'; {did_you_mean(written, types)}")
    defaults = types[type_name].data.without("title", "aliases", "extends") if type_name else Map()
    known = len(entry.problems)
    board = replace(entry, data=defaults.merged(entry.data)).validate(Board)
    if not (board and type_name):
        return None
    board = board.model_copy(update={"type": type_name, "built_on": types[type_name].built_on})
    if len(entry.problems) == known:
        _check_links(entry, board)
    return with_usual_backend(with_chip_rules(board))


def _check_links(entry: Entry, board: Board) -> None:
    if board.labgrid:
        return
    if board.link is None:
        entry.report([], f"has no way in; add one of {', '.join(_LINK_KEYS)}")
    elif board.link != "local" and getattr(board, board.link) is None:
        entry.report(["transport"], f"names {board.link}, but the board has no `{board.link}:` key; add it")
    elif not board.shell and board.link != "serial":
        entry.report([board.link], f"a {board.type} has no shell; give it `serial:` alone")
