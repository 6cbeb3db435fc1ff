"""`farm push` and `farm pull`: verified copies of a file, or of a folder's contents."""

import hashlib
import os
import posixpath
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from farm.errors import CaseFailure, LabError, UsageError
from farm.host.files import replacing
from farm.text import shown, size_text
from farm.transports.files.download import download, total_size
from farm.transports.files.manifest import Manifest
from farm.transports.files.staging import Progress, StagedPush
from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import Shell
from farm.transports.shell.output import OnBytes, OutputStream
from farm.transports.shell.sources import Tree, stays_within

FOLDER_LIMIT = 256 * 1024**2


@dataclass
class Transfer:
    """Files and symlinks that were copied and skipped, and the size of those copied."""

    copied: int = 0
    skipped: int = 0
    bytes: int = 0


def push(
    shell: Shell,
    source: Path,
    destination: str,
    *,
    verify: bool = False,
    durable: bool = False,
    progress: Progress | None = None,
) -> Transfer:
    """Copy what differs. A file goes inside a destination that is a folder or ends with a slash.

    With `durable`, it returns only once the files would survive a power cut.
    """
    if not source.exists():
        raise UsageError(f"{shown(source)}: no such file or folder")
    if not destination:
        raise UsageError("the destination is empty; give a path on the board")
    path, tree = shell.absolute(destination), Tree(checksums.quickest(shell, None))
    with shell.operation():
        if source.is_dir():
            folder, name = path.rstrip("/") or "/", ""
        elif path.endswith("/") or not shell.chore(f"[ -d {shlex.quote(path)} ]", timeout=60).exit_code:
            folder, name = path.rstrip("/") or "/", source.name
        else:
            folder, name = posixpath.split(path)
        tree.add(name, source)
        key = hashlib.sha256(scripts.encode(posixpath.join(folder, name))).hexdigest()[:24]
        manifest = Manifest(shell, folder, tree, f"push-{key}")
        survey = manifest.survey(verify)
        if survey.blocked:
            raise LabError(
                f"{posixpath.join(folder, survey.blocked[0])} on {shell.name} is a folder or a device, "
                "so a file cannot replace it; remove it, or push elsewhere"
            )
        landing = StagedPush(manifest, survey.changed)
        # Only that file system, where `sync` can be so choosy.
        sync = f"sync -f {shlex.quote(folder)} 2>/dev/null || sync || exit" if durable else ""
        if survey.changed or not survey.folder_exists:
            # Before the renames too, or a cut could leave an empty file in place of the old one.
            landing.run(progress, before_renames=sync)
        elif not survey.is_recorded:
            shell.chore(manifest.record())
        if durable:
            shell.require(sync, f"flush {folder} to its disk")
    copied = len(set(survey.changed) - tree.folders)
    return Transfer(copied, len(tree.files) + len(tree.links) - copied, landing.size)


def pull(shell: Shell, source: str, destination: Path, *, progress: Progress | None = None) -> Transfer:
    """Copy from the board. Symlinks that lead out of the folder are skipped."""
    path = shell.absolute(source)
    with shell.operation():
        total = total_size(shell, path) if progress else 0
        writer = _Writer(destination, posixpath.basename(path), progress, total)
        try:
            if not download(shell, path, writer.receive):
                raise UsageError(f"{source}: no such file or folder on {shell.name}")
            writer.make_links()
        except OSError as error:
            raise UsageError(f"{shown(writer.path)}: cannot be written: {error.strerror}") from None
    return writer.transfer


def read_folder(shell: Shell, folder: str) -> dict[str, bytes]:
    """Every file in a folder, by its path within it; none if the folder is absent."""
    files: dict[str, bytes] = {}
    content = OutputStream(None, FOLDER_LIMIT)

    def add(data: bytes) -> None:
        content.add(data)
        if content.overflowed:
            limit = size_text(FOLDER_LIMIT)
            raise CaseFailure(f"{folder} on {shell.name} holds more than {limit}; write fewer outputs")

    @contextmanager
    def receive(kind: str, name: str) -> Iterator[OnBytes]:
        yield add
        if name and kind in "fx":
            files[name] = bytes(content.kept)
        content.limit -= len(content.kept)
        content.kept.clear()

    download(shell, shell.absolute(folder), receive)
    return files


class _Writer:
    """Puts pulled entries on this machine, each under a temporary name until it is verified."""

    def __init__(self, destination: Path, source_name: str, progress: Progress | None, total: int) -> None:
        self.transfer = Transfer()
        self.path = self._top = destination
        self._source_name, self._progress, self._total = source_name, progress, total
        self._links: dict[Path, bytearray] = {}

    @contextmanager
    def receive(self, kind: str, name: str) -> Iterator[OnBytes]:
        if name:
            self.path = self._top / name
            if not self._is_inside(self.path if kind == "d" else self.path.parent):
                raise UsageError(f"{shown(self.path)} leads out of {shown(self._top)}; remove the symlink")
        elif kind != "d" and self._top.is_dir():
            self.path = self._top / self._source_name
        if kind == "d":
            self.path.mkdir(parents=True, exist_ok=True)
            yield len
        elif kind == "l":
            yield self._links.setdefault(self.path, bytearray()).extend
        elif self.path.exists() and not self.path.is_file():
            raise UsageError(f"{shown(self.path)} is a folder or a device, so a file cannot replace it")
        else:
            with replacing(self.path) as draft:
                draft.touch(0o777 if kind == "x" else 0o666, exist_ok=False)
                with draft.open("wb") as file:
                    yield lambda data: self._count(file.write(data))
            self.transfer.copied += 1

    def _count(self, size: int) -> None:
        self.transfer.bytes += size
        if self._progress:
            self._progress(self.transfer.bytes, max(self._total, self.transfer.bytes))

    def make_links(self) -> None:
        """Create the symlinks. This comes last, so that nothing is written through one."""
        made = []
        for path, text in self._links.items():
            self.path = path
            target = Path(os.fsdecode(bytes(text[:-1])))
            if stays_within(self.path, target, self._top) and self._is_inside(self.path.parent):
                self.path.unlink(missing_ok=True)
                self.path.symlink_to(target)
                made.append(self.path)
        # Links that are each harmless can lead out together.
        for link in [link for link in made if not self._is_inside(link)]:
            link.unlink()
            made.remove(link)
        self.transfer.copied += len(made)
        self.transfer.skipped += len(self._links) - len(made)

    def _is_inside(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._top))
