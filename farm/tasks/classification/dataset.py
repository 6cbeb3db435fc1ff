"""A labelled set of inputs: a folder with one subfolder a class, or a list file."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from farm.config.inputs import INPUT_SUFFIXES, input_files
from farm.errors import UsageError
from farm.tasks.labels import Labels, class_of, index_in
from farm.text import read_text, shown

MAX_LIST_BYTES = 256 * 1024**2

_SUFFIXES = "|".join(map(re.escape, INPUT_SUFFIXES))
_PATH_THEN_CLASS = re.compile(rf"(.+?(?:{_SUFFIXES}))[\s,;|:\uff0c]+(.+?)[\s,;]*", re.IGNORECASE)
_CLASS_COLUMN = re.compile(r"(label|class|category|target)([ _]?(id|index|name))?", re.IGNORECASE)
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
    checked = set()
    for number, raw in enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1):
        line = raw.strip("\x1a ")
        if not line.strip(',;\t" ') or line.lstrip().startswith("#"):
            continue
        if not examples and not _NAMES_AN_INPUT.search(line):
            header = _cells(line)
            continue
        place = f"{shown(path)}:{number}"
        match = _PATH_THEN_CLASS.fullmatch(_path_then_class(line, header))
        if not match:
            raise UsageError(f"{place}: write an input's path and then its class, such as `cat.jpg 285`")
        file, answer = path.parent / match[1].replace("\\", "/"), match[2]
        if "\0" in line or not file.is_file():
            raise UsageError(f"{place}: {shown(file)} does not exist; paths are relative to this list")
        if answer not in checked:
            _check_class(answer, labels, place)
            checked.add(answer)
        examples.append(Example(file, answer))
    return examples


def _path_then_class(line: str, header: list[str]) -> str:
    """A spreadsheet's row as a plain line. A header may say which of several columns holds the class."""
    cells = _cells(line)
    named = [at for at, title in enumerate(header) if _CLASS_COLUMN.fullmatch(title)]
    paths = [cell for cell in cells if _NAMES_AN_INPUT.search(cell)]
    if named and paths and len(cells) == len(header):
        return f"{paths[0]} {cells[named[0]]}"
    return " ".join(cells).strip() if '"' in line else line.strip()


def _cells(line: str) -> list[str]:
    outside = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;,|" if mark in outside), " ")
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return [line]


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
