"""The files that hold `boards:` and `types:`, the user's and the built-in ones alike."""

from pathlib import Path

from farm.config.document import read_document
from farm.config.validate import Entry
from farm.errors import Problem
from farm.text import shown


def read_file(path: Path, problems: list[Problem]) -> Entry | None:
    document = read_document(path, problems)
    if document is None:
        return None
    entry = Entry(document, (shown(path), 1), "", path.absolute().parent, problems)
    entry.allow_only("boards", "types")
    return entry


def named(files: list[Entry], section: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for file in files:
        for name, entry in file.children(section):
            if entry and name in entries:
                first, line = entries[name].place
                entry.report([], f"is already defined at {first}:{line}; rename one of them")
            elif entry:
                entries[name] = entry
    return entries
