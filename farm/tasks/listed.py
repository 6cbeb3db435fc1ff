"""Finds the file that a list names, whichever system the list was written on."""

import os
import unicodedata
from pathlib import Path


def listed_file(folder: Path, written: str) -> Path:
    """Windows parts folders with a backslash, and macOS writes an accent apart from its letter."""
    name = written.replace("\\", "/")
    if name.isascii():
        return folder / name
    spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return next(filter(is_file, (folder / spelling for spelling in spellings)), folder / name)


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises for a name that is too long)
