"""A labelled set of inputs: a folder with one subfolder a class, or a list file."""

import re
from dataclasses import dataclass
from pathlib import Path

from farm.config.inputs import INPUT_SUFFIXES, input_files
from farm.errors import UsageError
from farm.tasks.labels import Labels, class_of, index_in
from farm.tasks.tables import cells
from farm.text import read_text, shown

MAX_LIST_BYTES = 256 * 1024**2

_SUFFIXES = "|".join(map(re.escape, INPUT_SUFFIXES))
_PATH_THEN_CLASS = re.compile(rf"(.+?(?:{_SUFFIXES}))[\s,;|:\uff0c]+(.+?)[\s,;]*", re.IGNORECASE)
_CLASS_COLUMN = re.compile(r"(label|class|category|target)([ _]?(id|index|name))?", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"\s+#\s.*")
_NAMES_AN_INPUT = re.compile(rf"(?:{_SUFFIXES})\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Example:
    path: Path
    answer: str  # an index, a synset id or a label


def read_dataset(path: Path, labels: Labels | None) -> list[Example]:
    examples = _from_folders(path, labels) if path.is_dir() else _from_list(path, labels)
    if not examples:
        raise UsageError(f"{shown(path)}: holds no inputs; give a folder a class, or `path class` lines")
    return examples


def _from_folders(root: Path, labels: Labels | None) -> list[Example]:
    examples = []
    for folder in sorted(root.iterdir()):
        if folder.is_dir() and not folder.name.startswith((".", "__")):
            _check_class(folder.name, labels, shown(folder))
            examples += [Example(file, folder.name) for file in input_files(folder)]
    return examples


def _from_list(path: Path, labels: Labels | None) -> list[Example]:
    examples: list[Example] = []
    header: list[str] = []
    class_counts: set[int] = set()
    for number, raw in enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1):
        line = raw.strip("\x1a ")
        if not line.strip(',;\t" ') or line.lstrip().startswith(("#", "//")):
            continue
        if not examples and not _NAMES_AN_INPUT.search(line):
            header = cells(line)
            continue
        place = f"{shown(path)}:{number}"
        name, answer = _path_and_class(line, header, labels, place, class_counts)
        file = path.parent / name.replace("\\", "/")
        if "\0" in line or not file.is_file():
            raise UsageError(f"{place}: {shown(file)} does not exist; paths are relative to this list")
        _check_class(answer, labels, place)
        examples.append(Example(file, answer))
    return examples


def _path_and_class(
    line: str, header: list[str], labels: Labels | None, place: str, class_counts: set[int]
) -> tuple[str, str]:
    row = cells(line)
    named = [at for at, title in enumerate(header) if _CLASS_COLUMN.fullmatch(title)]
    paths = [cell for cell in row if _NAMES_AN_INPUT.search(cell)]
    if named and paths and len(row) == len(header) and row[named[0]]:
        return paths[0], row[named[0]]
    match = _PATH_THEN_CLASS.fullmatch(" ".join(row).strip() if '"' in line else line.strip())
    if not match:
        raise UsageError(f"{place}: write an input's path and then its class, such as `cat.jpg 285`")
    rest = _TRAILING_COMMENT.sub("", match[2])
    if _is_class(rest, labels):
        return match[1], rest
    after = row[row.index(paths[0]) + 1 :] if '"' in line else cells(rest)
    return match[1], _among_columns([cell for cell in after if cell], labels, place, class_counts) or rest


def _among_columns(
    columns: list[str], labels: Labels | None, place: str, class_counts: set[int]
) -> str | None:
    """The class, in a row that has more than one cell after its path and no header."""
    numbers = [number for cell in columns if (number := index_in(cell)) is not None]
    # MLPerf Tiny's lists give the number of classes and then the class; a window and a stride may follow.
    counted = len(numbers) == len(columns) in (2, 4) and numbers[0] > max(numbers[1], 1)
    if counted and (labels is None or numbers[0] in (len(labels), len(labels.without_background))):
        class_counts.add(numbers[0])
        if len(class_counts) == 1:  # or that column is no count after all
            return columns[1]
    found = {
        class_of(cell, labels) if labels else index_in(cell): cell
        for cell in columns
        if _is_class(cell, labels)
    }
    if len(found) > 1:
        one, other, *_ = found.values()
        raise UsageError(
            f"{place}: either '{one}' or '{other}' could be the class; "
            "add a header line that calls its column `label`"
        )
    return next(iter(found.values()), None)


def _is_class(word: str, labels: Labels | None) -> bool:
    if index_in(word) is not None:
        return True
    return bool(labels and (word in labels.synsets or len(labels.classes_named(word)) == 1))


def _check_class(word: str, labels: Labels | None, place: str) -> None:
    if labels is None:
        if index_in(word) is None:
            raise UsageError(f"{place}: '{word}' is not a class index; give the benchmark `labels`")
        return
    try:
        index = class_of(word, labels)
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None
    if not 0 <= index < len(labels):
        raise UsageError(f"{place}: there is no class {index}; the labels name {len(labels)} classes")
