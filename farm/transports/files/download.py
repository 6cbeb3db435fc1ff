"""Reading files from a board in one round trip, each followed by its hash."""

import hashlib
import shlex
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing

from farm.errors import LabError
from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.output import OnBytes, OutputStream, Until, new_marker

_ABSENT = 44

# Calls `entry KIND PATH` for all below a folder. Kinds: d folder, l symlink, x program, f other file.
_WALK = """\
file() { if [ -x "$1" ]; then entry x "$1"; else entry f "$1"; fi; }
walk() { for p in "$1"/* "$1"/.[!.]* "$1"/..?*; do
if [ -L "$p" ]; then entry l "$p"
elif [ -d "$p" ]; then [ -r "$p" ] || ls "$p" || exit; entry d "$p"; walk "$p"
elif [ -f "$p" ]; then file "$p"; fi
done; }
"""


# Given an entry's kind and name ("" for a lone file), it takes the content or the link's target.
# Its block ends well only if the entry is whole and verified.
Receiver = Callable[[str, str], AbstractContextManager[OnBytes]]


def _script(source: str, entry: str) -> str:
    path = shlex.quote(source)
    return (
        f"entry() {{ {entry}; }}\n{_WALK}if [ -d {path} ]; then cd {path} && entry d . && walk .\n"
        f"elif [ -f {path} ]; then file {path}; else exit {_ABSENT}; fi"
    )


def total_size(shell: Shell, source: str) -> int:
    script = _script(source, 'case $1 in [fx]) ls -lnL "$2";; esac')
    rows = (line.split() for line in shell.chore(script).stdout.splitlines())
    return sum(int(row[4]) for row in rows if len(row) > 4 and row[4].isdigit())


def download(shell: Shell, source: str, receiver: Receiver) -> bool:
    """Hand a file, or all in a folder, to `receiver`. False if there is no such thing."""
    marker, algorithm = new_marker(), checksums.quickest(shell)
    entry = (
        f"printf '%s%s{marker}\\n' $1 \"$2\"\n"
        f'case $1 in [fx]) cat "$2" || exit; printf {marker}; {algorithm}sum <"$2";;\n'
        f'l) readlink "$2" || exit; echo {marker};; *) echo {marker};; esac'
    )
    with closing(_parse(marker, algorithm, receiver, f"{source} on {shell.name}")) as parser:
        next(parser)
        done = shell.chore(_script(source, entry), on_stdout=parser.send)
    if done.exit_code not in (0, _ABSENT):
        raise shell.failure(f"read {source}", done.stderr)
    return not done.exit_code


def _parse(marker: str, algorithm: str, receiver: Receiver, place: str) -> Generator[None, bytes, None]:
    """Is sent a stream of: kind, path, marker line; content, marker, hash line; and so on."""
    rest = b""
    while True:
        header, digest = OutputStream(None, 1 << 16), hashlib.new(algorithm, usedforsecurity=False)
        rest = (yield from _through(marker, rest, header.add)).rest
        if header.overflowed:
            raise LabError(f"the listing of {place} is garbled")
        kind, path = scripts.decode(bytes(header.kept[:1])), scripts.decode(bytes(header.kept[1:]))
        name = path[2:] if path.startswith("./") else ""
        if name and {"", ".", ".."} & set(name.split("/")):
            raise LabError(f"{place} lists {name!r}, which is outside it")
        with receiver(kind, name) as write:
            end = yield from _through(marker, rest, write, digest.update)
            if kind in "fx" and checksums.parse(end.trailer or b"") != [digest.hexdigest()]:
                what = f"{name} in {place}" if name else place
                raise LabError(
                    f"{what} changed while it was being read; copy it on the board, and pull the copy"
                )
        rest = end.rest


def _through(marker: str, first: bytes, *takers: OnBytes) -> Generator[None, bytes, Until]:
    part = Until(marker, lambda data: [take(data) for take in takers])
    part.feed(first)
    while part.trailer is None:
        part.feed((yield))
    return part
