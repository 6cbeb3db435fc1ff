"""A stretch of a file, read piece by piece and never past its end."""

import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

_LONGEST_TEXT = 4096


class Damaged(Exception):
    """The file is of a known format, but not whole. The message completes "The model ..."."""


class CutShort(Damaged):
    def __init__(self, needed: int | None = None, size: int | None = None) -> None:
        figures = f": it has {size} bytes and needs at least {needed}" if needed else ""
        super().__init__(f"is truncated or corrupt{figures}")


class OpenFile:
    """An open file. Offsets that lead in circles use up its reads, so every parser ends."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.size = size
        self._file = file
        self._reads_left = 10_000 + 20 * size

    def read(self, position: int, size: int) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise Damaged("is corrupt: its tables overlap")
        self._file.seek(position)
        data = self._file.read(size)
        if len(data) < size:
            raise CutShort
        return data


@dataclass(slots=True)
class Span:
    source: OpenFile
    start: int
    size: int

    @classmethod
    def whole(cls, file: BinaryIO, size: int) -> "Span":
        return cls(OpenFile(file, size), 0, size)

    def part(self, offset: int, size: int) -> "Span":
        self.require(offset, size)
        return Span(self.source, self.start + offset, size)

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            needed = self.start + offset + size
            raise CutShort(needed if needed > self.source.size else None, self.source.size)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        return self.source.read(self.start + offset, size)

    def peek(self, offset: int, most: int) -> bytes:
        """Up to `most` bytes; fewer at the end."""
        return self.read(offset, min(most, self.size - offset))

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Little-endian values, with `layout` as the struct module writes it."""
        return struct.unpack("<" + layout, self.read(offset, struct.calcsize("<" + layout)))

    def number(self, layout: str, offset: int) -> int:
        return int(self.unpack(layout, offset)[0])

    def text(self) -> str:
        return self.peek(0, _LONGEST_TEXT).partition(b"\0")[0].decode(errors="replace")

    def require_size(self, declared: int) -> None:
        """For formats whose header gives the length of the whole file."""
        if self.size < declared:
            raise Damaged(f"is truncated: it has {self.size} of the {declared} bytes that its header gives")
        if self.size > declared:
            raise Damaged(f"is padded or corrupt: it has {self.size} bytes, but its header gives {declared}")
