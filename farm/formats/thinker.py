"""ListenAI's thinker model.bin, as tpacker writes it."""

from collections import Counter, deque

from farm.formats.base import Format
from farm.formats.binary.window import CutShort, Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

_HEADER_SIZE = 80
_PLATFORMS = {0: "venus", 1: "mars", 2: "arcs", 3: "venusA"}
_MEMORIES = {1: "psram_bytes", 2: "share_mem_bytes"}
_KINDS = {"i": "int", "u": "uint", "f": "float"}

_POLYNOMIAL = 0xC60001
_TAPS = [bit for bit in range(24) if _POLYNOMIAL >> bit & 1]
_WORD = 256  # bytes; must be a power of two


def matches(file: Span) -> bool:
    return file.peek(0, 10) in (b"thinker10\0", b"thinker10")


def read(file: Span) -> ModelInfo:
    checksum, memory_at, tensors_at, _, _, io_at, *_, platform, file_size = file.unpack("12IQ", 16)
    file.require_size(file_size)
    body = file.part(_HEADER_SIZE, max(file.size - _HEADER_SIZE, 0))
    if checksum and checksum != (found := crc24(body)):
        raise Damaged(f"has a bad checksum: {found:06x}, where its header gives {checksum:06x}")
    try:
        inputs, outputs = _ends(file, io_at, tensors_at) if io_at and tensors_at else ((), ())
        memory = _memory_needs(file, memory_at) if memory_at else {}
    except CutShort:  # the file is whole, so another packer laid out its tables
        inputs, outputs, memory = (), (), {}
    return ModelInfo(
        format="thinker",
        target=_PLATFORMS.get(platform, f"platform {platform}"),
        inputs=inputs,
        outputs=outputs,
        facts={"checksum": f"{checksum:06x}" if checksum else "off", **memory},
    )


def crc24(data: Span) -> int:
    """The reflected CRC with no start value and no final xor.

    Over GF(2), P(x) divides P(x^n) when n is a power of two. So long division may move whole words in
    place of bits, and leaves 24 words with the checksum of the whole.
    """
    first = data.size % _WORD  # leading zeros change nothing, so the first word is padded in front
    window = deque([int.from_bytes(data.read(0, first).rjust(_WORD, b"\0"), "little")])
    for at in range(first, data.size, _WORD):
        window.append(int.from_bytes(data.read(at, _WORD), "little"))
        if len(window) > 24:
            leaving = window.popleft()
            for tap in _TAPS:
                window[tap] ^= leaving
    crc = 0
    for byte in b"".join(word.to_bytes(_WORD, "little") for word in window).lstrip(b"\0"):
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (_POLYNOMIAL if crc & 1 else 0)
    return crc


def _memory_needs(file: Span, at: int) -> dict[str, int]:
    _, count, item_size, _, offset = file.unpack("HHIII", at)
    needs: Counter[str] = Counter()
    for number in range(count):
        size, memory = file.unpack("IB", at + offset + number * item_size)
        if memory in _MEMORIES:
            needs[_MEMORIES[memory]] += size
    return dict(needs)


def _ends(file: Span, at: int, tensors_at: int) -> tuple[tuple[TensorInfo, ...], tuple[TensorInfo, ...]]:
    inputs, outputs, _, name_size, ids_offset, names_offset = file.unpack("4H2I", at)
    _, item_size, _, first = file.unpack("4I", tensors_at)
    tensors = tuple(
        _tensor(
            file.part(at + names_offset + number * name_size, name_size).text(),
            file.part(tensors_at + first + tensor_id * item_size, item_size),
        )
        for number, tensor_id in enumerate(file.unpack(f"{inputs + outputs}I", at + ids_offset))
    )
    return tensors[:inputs], tensors[inputs:]


def _tensor(name: str, entry: Span) -> TensorInfo:
    _, width, letter, _, fraction_bits, zero_point, rank, *sides = entry.unpack("HBBifiI7I", 0)
    kind = _KINDS.get(chr(letter))
    dtype = f"{kind}{8 * width}" if kind and width in (1, 2, 4, 8) else None
    shape = tuple(side or None for side in sides[:rank])
    if kind == "float" or not 0 <= fraction_bits < 64:
        return TensorInfo(name, shape, dtype)
    return TensorInfo(name, shape, dtype, 2.0**-fraction_bits, zero_point)


FORMAT = Format(
    "thinker",
    "a thinker model.bin",
    matches,
    read,
    memories={"shared_memory": "share_mem_bytes", "psram": "psram_bytes"},
)
