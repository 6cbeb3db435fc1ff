"""Hashing files on a board with whatever it has."""

import contextlib
import re
import shlex
import threading
from collections.abc import Collection, Iterable, Mapping

from farm.errors import LabError, UsageError
from farm.transports.shell import scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.sources import Payload

_LINE = re.compile(rb"^\\?([0-9a-f]{32,64}) [ *]", re.MULTILINE)
# From this size, hashing takes longer than starting OpenSSL on the board, or a thread on the host.
_LARGE = 4 << 20
_OPENSSL = "openssl dgst -sha256 -r"


def quickest(shell: Shell, files: Iterable[Payload] | None = ()) -> str:
    """The fastest hash on the board, for finding damage in transit.

    `md5sum` is several times faster than `sha256sum`. OpenSSL is slow to start, but beats both on a CPU with
    SHA-256 instructions, and the host needs that hash anyway. With None for `files`, it is as for large ones.
    """
    if {scripts.SHA_INSTRUCTIONS, "sha256sum"} <= shell.facts.tools and (files is None or _are_large(files)):
        return "sha256"
    return _first(shell, "md5", "sha1", "sha256")


def _are_large(files: Iterable[Payload]) -> bool:
    return sum(source.size for source in files) >= _LARGE


def program(shell: Shell, algorithm: str) -> str:
    """Shell text that names the command. Not every OpenSSL has `-r`, so it is tried first."""
    if algorithm == "sha256" and "openssl" in shell.facts.tools:
        return f"$({_OPENSSL} </dev/null >/dev/null 2>&1 && echo {_OPENSSL} || echo sha256sum)"
    return f"{algorithm}sum"


def strongest(shell: Shell) -> str:
    """The strongest hash on the board, for deciding that a file there is the wanted one."""
    return _first(shell, "sha256", "sha1", "md5")


def _first(shell: Shell, *algorithms: str) -> str:
    for algorithm in algorithms:
        if f"{algorithm}sum" in shell.facts.tools:
            return algorithm
    raise LabError(f"{shell.name} cannot verify files: install md5sum or sha256sum (BusyBox has both)")


def parse(output: bytes) -> list[str]:
    return [found.decode() for found in _LINE.findall(output)]


def matching(shell: Shell, folder: str, files: Mapping[str, Payload], algorithm: str) -> set[str]:
    """The names under `folder` whose content on the board is that of their source."""
    if not files:
        return set()
    script = "\n".join([f"cd {shlex.quote(folder)} || exit", *commands(shell, files, algorithm)])
    hash_ahead(files.values(), algorithm)
    return agreeing(shell.chore(script).stdout, files, algorithm)


def commands(shell: Shell, names: Iterable[str], algorithm: str) -> list[str]:
    """Shell text that prints the hash of each file, in order."""
    return [f"{program(shell, algorithm)} {batch}" for batch in scripts.batches(f"./{n}" for n in names)]


def agreeing(output: bytes, files: Mapping[str, Payload], algorithm: str) -> set[str]:
    found = parse(output)
    if len(found) != len(files):
        return set()
    return {name for name, value in zip(files, found, strict=True) if value == files[name].hash(algorithm)}


def hash_ahead(files: Collection[Payload], algorithm: str) -> None:
    """Start hashing on the host, which is about to wait for the link or the board."""

    def hash_all() -> None:
        # `agreeing` then reads the file itself, which raises the error where it can be shown.
        with contextlib.suppress(UsageError):
            for source in files:
                source.hash(algorithm)

    if _are_large(files):
        threading.Thread(target=hash_all, daemon=True).start()
