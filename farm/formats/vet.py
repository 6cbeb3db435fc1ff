"""Refuses a model that a board could not load, before it is pushed. The rules are the board's data."""

import re
from collections.abc import Sequence
from pathlib import Path

from farm.config.board import Board, Memories
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo
from farm.formats.inspect import FORMATS, UnknownFormat, inspect_model
from farm.text import printable, shown, size_text


def vet_model(path: Path, board: Board, formats: Sequence[str] = ()) -> ModelInfo | None:
    """`formats` are those that the runtime loads. A folder or an unknown format goes through as None."""
    try:
        info = inspect_model(path)
    except UnknownFormat:
        info = None
    fault = None
    if info:
        fault = _wrong_chip(info, board) or _wrong_format(info, formats) or _missing_weights(info, path)
    fault = fault or _too_big(path, board) or (_short_of_memory(info, board) if info else None)
    if fault:
        raise CaseFailure(printable(f"{shown(path)} {fault}"))
    return None if info and FORMATS[info.format].only_where_named and not formats else info


def float_hint(info: ModelInfo | None) -> str | None:
    """Why this model may be slow on an NPU, or be left to the CPU."""
    if not (info and re.match("fp|bf", info.activations or "")) or info.format == "gguf":
        return None
    return (
        f"the model computes in floating point ({info.precision}), which NPUs run slowly or leave to "
        "the CPU; quantise its weights and activations to int8"
    )


def loads_models_for(target: str, board: Board) -> bool:
    names = [*(board.compiled_for or ()), board.chip or ""]
    return _fold(target) in map(_fold, names)


def _fold(chip: str) -> str:
    return re.sub(r"[\W_]+|\bnpu$", "", chip.casefold())


def _wrong_chip(info: ModelInfo, board: Board) -> str | None:
    kind = FORMATS[info.format]
    if (board.chip is None and board.compiled_for is None) or not kind.judged_by(board.compiled_for):
        return None
    targets = kind.made_for(info)
    if not targets or any(loads_models_for(target, board) for target in targets):
        return None
    return (
        f"is a model for another chip: it is {kind.title}, compiled for the {' and '.join(targets)}; "
        f"build it for the {board.chip or board.type}, or if this board does run it, "
        f"add {targets[0]} to the board's `compiled_for`"
    )


def _wrong_format(info: ModelInfo, formats: Sequence[str]) -> str | None:
    if not formats or info.format in formats:
        return None
    wanted = " or ".join(FORMATS[name].title if name in FORMATS else name for name in formats)
    return f"is {FORMATS[info.format].title}, but this runtime loads {wanted}; convert it with build:"


def _missing_weights(info: ModelInfo, path: Path) -> str | None:
    for name in info.external_files:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            return f"keeps its weights in {name}, outside its own folder; export it again"
        if len(name) > 255 or not (path.parent / name).is_file():
            return f"keeps its weights in {name}, which is not beside it; copy that file too"
    return None


def _too_big(path: Path, board: Board) -> str | None:
    limit = board.limits.model_size
    if limit and path.is_file() and (size := path.stat().st_size) > limit:
        return f"is too big: {size} bytes, over this board's limit of {size_text(limit)}; use a smaller model"
    return None


def _short_of_memory(info: ModelInfo, board: Board) -> str | None:
    for memory, fact in FORMATS[info.format].memories.items():
        room, needed = getattr(board.limits.memories, memory), int(info.facts.get(fact, 0))
        if room and needed > room:
            title = Memories.model_fields[memory].title
            return f"is too big for this board: it needs {needed} bytes of {title}, and there are {room}"
    return None
