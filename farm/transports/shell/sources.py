"""What is to be pushed: files, folders and symlinks on this machine, and bytes made on the spot."""

import copy
import hashlib
import io
import os
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from farm import digests
from farm.errors import UsageError
from farm.text import shown

_CHUNK = 1 << 20


class Payload:
    """The content of one regular file. `key` names the hash by which a manifest knows it."""

    def __init__(
        self, origin: str | bytes, status: os.stat_result | None = None, key: str = "sha256"
    ) -> None:
        self._key = key
        self._origin = origin
        self._status = status
        self._hashes: dict[str, str] = {}
        self._hashing = threading.Lock()
        self._is_settled = bool(status and digests.is_settled(status))
        if status and (known := digests.known_digest(status, key)):
            self._hashes[key] = known
        self.size = len(origin) if isinstance(origin, bytes) else (status or Path(origin).stat()).st_size
        self.mode = self._status.st_mode & 0o755 | 0o600 if self._status else 0o644

    def hash(self, algorithm: str | None = None) -> str:
        algorithm = algorithm or self._key
        with self._hashing:
            if algorithm not in self._hashes:
                for _ in self.hashed_chunks(algorithm):
                    pass
        return self._hashes[algorithm]

    @property
    def witness(self) -> str:
        """The host file's inode and times, kept beside an MD5 or SHA-1 since those can collide."""
        if self._key == "sha256" or not self._status:
            return ""
        return "-".join(map(str, digests.identity(self._status)))

    def hashed_chunks(self, algorithm: str, size: int = _CHUNK) -> Iterator[bytes]:
        """The content, hashed as it is read."""
        wanted = {algorithm, self._key} - self._hashes.keys()
        running = {name: hashlib.new(name, usedforsecurity=False) for name in wanted}
        for chunk in self.chunks(size):
            for state in running.values():
                state.update(chunk)
            yield chunk
        self._hashes |= {name: state.hexdigest() for name, state in running.items()}
        if self._status and self._is_settled:
            for name in wanted:
                digests.remember_digest(self._status, self._hashes[name], name)

    def chunks(self, size: int = _CHUNK) -> Iterator[bytes]:
        if isinstance(self._origin, bytes):
            memory = io.BytesIO(self._origin)
            yield from iter(lambda: memory.read(size), b"")
            return
        left = self.size
        try:
            with io.FileIO(self._origin) as file:
                while left and (chunk := file.read(min(size, left))):
                    left -= len(chunk)
                    yield chunk
                after = os.fstat(file.fileno())
        except OSError as error:
            raise UsageError(f"{shown(Path(self._origin))}: cannot be read: {error.strerror}") from None
        if left or (self._status and digests.identity(after) != digests.identity(self._status)):
            raise UsageError(f"{shown(Path(self._origin))} changed while it was being read; try again")


class Tree:
    """Everything that one push puts in a folder, by path within it."""

    def __init__(self, key: str = "sha256") -> None:
        self._key = key
        self.files: dict[str, Payload] = {}
        self.links: dict[str, str] = {}
        self.folders: set[str] = set()

    @property
    def size(self) -> int:
        return sum(source.size for source in self.files.values())

    def add(self, name: str, origin: Path | bytes) -> None:
        """Add a file, or a folder's contents. A folder named "" is the top."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        is_folder = isinstance(origin, Path) and origin.is_dir()
        if name.startswith("/") or ".." in parts or "\0" in name or not (parts or is_folder):
            raise UsageError(f"{name!r} cannot name a pushed file: it must be a path within the folder")
        self.folders |= {"/".join(parts[:length]) for length in range(1, len(parts))}
        try:
            if isinstance(origin, bytes):
                self.files["/".join(parts)] = Payload(origin, key=self._key)
            else:
                self._add_path("/".join(parts), origin, ())
        except OSError as error:
            raise UsageError(f"{shown(Path(error.filename))}: cannot be read: {error.strerror}") from None

    def plus(self, name: str, content: bytes) -> "Tree":
        """A copy with one more file."""
        tree = copy.copy(self)
        tree.files = self.files | {name: Payload(content, key=self._key)}
        return tree

    def _add_path(self, name: str, path: Path, above: tuple[Path, ...]) -> None:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            self.files[name] = Payload(str(path), status, self._key)
        elif stat.S_ISDIR(status.st_mode):
            self._add_folder(name, path.resolve(), above)
        else:
            raise UsageError(f"{shown(path)} is neither a file nor a folder, so it cannot be pushed")

    def _add_folder(self, name: str, folder: Path, above: tuple[Path, ...]) -> None:
        if folder in above:
            raise UsageError(f"{shown(folder)} holds a symlink that leads back to it; remove the link")
        above = (*above, folder)
        if name:
            self.folders.add(name)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            inner = f"{name}/{entry.name}".lstrip("/")
            if entry.is_file(follow_symlinks=False):  # most are, and a Path for each would double the time
                self.files[inner] = Payload(entry.path, entry.stat(), self._key)
                continue
            path = folder / entry.name
            # A link that leaves the pushed folder would dangle on the board, so its content goes instead.
            if entry.is_symlink() and (stays_within(path, path.readlink(), above[0]) or not path.exists()):
                self.links[inner] = str(path.readlink())
            else:
                self._add_path(inner, path, above)


def stays_within(link: Path, target: Path, top: Path) -> bool:
    """Whether a symlink's target is inside `top` wherever that folder is put."""
    if target.is_absolute() or not link.is_relative_to(top):
        return False
    return Path(os.path.normpath(link.parent.relative_to(top) / target)).parts[:1] != ("..",)
