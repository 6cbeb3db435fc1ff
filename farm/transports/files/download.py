"""Reading files from a board in one round trip, each followed by its hash."""

import hashlib
import shlex
from typing import Protocol

from farm.errors import LabError
from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.output import Until, new_marker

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


class Receiver(Protocol):
    def begin(self, kind: str, name: str) -> None:
        """An entry starts. A source that is a single file has the name ""."""

    def write(self, data: bytes) -> None:
        """Part of a file's content or of a symlink's target."""

    def end(self) -> None:
        """The entry is whole and verified."""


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
    parser = _Parser(marker, algorithm, receiver, f"{source} on {shell.name}")
    done = shell.chore(_script(source, entry), on_stdout=parser.feed)
    if done.exit_code not in (0, _ABSENT):
        raise shell.failure(f"read {source}", done.stderr)
    return not done.exit_code


class _Parser:
    """Reads: kind, path, marker line; content, marker, hash line; and so on."""

    def __init__(self, marker: str, algorithm: str, receiver: Receiver, place: str) -> None:
        self._marker, self._algorithm, self._receiver, self._place = marker, algorithm, receiver, place
        self._expect_header()

    def _expect_header(self) -> None:
        self._header = bytearray()
        self._in_header = True
        self._part = Until(self._marker, self._add_to_header)

    def _add_to_header(self, data: bytes) -> None:
        self._header += data
        if len(self._header) > 1 << 16:
            raise LabError(f"the listing of {self._place} is garbled")

    def feed(self, data: bytes) -> None:
        while data:
            self._part.feed(data)
            if self._part.trailer is None:
                return
            data = self._part.rest
            if self._in_header:
                self._begin()
            else:
                self._end(self._part.trailer)

    def _begin(self) -> None:
        header = scripts.decode(bytes(self._header))
        self._kind, path = header[:1], header[1:]
        self._name = path[2:] if path.startswith("./") else ""
        if self._name and {"", ".", ".."} & set(self._name.split("/")):
            raise LabError(f"{self._place} lists {self._name!r}, which is outside it")
        self._hash = hashlib.new(self._algorithm, usedforsecurity=False)
        self._in_header = False
        self._part = Until(self._marker, self._write)
        self._receiver.begin(self._kind, self._name)

    def _write(self, data: bytes) -> None:
        self._hash.update(data)
        self._receiver.write(data)

    def _end(self, trailer: bytes) -> None:
        if self._kind in "fx" and checksums.parse(trailer) != [self._hash.hexdigest()]:
            what = f"{self._name} in {self._place}" if self._name else self._place
            raise LabError(f"{what} changed while it was being read; copy it on the board, and pull the copy")
        self._receiver.end()
        self._expect_header()
