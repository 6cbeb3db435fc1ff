"""Lists of files as people save them: their cells, and the files that they name."""

import csv
import os
import re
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


def cells(line: str) -> list[str]:
    outside = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;,|" if mark in outside), " ")
    return cells_by(delimiter, line)


def cells_by(delimiter: str, line: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]
