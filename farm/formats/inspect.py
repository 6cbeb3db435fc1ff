"""Tells a model file's format by its content, and refuses a file that a board could not load."""

import stat
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from farm.digests import identity, is_settled
from farm.errors import CaseFailure
from farm.formats import aipu, axmodel, onnx, paddle, tflite, thinker
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo
from farm.text import printable, shown, size_text

# ONNX has the weakest signature, and an .axmodel is one too, so it comes last.
_READERS = (aipu, thinker, tflite, paddle, axmodel, onnx)
_TITLES = {
    "axmodel": "an AXera .axmodel",
    "aipu": "a Zhouyi aipu.bin",
    "thinker": "a thinker model.bin",
    "paddle": "a Paddle Lite .nb",
    "tflite": "a TensorFlow Lite model",
    "onnx": "an ONNX model",
}
_ONLY_ON = {"axmodel": "ax650", "aipu": "r329", "thinker": "csk6"}
_TARGETS = {"r329": ("Z1_0701", "Z1_0600"), "csk6": ("venus",)}
_CSK6_FILE_LIMIT = 8 << 20
_CSK6_MEMORIES = {"share_mem_bytes": ("shared memory", 655_360), "psram_bytes": ("PSRAM", 8 << 20)}


class UnknownFormat(CaseFailure):
    """The content is none of the formats that can be read. It may still be a sound model."""


def inspect_model(path: Path) -> ModelInfo:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
            raise UnknownFormat(f"{shown(path)} is {kind}; name a model file")
        if not is_settled(status):
            return _read(path, status.st_size)
        return _remembered(path, status.st_size, identity(status))
    except OSError as error:
        raise CaseFailure(f"{shown(path)} cannot be read: {error.strerror}") from None


@lru_cache(maxsize=1024)
def _remembered(path: Path, size: int, _identity: tuple[int, ...]) -> ModelInfo:
    return _read(path, size)


def _read(path: Path, size: int) -> ModelInfo:
    if not size:
        raise CaseFailure(f"{shown(path)} is empty; copy or build it again")
    with path.open("rb") as opened:
        file = Span.whole(opened, size)
        try:
            if file.peek(0, 64).startswith(b"version https://git-lfs"):
                raise CaseFailure(f"{shown(path)} is a Git LFS pointer, not the model; run `git lfs pull`")
            for reader in _READERS:
                if reader.matches(file):
                    info: ModelInfo = reader.read(file)
                    return info
        except Damaged as damage:
            raise CaseFailure(f"{shown(path)} {damage}; copy or build it again") from None
    raise UnknownFormat(
        f"{shown(path)} is in no known format; "
        "expected .axmodel, aipu.bin, thinker model.bin, Paddle .nb, .tflite or .onnx content"
    )


def vet_model(
    path: Path, *, chip: str | None, formats: Sequence[str], max_size: int | None
) -> ModelInfo | None:
    """What a run asks before it pushes a model. A folder or an unknown format goes through as None."""
    try:
        info = inspect_model(path)
    except UnknownFormat:
        info = None
    fault = None
    if info:
        fault = _wrong_chip(info, chip) or _wrong_format(info, formats) or _missing_weights(info, path)
    if not fault and path.is_file():
        fault = _too_big(info, path.stat().st_size, chip, max_size)
    if fault:
        raise CaseFailure(printable(f"{shown(path)} {fault}"))
    return info


def _wrong_format(info: ModelInfo, formats: Sequence[str]) -> str | None:
    if not formats or info.format in formats:
        return None
    wanted = " or ".join(_TITLES.get(name, name) for name in formats)
    return f"is {_TITLES[info.format]}, but this runtime loads {wanted}; convert it with build:"


def _home_chip(info: ModelInfo) -> str | None:
    # The M76H shares the AX650's operators and NPU modes, so an AX650 is left to judge its models.
    if info.format == "axmodel" and info.target and info.target != "M76H":
        return info.target.lower()
    return _ONLY_ON.get(info.format)


def _wrong_chip(info: ModelInfo, chip: str | None) -> str | None:
    if chip is None:
        return None
    if (home := _home_chip(info)) and home != chip:
        made_for = f"it is {_TITLES[info.format]}, for the {home}"
    elif home and chip in _TARGETS and info.target not in _TARGETS[chip]:
        made_for = f"its target is {info.target}, not {_TARGETS[chip][0]}"
    elif info.format == "tflite" and info.target:
        made_for = f"it was compiled for the {info.target}"
    elif info.format == "paddle" and {"x86", "cuda", "xpu", "metal"} & set((info.target or "").split(",")):
        made_for = f"its kernels are for {info.target}"
    else:
        return None
    return f"is a model for another chip: {made_for}; build it for the {chip}"


def _missing_weights(info: ModelInfo, path: Path) -> str | None:
    for name in info.external_files:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            return f"keeps its weights in {name}, outside its own folder; export it again"
        if len(name) > 255 or not (path.parent / name).is_file():
            return f"keeps its weights in {name}, which is not beside it; copy that file too"
    return None


def _too_big(info: ModelInfo | None, size: int, chip: str | None, max_size: int | None) -> str | None:
    limit = max_size or (_CSK6_FILE_LIMIT if chip == "csk6" else None)
    if limit and size > limit:
        return f"is too big: {size} bytes, over this board's limit of {size_text(limit)}; use a smaller model"
    for fact, (memory, room) in _CSK6_MEMORIES.items():
        if info and chip == "csk6" and (needed := int(info.facts.get(fact, 0))) > room:
            return f"is too big for the CSK6: it needs {needed} bytes of {memory}, and there are {room}"
    return None
