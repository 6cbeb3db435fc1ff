"""Bringing a folder up to date: files arrive under a temporary name, are verified, and are then renamed."""

import contextlib
import hashlib
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from farm.errors import DiskFull, FarmError
from farm.text import size_text
from farm.transports.files.manifest import Manifest
from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import Shell

Progress = Callable[[int, int], None]

_DF = re.compile(rb"\s\d+\s+\d+\s+(\d+)\s+\d+%")


def free_space(shell: Shell, folder: str) -> int | None:
    """Bytes free where `folder` is or would be; None if the board cannot say."""
    return read_free_space(shell.chore(free_space_script(folder)).stdout)


def free_space_script(folder: str) -> str:
    return f'd={shlex.quote(folder)}; while [ ! -d "$d/" ]; do d=${{d%/*}}; done; df -Pk "$d/"'


def read_free_space(output: bytes) -> int | None:
    found = _DF.search(output)
    return int(found[1]) * 1024 if found else None


def no_room(shell: Shell, folder: str, needed: int, free: int) -> DiskFull:
    return DiskFull(
        f"{shell.name} has no room in {folder}: {size_text(needed)} needed, {size_text(free)} free; "
        "free some space, or use another folder"
    )


class StagedPush:
    """One update of the entries `changed`. They wait in a hidden folder on the destination's file system."""

    def __init__(self, manifest: Manifest, changed: Sequence[str]) -> None:
        self._manifest = manifest
        self._shell, self._tree = manifest.shell, manifest.tree
        self._key = hashlib.sha256(scripts.encode(manifest.path)).hexdigest()[:12]
        self._stage = posixpath.join(manifest.folder, f"{scripts.PARTIAL}-{self._key}")
        self._folders = [name for name in changed if name in self._tree.folders]
        # One numbered folder for each destination folder lets one `mv` land many files.
        self._numbers: dict[str, int] = {}
        self._staged: dict[str, str] = {}
        self._finished: set[str] = set()
        for name in changed:
            if name not in self._tree.folders:
                parent, base = posixpath.split(name)
                self._staged[name] = f"{self._numbers.setdefault(parent, len(self._numbers))}/{base}"
        self.files = {name: self._tree.files[name] for name in changed if name in self._tree.files}
        self.size = sum(source.size for source in self.files.values())

    def run(
        self,
        progress: Progress | None,
        donors: Mapping[str, str] | None = None,
        before_renames: str = "",
        *,
        has_room: bool = False,
    ) -> None:
        """`donors` are board paths that may hold a file's content; `before_renames` is shell text."""
        try:
            self._send(self._prepare(donors or {}, has_room), progress)
            self._shell.require(self._commit(before_renames), f"put the files in {self._manifest.folder}")
        except BaseException:
            with contextlib.suppress(FarmError):
                # A writer that was cut off may create one last file while this removes its folder.
                remove = f"rm -rf {shlex.quote(self._stage)}"
                self._shell.chore(f"{remove} || {{ sleep 1; {remove}; }}", timeout=60)
            raise

    def _prepare(self, donors: Mapping[str, str], has_room: bool) -> set[str]:
        """Make the stage. Returns the files on it that were copied whole from their donors."""
        stage, note = shlex.quote(self._stage), shlex.quote(f"{self._shell.tempdir}/partial-{self._key}")
        folders = [self._stage, *(f"{self._stage}/{number}" for number in self._numbers.values())]
        steps = [f"{{ printf %s {stage} >{note}; }} 2>/dev/null", f"[ ! -e {stage} ] || rm -rf {stage}"]
        steps += [f"mkdir -p {batch} || exit" for batch in scripts.batches(folders)]
        steps += [f"cd {stage} || exit", "" if has_room else "df -Pk ."]
        for name, donor in donors.items():
            copy = shlex.quote(self._staged[name])
            steps.append(f"[ -f {shlex.quote(donor)} ] && cp {shlex.quote(donor)} {copy} || : >{copy}")
        copies = {self._staged[name]: self.files[name] for name in donors}
        algorithm = checksums.quickest(self._shell, copies.values())
        steps += checksums.commands(self._shell, copies, algorithm)
        checksums.hash_ahead(copies.values(), algorithm)
        reply = self._shell.require("\n".join([*steps, ":"]), f"write to {self._manifest.folder}")
        if not has_room and (free := read_free_space(reply)) is not None and free < self.size:
            raise no_room(self._shell, self._manifest.folder, self.size, free)
        return checksums.agreeing(reply, copies, algorithm)

    def _send(self, copied: set[str], progress: Progress | None) -> None:
        files = {self._staged[n]: source for n, source in self.files.items() if self._staged[n] not in copied}
        done, total = 0, sum(source.size for source in files.values())

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, total)

        if not files:
            return
        advance(0)
        algorithm = checksums.quickest(self._shell, files.values())
        self._finished = self._shell.upload(self._stage, files, advance)
        rest = {name: source for name, source in files.items() if name not in self._finished}
        verified = self._finished | checksums.matching(self._shell, self._stage, rest, algorithm)
        if damaged := [name for name in self.files if self._staged[name] not in verified | copied]:
            # An old adbd reports nothing when the disk fills.
            if free_space(self._shell, self._stage) == 0:
                raise no_room(self._shell, self._manifest.folder, self.size, 0)
            complaint = f"{damaged[0]} arrived damaged; check the board's storage and its link"
            raise self._shell.failure("verify the push", scripts.encode(complaint))

    def _commit(self, before_renames: str) -> str:
        folder = self._manifest.folder
        by_mode, by_parent = defaultdict(list), defaultdict(list)
        for name, staged in self._staged.items():
            by_parent[posixpath.dirname(name)].append(staged)
            if name in self.files and staged not in self._finished:
                by_mode[self.files[name].mode].append(staged)

        steps = [before_renames, f"cd {shlex.quote(self._stage)} || exit"]
        for mode, names in by_mode.items():
            steps += [scripts.stamp(mode, batch) for batch in scripts.batches(names)]
        for name, target in self._tree.links.items():
            if name in self._staged:
                steps.append(f"ln -s -- {shlex.quote(target)} {shlex.quote(self._staged[name])} || exit")
        for batch in scripts.batches(posixpath.join(folder, name) for name in self._folders):
            steps.append(f"mkdir -p {batch} || exit")
        for parent, names in by_parent.items():
            into = shlex.quote(posixpath.join(folder, parent, ""))
            steps += [f"mv -f {batch} {into} || exit" for batch in scripts.batches(names)]
        return "\n".join([*steps, f"cd /; rm -rf {shlex.quote(self._stage)}", self._manifest.record()])
