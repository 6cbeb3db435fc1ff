"""Small files as tar archives, so that many share one pipe."""

import shlex
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping

from farm.transports.shell import scripts
from farm.transports.shell.sources import Source

# On a board whose clock is slow, GNU tar's warnings of dates would bury a real complaint.
UNPACK = "umask 0 && TAR_OPTIONS=--warning=no-timestamp tar xf -"
# dropbear drops the connection on a command of about 9,000 bytes.
_LONGEST_NAMES = 5000
# Small, so that the board unpacks while the host still packs.
_BLOCK = 28 << 10

Content = Callable[[Source], Iterator[bytes]]


def groups(files: Mapping[str, Source]) -> Iterator[dict[str, Source]]:
    """As many files as one command can name."""
    group: dict[str, Source] = {}
    length = 0
    for name, source in files.items():
        group[name] = source
        # It is quoted twice on its way.
        length += len(scripts.encode(shlex.quote(shlex.quote(name)))) + 1
        if length > _LONGEST_NAMES:
            yield group
            group, length = {}, 0
    if group:
        yield group


def pack(files: Mapping[str, Source], content: Content) -> Iterator[bytes]:
    return _in_blocks(_entries(files, content))


def _entries(files: Mapping[str, Source], content: Content) -> Iterator[bytes]:
    for name, source in files.items():
        header = tarfile.TarInfo(name)
        header.size, header.mode, header.mtime = source.size, source.mode, scripts.landing_time()
        yield header.tobuf(tarfile.GNU_FORMAT)
        yield from content(source)
        yield bytes(-source.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _in_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= _BLOCK:
            yield bytes(block)
            block.clear()
    yield bytes(block)
