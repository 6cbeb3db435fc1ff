"""Uploads through a command's input, which works where the board has no sftp or scp."""

import shlex
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from farm.transports import checksums
from farm.transports.sources import Source

if TYPE_CHECKING:
    from farm.transports.piped import PipedShell

# From this size, hashing a file as it arrives saves more than a pipe of its own costs.
_LARGE = 4 << 20
_BLOCK = 1 << 18


def upload(
    shell: "PipedShell", folder: str, files: Mapping[str, Source], advance: Callable[[int], None]
) -> set[str]:
    algorithm, tools = checksums.quickest(shell), shell.facts.tools

    def content(source: Source) -> Iterator[bytes]:
        for chunk in source.chunks(algorithm, _BLOCK):
            yield chunk
            advance(len(chunk))

    def send(script: str, chunks: Iterable[bytes]) -> bytes:
        done = shell.feed(f"cd {shlex.quote(folder)} && {script}", chunks)
        if done.exit_code:
            raise shell.failure("write the pushed files", done.stderr)
        return done.stdout

    small = {name: source for name, source in files.items() if source.size < _LARGE and "tar" in tools}
    if small:
        send("tar xf -", _in_blocks(_archive(small, content)))
    verified = set()
    for name in files.keys() - small.keys():
        if "tee" not in tools:
            send(f"cat >{shlex.quote(name)}", content(files[name]))
            continue
        # A pipeline reports only its last status, so a failed write spoils the hash as well.
        script = f"{{ tee {shlex.quote(name)} || echo failed; }} | {algorithm}sum"
        done = shell.feed(f"cd {shlex.quote(folder)} && {script}", content(files[name]))
        if checksums.parse(done.stdout) != [files[name].hash(algorithm)]:
            raise shell.failure("write the pushed files", done.stderr or b"they arrived damaged")
        verified.add(name)
    return verified


def _archive(files: Mapping[str, Source], content: Callable[[Source], Iterator[bytes]]) -> Iterator[bytes]:
    for name, source in files.items():
        header = tarfile.TarInfo(name)
        header.size, header.mtime = source.size, 1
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
