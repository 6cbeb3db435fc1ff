"""Hailo's .hef. Only its header is read: a magic number, a version, and the size of its description."""

from farm.formats.base import Format
from farm.formats.binary.window import Span
from farm.formats.info import ModelInfo


def matches(file: Span) -> bool:
    return file.peek(0, 4) == b"\1HEF"


def read(file: Span) -> ModelInfo:
    version, described = (int.from_bytes(file.read(at, 4), "big") for at in (4, 8))
    file.require(12, described)
    return ModelInfo(format="hef", facts={"format_version": version})


FORMAT = Format("hef", "a Hailo .hef", matches, read, only_where_named=True)
