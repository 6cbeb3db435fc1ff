"""FlatBuffers tables, whose fields go by their position in the schema, and the FlexBuffers within them."""

from collections.abc import Iterator, Mapping
from typing import Any

from farm.formats.binary.window import Damaged, Span

TEXT = "text"

# For each field that points elsewhere: TEXT, the byte size of a vector's items,
# the layout of a table, or a list holding the layout of a vector's tables.
Layout = Mapping[int, "str | int | Layout | list[Layout]"]

_MOST_NUMBERS = 1 << 16

_INT, _UINT, _MAP = 1, 2, 9
_LAYOUTS = {1: "b", 2: "h", 4: "i", 8: "q"}
_LONGEST_KEY = 256


class Table:
    def __init__(self, span: Span, at: int) -> None:
        self._span, self._at = span, at
        vtable = at - span.number("i", at)
        vtable_size, table_size = span.unpack("HH", vtable)
        if vtable_size < 4:
            raise Damaged(f"is corrupt at byte {span.start + vtable}")
        span.require(at, table_size)
        self._offsets = span.unpack(f"{vtable_size // 2 - 2}H", vtable + 4)

    @classmethod
    def root(cls, span: Span) -> "Table":
        return cls(span, span.number("I", 0))

    def _position(self, field: int) -> int | None:
        return (
            self._at + self._offsets[field] if field < len(self._offsets) and self._offsets[field] else None
        )

    def _follow(self, field: int) -> int | None:
        at = self._position(field)
        return None if at is None else at + self._span.number("I", at)

    def number(self, field: int, layout: str) -> int:
        at = self._position(field)
        return 0 if at is None else self._span.number(layout, at)

    def table(self, field: int) -> "Table | None":
        at = self._follow(field)
        return None if at is None else Table(self._span, at)

    def vector(self, field: int, item_size: int = 1, terminator: int = 0) -> Span:
        at = self._follow(field)
        if at is None:
            return self._span.part(0, 0)
        size = self._span.number("I", at) * item_size
        self._span.require(at + 4, (size + terminator + 3) // 4 * 4)  # writers pad to four bytes
        return self._span.part(at + 4, size)

    def text(self, field: int) -> str:
        return self.vector(field).text()

    def numbers(self, field: int, layout: str) -> tuple[Any, ...]:
        item_size = 8 if layout == "q" else 4
        items = self.vector(field, item_size)
        return items.unpack(f"{min(items.size // item_size, _MOST_NUMBERS)}{layout}", 0)

    def _targets(self, field: int) -> Iterator[int]:
        items = self.vector(field, 4)
        first = items.start - self._span.start
        return (first + at + items.number("I", at) for at in range(0, items.size, 4))

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._span, at) for at in self._targets(field)]

    def texts(self, field: int) -> list[str]:
        return [self._span.part(at + 4, self._span.number("I", at)).text() for at in self._targets(field)]

    def verify(self, layout: Layout) -> None:
        """The format holds no total length, so only following every offset shows a cut."""
        for field, kind in layout.items():
            if isinstance(kind, str):
                self.vector(field, terminator=1)
            elif isinstance(kind, int):
                self.vector(field, kind)
            elif isinstance(kind, list):
                for item in self.tables(field):
                    item.verify(kind[0])
            elif inner := self.table(field):
                inner.verify(kind)


def flex_integers(span: Span) -> dict[str, int]:
    """The integers in a FlexBuffer's root map. Every offset counts back from where it is stored."""

    def number(at: int, width: int, signed: bool = False) -> int:
        if width not in _LAYOUTS:
            raise Damaged(f"is corrupt near byte {span.start}")
        return span.number(_LAYOUTS[width] if signed else _LAYOUTS[width].upper(), at)

    def follow(at: int, width: int) -> int:
        return at - number(at, width)

    packed, root_width = span.unpack("BB", span.size - 2)
    if packed >> 2 != _MAP:
        return {}
    width = 1 << (packed & 3)
    values = follow(span.size - 2 - root_width, root_width)
    keys, key_width = follow(values - 3 * width, width), number(values - 2 * width, width)
    count = number(values - width, width)
    found = {}
    for index, kind in enumerate(byte >> 2 for byte in span.read(values + count * width, count)):
        if kind in (_INT, _UINT):
            name = span.peek(follow(keys + index * key_width, key_width), _LONGEST_KEY).partition(b"\0")[0]
            found[name.decode(errors="replace")] = number(values + index * width, width, kind == _INT)
    return found
