"""Asks git about a workspace. Nothing here changes a working tree or its index."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path


def git(
    folder: Path, *arguments: str, timeout: float = 10, env: Mapping[str, str] | None = None
) -> str | None:
    """What git printed, or None if it failed or is not installed."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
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
