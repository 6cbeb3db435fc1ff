"""Each case's recent good model and runtime files, kept under reports/objects/ for A/B tests.

A file's content is stored once, under its SHA-256. A listing in `sets/` gives a case's files their names.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Literal, NamedTuple

from farm.digests import file_digest
from farm.history.index import Index, Stored, consult
from farm.host.files import replacing, write_whole
from farm.results import Conditions

FOLDER = "objects"

_OURS = re.compile(r"[0-9a-f]{64}|\.?[0-9a-f]{16}\.partial")


@dataclass(frozen=True)
class CaseFiles:
    """What a case pushes to its board, bar the inputs. Each may be a folder."""

    model: Path | None
    files: tuple[Path, ...]


class _Item(NamedTuple):
    path: str  # under `model/`, or under the number of one of `files`
    kind: Literal["file", "program", "link", "folder"]
    content: str  # a digest, or where a link points


@dataclass(frozen=True)
class Listing:
    key: str
    text: str
    sources: dict[str, Path]  # by digest

    @classmethod
    def of(cls, files: CaseFiles) -> "Listing":
        roots = {"model": files.model} if files.model else {}
        roots |= {str(number): path for number, path in enumerate(files.files)}
        found = [
            pair for slot, root in roots.items() for pair in _walk(root, f"{slot}/{root.name}", root, ())
        ]
        text = json.dumps([item for item, _ in found])
        sources = {item.content: path for item, path in found if item.kind in ("file", "program")}
        return cls(_key(text), text, sources)


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _walk(path: Path, name: str, root: Path, above: tuple[Path, ...]) -> Iterator[tuple[_Item, Path]]:
    """A link within a folder stays a link. One that leads out is followed: its target may change later."""
    if path != root and path.is_symlink() and (_stays_within(path, root) or not path.exists()):
        yield _Item(name, "link", str(path.readlink())), path
    elif path.is_dir():
        if (real := path.resolve()) not in above:
            yield _Item(name, "folder", ""), path
            for child in sorted(path.iterdir()):
                yield from _walk(child, f"{name}/{child.name}", root, (*above, real))
    elif path == root or path.is_file():
        yield _Item(name, "program" if path.stat().st_mode & 0o100 else "file", file_digest(path)), path


def _stays_within(link: Path, root: Path) -> bool:
    target = Path(os.path.normpath(link.parent.relative_to(root) / link.readlink()))
    return not target.is_absolute() and target.parts[:1] != ("..",)


class GoodFiles:
    """One run's use of the store, which no other process prunes until `close`. Board threads share it.

    Its methods raise OSError, bar `restoring` and `close`.
    """

    def __init__(self, reports: Path) -> None:
        self._reports, self._folder = reports, reports / FOLDER
        self._sets = self._folder / "sets"
        self._writing = threading.Lock()  # or fifty boards would each copy their one model
        self._listings: dict[object, Listing] = {}
        self._kept: set[str] = set()
        self._hold: IO[str] | None = None
        with suppress(OSError):  # each case that then cannot keep its files says so
            self._sets.mkdir(parents=True, exist_ok=True)
            self._hold = (self._folder / ".lock").open("a+")
            fcntl.flock(self._hold, fcntl.LOCK_SH)

    def listing(self, files: CaseFiles, conditions: Conditions) -> Listing:
        """Remembered by the case's own hashes, so that a file rebuilt during the run is listed again."""
        memo = (files, conditions.model_hash, *conditions.runtime_hashes.values())
        if memo not in self._listings:
            self._listings[memo] = Listing.of(files)
        return self._listings[memo]

    def keep(self, listing: Listing) -> None:
        with self._writing:
            if listing.key in self._kept:
                return
            for digest, source in listing.sources.items():
                if not (self._folder / digest).exists():
                    with replacing(self._folder / digest) as draft:
                        if not _copies_whole(source, draft, digest):
                            raise OSError(f"{source.name} has changed since it was hashed")
            if not (self._sets / listing.key).exists():
                write_whole(self._sets / listing.key, listing.text)
            self._kept.add(listing.key)

    @contextmanager
    def restoring(self) -> Iterator[Callable[[str], CaseFiles | None]]:
        """Give a function that lays a set out in a temporary folder. It returns None if the set is lost."""
        with ExitStack() as cleanup:

            def restore(key: str) -> CaseFiles | None:
                with suppress(OSError):
                    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="farm-last-good-"))
                    return self._restore(key, Path(folder))
                return None

            yield cache(restore)

    def close(self, before: Iterable[Stored] = ()) -> None:
        """Delete the sets that no series needs any more. `before` is the history as the run found it."""
        with suppress(OSError):  # what is left is pruned by a later run
            if self.keys() - self._wanted(before) and self._hold:
                fcntl.flock(self._hold, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises while another run uses it
                self._prune(self._wanted(consult(self._reports, Index.series)))
        if self._hold:
            self._hold.close()
            self._hold = None

    def _wanted(self, stored: Iterable[Stored]) -> set[str]:
        return self._kept.union(*(series.kept_files for series in stored))

    def _restore(self, key: str, folder: Path) -> CaseFiles:
        """Lay a set of files out in an empty folder. Raises OSError if it is missing or damaged."""
        items = self._items(key)
        if not (self._sets / Path(key).name).exists():
            raise OSError("the list of files was damaged")
        # Links come last, so that nothing is written through one.
        for item in sorted(items, key=lambda item: item.kind == "link"):
            target = folder / item.path
            if not target.parent.resolve().is_relative_to(folder.resolve()):
                raise OSError(f"{item.path} lies outside its set")
            target.parent.mkdir(parents=True, exist_ok=True)
            if item.kind == "folder":
                target.mkdir(exist_ok=True)
            elif item.kind == "link":
                target.symlink_to(item.content)
            else:
                self._restore_file(item, target)
        roots = {
            item.path.partition("/")[0]: folder / item.path for item in items if item.path.count("/") == 1
        }
        return CaseFiles(roots.pop("model", None), tuple(roots.values()))

    def _restore_file(self, item: _Item, target: Path) -> None:
        if not _OURS.fullmatch(item.content):
            raise OSError(f"{item.path} has no digest")
        if not _copies_whole(self._folder / item.content, target, item.content):
            (self._folder / item.content).unlink()  # so that the next good run stores it afresh
            raise OSError(f"the copy of {item.path} is damaged")
        target.chmod(0o755 if item.kind == "program" else 0o644)

    def _items(self, key: str) -> list[_Item]:
        """Empty if the list is damaged. It is then deleted, so that the next good run stores it afresh."""
        path = self._sets / Path(key).name
        if _key(text := path.read_text("ascii", "replace")) == key:
            return [_Item(*item) for item in json.loads(text)]
        path.unlink()
        return []

    def keys(self) -> set[str]:
        return {path.name for path in self._sets.iterdir()}

    def _prune(self, wanted: set[str]) -> None:
        """Delete every other set, and the contents that only those had."""
        needed: set[str] = set()
        for key in self.keys():
            if key in wanted:
                needed |= {item.content for item in self._items(key)}
            else:
                (self._sets / key).unlink()
        for path in self._folder.iterdir():
            if _OURS.fullmatch(path.name) and path.name not in needed:
                path.unlink()


def _copies_whole(source: Path, target: Path, digest: str) -> bool:
    shutil.copyfile(source, target)
    return file_digest(target) == digest
