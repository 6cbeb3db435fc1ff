"""Hashing files on a board with whatever it has."""

import re
import shlex
from collections.abc import Iterable, Mapping

from farm.errors import LabError
from farm.transports.shell import scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.sources import Source

_LINE = re.compile(rb"^\\?([0-9a-f]{32,64}) [ *]", re.MULTILINE)
_WORTH_OPENSSL = 4 << 20


def quickest(shell: Shell, files: Iterable[Source] = ()) -> str:
    """For finding damage in transit.

    `md5sum` is several times faster than `sha256sum`. OpenSSL is slow to start, but beats both on a CPU with
    SHA-256 instructions, and the host needs that hash anyway.
    """
    is_fast = scripts.SHA_INSTRUCTIONS in shell.facts.tools
    if is_fast and sum(source.size for source in files) >= _WORTH_OPENSSL:
        return "sha256"
    return _first(shell, "md5", "sha1", "sha256")


def for_manifests(shell: Shell) -> str:
    """A strong hash that only the host computes. BLAKE2 is the quickest, unless SHA-256 is needed anyway."""
    return "sha256" if scripts.SHA_INSTRUCTIONS in shell.facts.tools else "blake2b"


def program(shell: Shell, algorithm: str) -> str:
    has_openssl = algorithm == "sha256" and "openssl" in shell.facts.tools
    return "openssl dgst -sha256 -r" if has_openssl else f"{algorithm}sum"


def strongest(shell: Shell) -> str:
    """For deciding that a file already on the board is the wanted one."""
    return _first(shell, "sha256", "sha1", "md5")


def _first(shell: Shell, *algorithms: str) -> str:
    for algorithm in algorithms:
        if f"{algorithm}sum" in shell.facts.tools:
            return algorithm
    raise LabError(f"{shell.name} cannot verify files: install md5sum or sha256sum (BusyBox has both)")


def parse(output: bytes) -> list[str]:
    return [found.decode() for found in _LINE.findall(output)]


def matching(shell: Shell, folder: str, files: Mapping[str, Source], algorithm: str) -> set[str]:
    """The names under `folder` whose content on the board is that of their source."""
    if not files:
        return set()
    steps = [
        f"{program(shell, algorithm)} {batch}" for batch in scripts.batches(f"./{name}" for name in files)
    ]
    done = shell.run("\n".join([f"cd {shlex.quote(folder)} || exit", *steps]), timeout=None)
    found = parse(done.stdout)
    if len(found) != len(files):
        return set()
    return {name for name, value in zip(files, found, strict=True) if value == files[name].hash(algorithm)}
