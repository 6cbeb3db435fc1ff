"""Hashes of local files, remembered for as long as a file is untouched, and for large files between runs.

As in git's index, a file is known by its inode, size and two times. No program can put the change time back.
"""

import hashlib
import os
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

from farm.host.files import write_whole

# A file can change twice within one tick of its file system's clock, so a fresh one is not remembered.
_SETTLE_SECONDS = 0.05
_COARSE_SETTLE_SECONDS = 2.0
_MOST_REMEMBERED = 20_000
_MOST_STORED = 5000
_WORTH_STORING = 256 << 10  # a smaller file is hashed as quickly as its entry is read

_remembered: dict[tuple[object, ...], str] = {}
_turns = [threading.Lock() for _ in range(64)]
_trusts_store = True


def hash_afresh() -> None:
    """Take no hash from an earlier run, for the rest of this process."""
    global _trusts_store
    _trusts_store = False
    _remembered.clear()


def file_digest(path: Path) -> str:
    """SHA-256."""
    status = path.stat()
    # Fifty boards that want one model wait for one reading of it.
    with _turns[status.st_ino % len(_turns)]:
        if known := known_digest(status):
            return known
        settled = is_settled(status)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            if settled and identity(os.fstat(file.fileno())) == identity(status):
                remember_digest(status, digest)
        return digest


def tree_digest(path: Path) -> str:
    """The digest of a file, or of the names and contents under a folder."""
    if not path.is_dir():
        return file_digest(path)
    whole = hashlib.sha256()
    for entry in sorted(path.rglob("*")):
        if entry.is_file():
            whole.update(os.fsencode(entry.relative_to(path)) + b"\0" + file_digest(entry).encode())
    return whole.hexdigest()


def known_digest(status: os.stat_result, algorithm: str = "sha256") -> str | None:
    key = (algorithm, *identity(status))
    if key not in _remembered and _trusts_store and status.st_size >= _WORTH_STORING:
        with suppress(OSError):
            stored = _entry_path(status, algorithm).read_bytes().decode(errors="replace")
            if stored == _entry(status, digest := stored.partition(" ")[0]):
                _remembered[key] = digest
    return _remembered.get(key)


def remember_digest(status: os.stat_result, digest: str, algorithm: str = "sha256") -> None:
    """Keep the digest of a file that had settled before it was read, and did not change meanwhile."""
    if len(_remembered) >= _MOST_REMEMBERED:
        _remembered.clear()
    _remembered[algorithm, *identity(status)] = digest
    if status.st_size >= _WORTH_STORING:
        with suppress(OSError):  # the next run reads the file again
            write_whole(path := _entry_path(status, algorithm), _entry(status, digest))
            _trim(path.parent)


def _entry_path(status: os.stat_result, algorithm: str) -> Path:
    import platformdirs

    return (
        platformdirs.user_cache_path("npu-farm") / "digests" / f"{status.st_dev}-{status.st_ino}.{algorithm}"
    )


def _entry(status: os.stat_result, digest: str) -> str:
    """With a checksum, so that a damaged entry is passed over and written again."""
    text = " ".join([digest, *map(str, identity(status))])
    return f"{text} {zlib.crc32(text.encode())}\n"


def _trim(folder: Path) -> None:
    entries = list(os.scandir(folder))
    if len(entries) > _MOST_STORED:
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: _MOST_STORED // 2]:
            Path(entry).unlink()


def is_settled(status: os.stat_result) -> bool:
    is_coarse = status.st_ctime_ns % 10_000_000 == 0  # FAT and some network file systems
    return time.time() - status.st_ctime > (_COARSE_SETTLE_SECONDS if is_coarse else _SETTLE_SECONDS)


def identity(status: os.stat_result) -> tuple[int, ...]:
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
