"""A git revision's files in a folder of their own. The user's working tree and index are only read."""

import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from farm.digests import file_digest
from farm.errors import LabError, UsageError
from farm.host.git import git, git_environment
from farm.text import did_you_mean, printable, shown

_SECONDS = 1800
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024
# Large files are fetched one at a time, and only if a case needs them.
_PLAIN = (
    "filter.lfs.smudge=",
    "filter.lfs.process=",
    "filter.lfs.required=false",
    "core.hooksPath=/dev/null",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.fsmonitor=false",
)


@dataclass(frozen=True)
class Checkout:
    """`mirror` stands for `/`, so that a path that leads out of the repository still has a place in it."""

    repository: Path
    mirror: Path
    commit: str
    missing_submodules: list[Path] = field(default_factory=list)  # their places in the mirror

    @classmethod
    def of(cls, revision: str, workspace: Path, scratch: Path) -> Self:
        top = git(workspace, "rev-parse", "--show-toplevel")
        if not top:
            raise UsageError(
                f"'{revision}' is no folder with a copy of the suites, and {shown(workspace)} is in no git "
                "repository; name a folder that holds the old workspace"
            )
        commit = git(
            workspace, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
        )
        if not commit:
            names = git(workspace, "for-each-ref", "--format=%(refname:short)") or ""
            raise UsageError(
                f"'{revision}' is neither a git revision nor a folder with the suites (a shallow clone "
                f"may have to fetch it); {did_you_mean(revision, ['HEAD', *names.split()])}"
            )
        checkout = cls(Path(top), scratch / "tree", commit)
        checkout.place_of(checkout.repository).mkdir(parents=True)
        if not checkout._lay_out(checkout.repository, commit):
            raise LabError(f"git could not lay out {printable(revision)} in {scratch}; is that disk full?")
        return checkout

    def _lay_out(self, repository: Path, commit: str) -> bool:
        """Write a commit's files to the mirror, with those of each submodule whose commit is at hand."""
        options = [word for setting in _PLAIN for word in ("-c", setting)]
        index = self.mirror.with_name("index")
        index.unlink(missing_ok=True)
        for step in (
            ("read-tree", commit),
            ("checkout-index", "--all", f"--prefix={self.place_of(repository)}/"),
        ):
            if git(repository, *options, *step, timeout=_SECONDS, env={"GIT_INDEX_FILE": str(index)}) is None:
                return False
        listing = git(repository, "ls-tree", "-r", "-d", "-z", commit, timeout=_SECONDS) or ""
        for pinned, name in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", listing):
            if not ((repository / name / ".git").exists() and self._lay_out(repository / name, pinned)):
                self.missing_submodules.append(self.place_of(repository / name))
        return True

    def place_of(self, working: Path) -> Path:
        return self.mirror / working.resolve().relative_to("/")

    def working_path(self, path: Path) -> Path | None:
        """Where a path of the mirror is in the user's own tree."""
        return Path("/", path.relative_to(self.mirror)) if path.is_relative_to(self.mirror) else None

    def fetch_large_files(self, path: Path, stores: list[Path]) -> None:
        """Put their content in the place of Git LFS pointers at or under `path`, where it can be had."""
        for file, digest in lfs_pointers(path):
            if working := self.working_path(file.resolve()):
                self._fetch(file.resolve(), digest, working, stores)

    def _fetch(self, pointer: Path, digest: str, working: Path, stores: list[Path]) -> None:
        copies = [working, *(store / digest for store in stores)]
        repository = next((up for up in working.parents if (up / ".git").exists()), self.repository)
        if own := git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir"):
            copies.append(Path(own, "lfs/objects", digest[:2], digest[2:4], digest))
        text = pointer.read_bytes()
        if found := next((copy for copy in copies if copy.is_file() and file_digest(copy) == digest), None):
            shutil.copyfile(found, pointer)
        elif shutil.which("git-lfs"):
            with pointer.open("wb") as file, suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    ["git-lfs", "smudge"],
                    cwd=repository,
                    env=git_environment(),
                    input=text,
                    stdout=file,
                    stderr=subprocess.DEVNULL,
                    timeout=_SECONDS,
                )
        if file_digest(pointer) != digest:
            pointer.write_bytes(text)


def lfs_pointers(path: Path) -> list[tuple[Path, str]]:
    """Each Git LFS pointer at or under `path`, with the digest of the file that it stands for."""
    files = [file for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    small = [file for file in files if file.stat().st_size <= _LARGEST_POINTER]
    return [(file, match[1].decode()) for file in small if (match := _LFS_POINTER.match(file.read_bytes()))]
