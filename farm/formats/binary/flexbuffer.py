"""FlexBuffers, in which TensorFlow Lite's custom operators keep their options."""

from farm.formats.binary.window import Damaged, Span

_INT, _UINT, _MAP = 1, 2, 9
_LAYOUTS = {1: "b", 2: "h", 4: "i", 8: "q"}
_LONGEST_KEY = 256


def integers(span: Span) -> dict[str, int]:
    """The whole numbers in the map at the root. Every offset counts back from where it is stored."""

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
