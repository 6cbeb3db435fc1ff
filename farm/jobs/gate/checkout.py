"""A git revision's files in a folder of their own. The user's working tree and index are only read."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from farm.digests import file_digest
from farm.errors import LabError, UsageError
from farm.host.git import git, git_environment
from farm.text import did_you_mean, printable, shown

_SECONDS = 1800
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_LARGEST_POINTER = 1024
# Large files are fetched one at a time, and only if a case needs them.
_PLAIN = (
    *("-c", "filter.lfs.smudge=", "-c", "filter.lfs.process=", "-c", "filter.lfs.required=false"),
    *("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"),
    *("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"),
)


class Checkout:
    """`mirror` stands for `/`, so that a path that leads out of the repository still has a place in it."""

    def __init__(self, revision: str, folder: Path, scratch: Path) -> None:
        if not (top := git(folder, "rev-parse", "--show-toplevel")):
            raise UsageError(
                f"'{revision}' is no folder with a copy of the suites, and {shown(folder)} is in no git "
                "repository; name a folder that holds the old workspace"
            )
        commit = git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not commit:
            names = git(folder, "for-each-ref", "--format=%(refname:short)") or ""
            raise UsageError(
                f"'{revision}' is neither a git revision nor a folder with the suites (a shallow clone "
                f"may have to fetch it); {did_you_mean(revision, ['HEAD', *names.split()])}"
            )
        self.repository, self.mirror, self.commit = Path(top), scratch / "tree", commit
        self.missing_submodules: list[Path] = []  # their places in the mirror
        self.place_of(self.repository).mkdir(parents=True)
        if not self._lay_out(self.repository, commit):
            raise LabError(f"git could not lay out {printable(revision)} in {scratch}; is that disk full?")

    def _lay_out(self, repository: Path, commit: str) -> bool:
        """Write a commit's files to the mirror, with those of each submodule whose commit is at hand."""
        index, target = self.mirror.with_name("index"), self.place_of(repository)
        index.unlink(missing_ok=True)
        for step in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={target}/")):
            if git(repository, *_PLAIN, *step, timeout=_SECONDS, GIT_INDEX_FILE=str(index)) is None:
                return False
        listing = git(repository, "ls-tree", "-r", "-d", "-z", commit, timeout=_SECONDS) or ""
        for pinned, name in re.findall(r"(?:^|\0)160000 commit (\w+)\t([^\0]+)", listing):
            if not ((repository / name / ".git").exists() and self._lay_out(repository / name, pinned)):
                self.missing_submodules.append(target / name)
        return True

    def place_of(self, working: Path) -> Path:
        return self.mirror / working.resolve().relative_to("/")

    def working_path(self, path: Path) -> Path | None:
        """Where a path of the mirror is in the user's own tree."""
        return Path("/", path.relative_to(self.mirror)) if path.is_relative_to(self.mirror) else None

    def fetch_large_file(self, pointer: Path, digest: str, store: Path) -> None:
        """Put its content in the place of a Git LFS pointer, if that can be had."""
        if not (working := self.working_path(pointer)):
            return
        repository = next((up for up in working.parents if (up / ".git").exists()), self.repository)
        own = git(repository, "rev-parse", "--path-format=absolute", "--git-common-dir") or ""
        copies = [working, store / digest, Path(own, "lfs/objects", digest[:2], digest[2:4], digest)]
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
