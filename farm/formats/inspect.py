"""Tells a model file's format by its content, and refuses a damaged file."""

import re
import stat
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from farm.digests import identity, is_settled
from farm.errors import CaseFailure
from farm.formats import aipu, axmodel, gguf, hef, onnx, openvino, paddle, rknn, tflite, thinker
from farm.formats.base import Format
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo
from farm.text import shown

# ONNX has the weakest signature, and an .axmodel is one too, so it comes last.
_MODULES = (aipu, thinker, rknn, gguf, hef, openvino, tflite, paddle, axmodel, onnx)
FORMATS: dict[str, Format] = {module.FORMAT.name: module.FORMAT for module in _MODULES}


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


def _with_weights(info: ModelInfo, kind: Format, path: Path) -> ModelInfo:
    if split := re.fullmatch(r"(.+)-00001-of-(\d{5})\.gguf", path.name):
        parts = (f"{split[1]}-{number:05}-of-{split[2]}.gguf" for number in range(2, int(split[2]) + 1))
        return replace(info, external_files=tuple(name for name in parts if path.with_name(name).is_file()))
    if (
        kind.weights_suffix
        and (weights := path.with_suffix(kind.weights_suffix)).is_file()
        and weights != path
    ):
        return replace(info, external_files=(weights.name,))
    return info


def _read(path: Path, size: int) -> ModelInfo:
    if not size:
        raise CaseFailure(f"{shown(path)} is empty; copy or build it again")
    with path.open("rb") as opened:
        file = Span.whole(opened, size)
        try:
            if file.peek(0, 64).startswith(b"version https://git-lfs"):
                raise CaseFailure(f"{shown(path)} is a Git LFS pointer, not the model; run `git lfs pull`")
            for kind in FORMATS.values():
                if kind.matches(file):
                    return _with_weights(kind.read(file), kind, path)
        except Damaged as damage:
            raise CaseFailure(f"{shown(path)} {damage}; copy or build it again") from None
    raise UnknownFormat(f"{shown(path)} is in no known format; those are {', '.join(sorted(FORMATS))}")
