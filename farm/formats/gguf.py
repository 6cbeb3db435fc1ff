"""GGUF, llama.cpp's format: named values, a table of tensors, then their weights. Versions 2 and 3."""

import math
import struct
from collections import Counter
from typing import Any

from farm.formats.base import Format
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo

_STARTS = (b"GGUF\2\0\0\0", b"GGUF\3\0\0\0")
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
# Each type of ggml: its name, the values in a block, and the bytes of a block.
_TYPES = {
    0: ("fp32", 1, 4), 1: ("fp16", 1, 2), 2: ("q4_0", 32, 18), 3: ("q4_1", 32, 20), 6: ("q5_0", 32, 22),
    7: ("q5_1", 32, 24), 8: ("q8_0", 32, 34), 9: ("q8_1", 32, 36), 10: ("q2_k", 256, 84),
    11: ("q3_k", 256, 110), 12: ("q4_k", 256, 144), 13: ("q5_k", 256, 176), 14: ("q6_k", 256, 210),
    15: ("q8_k", 256, 292), 16: ("iq2_xxs", 256, 66), 17: ("iq2_xs", 256, 74), 18: ("iq3_xxs", 256, 98),
    19: ("iq1_s", 256, 50), 20: ("iq4_nl", 32, 18), 21: ("iq3_s", 256, 110), 22: ("iq2_s", 256, 82),
    23: ("iq4_xs", 256, 136), 24: ("int8", 1, 1), 25: ("int16", 1, 2), 26: ("int32", 1, 4),
    27: ("int64", 1, 8), 28: ("fp64", 1, 8), 29: ("iq1_m", 256, 56), 30: ("bf16", 1, 2),
    34: ("tq1_0", 256, 54), 35: ("tq2_0", 256, 66), 39: ("mxfp4", 32, 17), 40: ("nvfp4", 64, 36),
    41: ("q1_0", 128, 18),
}  # fmt: skip
_MOST_ENTRIES = 1 << 16  # of named values, and of tensors
_MOST_STRINGS = 1 << 22  # in all its lists; the largest vocabularies have under a million
_LONGEST_TEXT = 256  # that is kept
_CHUNK = 1 << 16


class _Cursor:
    def __init__(self, file: Span, at: int) -> None:
        self.file, self.at = file, at
        self._strings_left = _MOST_STRINGS

    def take(self, size: int) -> Span:
        part = self.file.part(self.at, size)
        self.at += size
        return part

    def number(self, layout: str) -> Any:
        return self.take(struct.calcsize("<" + layout)).unpack(layout, 0)[0]

    def text(self) -> str:
        return self.take(self.number("Q")).peek(0, _LONGEST_TEXT).decode(errors="replace")

    def value(self) -> Any:
        """A list gives its length."""
        kind = self.number("I")
        if kind == _STRING:
            return self.text()
        if kind != _ARRAY:
            return self.number(self._layout(kind))
        kind, count = self.number("I"), self.number("Q")
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self.take(count * struct.calcsize("<" + self._layout(kind)))
        return count

    def _layout(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise Damaged(f"is corrupt near byte {self.at}")
        return _SCALARS[kind]

    def _skip_strings(self, count: int) -> None:
        self._strings_left -= count
        if self._strings_left < 0:
            raise Damaged(f"is corrupt, or holds more than the limit of {_MOST_STRINGS} strings")
        while count:
            self.file.require(self.at, 8)
            chunk, used = self.file.peek(self.at, _CHUNK), 0
            while count and used + 8 <= len(chunk):
                used += 8 + int.from_bytes(chunk[used : used + 8], "little")
                count -= 1
            self.take(used)


def matches(file: Span) -> bool:
    head = file.peek(0, 8)
    return len(head) >= 4 and any(start.startswith(head) for start in _STARTS)


def read(file: Span) -> ModelInfo:
    version, tensors, named = file.unpack("IQQ", 4)
    if max(tensors, named) > _MOST_ENTRIES:
        raise Damaged(f"is corrupt, or holds more than the limit of {_MOST_ENTRIES} tensors or values")
    cursor = _Cursor(file, 24)
    values = {cursor.text(): cursor.value() for _ in range(named)}
    weights = _weights(cursor, tensors, values.get("general.alignment", 32))
    architecture = values.get("general.architecture")
    facts = {
        "gguf_version": version,
        "architecture": architecture,
        "name": values.get("general.name"),
        "parameters": weights.total(),
        "tensors": tensors,
        "layers": values.get(f"{architecture}.block_count"),
        "context_length": values.get(f"{architecture}.context_length"),
        "vocabulary": values.get("tokenizer.ggml.tokens"),
        "parts": values.get("split.count"),
    }
    return ModelInfo(
        format="gguf",
        precision=weights.most_common(1)[0][0] if weights else None,
        facts={name: value for name, value in facts.items() if isinstance(value, str | int)},
    )


def _weights(cursor: _Cursor, count: int, alignment: object) -> Counter[str]:
    """How many values it holds of each type. Refuses a file that does not hold them all."""
    if not isinstance(alignment, int) or alignment < 1 or alignment.bit_count() != 1:
        raise Damaged("is corrupt: its alignment is no power of two")
    weights: Counter[str] = Counter()
    stretches = []
    for _ in range(count):
        cursor.text()
        if (rank := cursor.number("I")) > 8:
            raise Damaged(f"is corrupt near byte {cursor.at}")
        *sides, kind, offset = cursor.take(8 * rank + 12).unpack(f"{rank}QIQ", 0)
        # A type that is newer than this table takes at least a bit for each value.
        name, block, size = _TYPES.get(kind, (f"type {kind}", 8, 1))
        weights[name] += math.prod(sides)
        stretches.append((offset, offset + math.prod(sides) // block * size))
    end = 0
    for start, stop in sorted(stretches):
        if start < end or start % alignment:
            raise Damaged("is corrupt: its tensors overlap, or are out of line")
        end = stop
    if end:
        cursor.take(-cursor.at % alignment + end)
    return weights


FORMAT = Format("gguf", "a GGUF model", matches, read, only_where_named=True)
