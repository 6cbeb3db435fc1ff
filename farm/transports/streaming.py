"""Uploads through a command's input, which works where the board has no sftp or scp."""

import shlex
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from farm.transports.shell import checksums, scripts
from farm.transports.shell.sources import Source

if TYPE_CHECKING:
    from farm.transports.shell.piped import PipedShell

# From this size, a file is worth a pipe of its own.
_LARGE = 4 << 20
_STAYS_IN_MEMORY = 128 << 20
# A whole number of ssh packets as paramiko fills them.
_BLOCK = 16 * (32768 - 64)
# dropbear drops the connection on a command of about 9,000 bytes.
_LONGEST_NAMES = 5000
# Small, so that the board unpacks while the host still packs.
_ARCHIVE_BLOCK = 28 << 10


def upload(
    shell: "PipedShell", folder: str, files: Mapping[str, Source], advance: Callable[[int], None]
) -> set[str]:
    algorithm, tools = checksums.quickest(shell, files.values()), shell.facts.tools

    def content(source: Source) -> Iterator[bytes]:
        for chunk in source.chunks(algorithm, _BLOCK):
            yield chunk
            advance(len(chunk))

    def send(script: str, chunks: Iterable[bytes], sources: Iterable[Source]) -> None:
        """`script` stores its input and prints the hash of each file."""
        done = shell.feed(f"cd {shlex.quote(folder)} && {script}", chunks)
        if done.exit_code or checksums.parse(done.stdout) != [one.hash(algorithm) for one in sources]:
            raise shell.failure("write the pushed files", done.stderr or b"they arrived damaged")

    hasher = checksums.program(shell, algorithm)
    small = {name: source for name, source in files.items() if source.size < _LARGE and "tar" in tools}
    for group in _groups(small):
        # On a board whose clock is slow, GNU tar's warnings of dates would bury a real complaint.
        unpack = "umask 0 && TAR_OPTIONS=--warning=no-timestamp tar xf -"
        script = f"{unpack} && {hasher} {shlex.join(group)}"
        send(script, _in_blocks(_archive(group, content)), group.values())
    for name in files.keys() - small.keys():
        path = shlex.quote(name)
        # `tee` moves only 8 KiB at a time. A board with OpenSSL has the memory to read the file back sooner.
        if "tee" not in tools or ("openssl" in tools and files[name].size <= _STAYS_IN_MEMORY):
            store = f"cat >{path} && {hasher} {path}"
        else:
            # A pipeline reports only its last status, so a failed write spoils the hash as well.
            store = f"{{ tee {path} || echo failed; }} | {hasher}"
        send(
            f"{store} && {{ {scripts.stamp(files[name].mode, path)}; }}", content(files[name]), [files[name]]
        )
    return set(files)


def _groups(files: Mapping[str, Source]) -> Iterator[dict[str, Source]]:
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


def _archive(files: Mapping[str, Source], content: Callable[[Source], Iterator[bytes]]) -> Iterator[bytes]:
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
        if len(block) >= _ARCHIVE_BLOCK:
            yield bytes(block)
            block.clear()
    yield bytes(block)
