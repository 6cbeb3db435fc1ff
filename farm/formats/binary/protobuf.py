"""The protobuf wire format. Long fields are stepped over, so weights are never read."""

from collections.abc import Iterator

from farm.formats.binary.window import CutShort, Damaged, Span

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise CutShort


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value


def fields(span: Span) -> Iterator[tuple[int, int | Span]]:
    at = 0
    while at < span.size:
        head = span.peek(at, 20)
        key, used = varint(head, 0)
        number, wire = key >> 3, key & 7
        if not number or wire not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
            raise Damaged(f"is corrupt at byte {span.start + at}")
        value, used = (
            varint(head, used) if wire in (_VARINT, _BYTES) else (8 if wire == _FIXED64 else 4, used)
        )
        at += used
        if wire == _VARINT:
            yield number, _signed(value)
        else:
            yield number, span.part(at, value)
            at += value


class Message:
    """One level of a message. A field that is absent reads as empty."""

    def __init__(self, span: Span | None) -> None:
        self._fields: dict[int, list[int | Span]] = {}
        for number, value in fields(span) if span else ():
            self._fields.setdefault(number, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self._fields

    def spans(self, number: int) -> list[Span]:
        return [value for value in self._fields.get(number, ()) if isinstance(value, Span)]

    def messages(self, number: int) -> Iterator["Message"]:
        return map(Message, self.spans(number))

    def message(self, number: int) -> "Message":
        return next(self.messages(number), Message(None))

    def texts(self, number: int) -> list[str]:
        return [span.text() for span in self.spans(number)]

    def text(self, number: int) -> str:
        return next(iter(self.texts(number)), "")

    def integers(self, number: int) -> list[int]:
        """A short repeated field, packed or not."""
        found = []
        for value in self._fields.get(number, ()):
            if isinstance(value, int):
                found.append(value)
                continue
            packed, at = value.peek(0, 1024), 0
            while at < len(packed):
                item, at = varint(packed, at)
                found.append(_signed(item))
        return found

    def integer(self, number: int) -> int:
        return next(iter(self.integers(number)), 0)
