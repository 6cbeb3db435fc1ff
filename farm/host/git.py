"""Asks git about a workspace. Nothing here changes a working tree or its index."""

import os
import re
import subprocess
from pathlib import Path

# A git hook is given these. They would make git take the folder that it is run in for the repository's top.
_OF_ONE_REPOSITORY = re.compile("GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|PREFIX)")


def git_environment() -> dict[str, str]:
    """This process's, except that git finds the repository from the folder that it is run in."""
    return {name: value for name, value in os.environ.items() if not _OF_ONE_REPOSITORY.fullmatch(name)}


def git(folder: Path, *arguments: str, timeout: float = 10, **env: str) -> str | None:
    """What git printed, or None if it failed or is not installed."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            env=git_environment() | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=timeout,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.strip()


def commit_and_branch(path: Path) -> tuple[str | None, str | None]:
    folder = path.absolute() if path.is_dir() else path.absolute().parent
    if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
        return None, None
    commit = git(folder, "rev-parse", "--short=12", "HEAD")
    # `git describe --dirty` would rewrite the index.
    if commit and git(folder, "status", "--porcelain", "--untracked-files=no"):
        commit += "-dirty"
    return commit, git(folder, "symbolic-ref", "--short", "--quiet", "HEAD")
