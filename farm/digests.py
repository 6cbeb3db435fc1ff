"""SHA-256 of local files, remembered for as long as a file is untouched."""

import hashlib
import os
import time
from pathlib import Path

# A file can change twice within one tick of its file system's clock, so a fresh one is not remembered.
_SETTLE_SECONDS = 2.0
_MOST_REMEMBERED = 20_000

_remembered: dict[tuple[int, ...], str] = {}


def file_digest(path: Path) -> str:
    before = path.stat()
    if known := known_digest(before):
        return known
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    remember_digest(before, digest)
    return digest


def known_digest(status: os.stat_result) -> str | None:
    return _remembered.get(identity(status))


def remember_digest(status: os.stat_result, digest: str) -> None:
    """Keep the digest of content that was read after `status` was taken."""
    if is_settled(status):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[identity(status)] = digest


def tree_digest(path: Path) -> str:
    """The digest of a file, or of the names and contents under a folder."""
    if not path.is_dir():
        return file_digest(path)
    whole = hashlib.sha256()
    for entry in sorted(path.rglob("*")):
        if entry.is_file():
            whole.update(os.fsencode(entry.relative_to(path)) + b"\0" + file_digest(entry).encode())
    return whole.hexdigest()


def is_settled(status: os.stat_result) -> bool:
    return time.time() - status.st_ctime > _SETTLE_SECONDS


def identity(status: os.stat_result) -> tuple[int, ...]:
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
