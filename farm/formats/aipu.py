"""Zhouyi's aipu.bin. Its header names the NPU and the compiler, but no tensors."""

from farm.formats.base import Format
from farm.formats.binary.window import Span
from farm.formats.info import ModelInfo


def matches(file: Span) -> bool:
    return file.peek(0, 8) == b"AIPU BIN"


def read(file: Span) -> ModelInfo:
    device, version, build, _header_size, file_size = file.unpack("5I", 16)
    file.require_size(file_size)
    return ModelInfo(
        format="aipu",
        compiler=f"aipubuild build {build >> 16}",
        target=f"Z{device >> 16 & 0xF}_{device & 0xFFFF:04d}",
        facts={"graph_version": version >> 24},
    )


FORMAT = Format("aipu", "a Zhouyi aipu.bin", matches, read)
