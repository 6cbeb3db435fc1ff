"""Label files in the forms that model zoos publish, and finding a class by its name."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from farm.errors import UsageError
from farm.text import did_you_mean, read_text, shown, strip_ansi

MAX_FILE_BYTES = 16 * 1024**2
MAX_CLASSES = 1_000_000

_SYNSET = re.compile(r"(n\d{8})[\s:,;]+(.+)")
_NUMBERED = re.compile(r"\{?\s*(\d{1,9})(?:\s*[:,;]\s*|\s+)(.*?)")
_QUOTED = re.compile(r"""(["'])(.*)\1\s*[,}]?""")


class Labels(list[str]):
    """Names by class index, and the class of each synset id that the file gave."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.synsets: dict[str, int] = {}
        for index, name in enumerate(names):
            if match := _SYNSET.fullmatch(name):
                self.synsets[match[1]] = index
            self.append(match[2] if match else name)

    def for_classes(self, count: int | None, offset: int) -> "Labels":
        """The names by class: a leading background entry goes when the model's classes do not have it."""
        surplus = offset > 0 if count is None else count - offset == len(self) - 1
        if not (surplus and self.has_background):
            return self
        rest = Labels(self[1:])
        rest.synsets = {synset: index - 1 for synset, index in self.synsets.items()}
        return rest

    def name(self, index: int) -> str | None:
        return (self[index] or None) if 0 <= index < len(self) else None

    @property
    def has_background(self) -> bool:
        return self[0].lower().strip("_ ") in ("background", "dummy", "???")


def read_labels(path: Path) -> Labels:
    """The file's entries as written, a background class included."""
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    return _read(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)
def _read(path: Path, *_version: int) -> Labels:
    text = strip_ansi(read_text(path, MAX_FILE_BYTES)).replace("\0", "")
    is_json = path.suffix.lower() == ".json" or re.match(r'\s*(\[\s*["\[{]|\{\s*")', text)
    names = _from_json(text, path) if is_json else _from_lines(text, path)
    if not any(names):
        raise UsageError(f"{shown(path)}: holds no labels; write one a line")
    return Labels(names)


def _from_lines(text: str, path: Path) -> list[str]:
    lines = [line.strip() for line in text.rstrip().removesuffix("\x1a").rstrip().split("\n")]
    filled = [(number, line) for number, line in enumerate(lines, 1) if line]
    numbered = [(number, _NUMBERED.fullmatch(line)) for number, line in filled]
    if filled and all(match for _, match in numbered):
        entries = [(number, int(match[1]), _unquoted(match[2])) for number, match in numbered if match]
        # "20 km/h" and "30 km/h" are names, not numbered lines: numbering starts at 0 or 1.
        if min(index for _, index, _ in entries) <= 1:
            return _by_index(entries, path)
    if "" in lines and filled:
        raise UsageError(
            f"{shown(path)}:{lines.index('') + 1}: a blank line would shift the classes after it; "
            "delete it, or name that class"
        )
    return [_unquoted(line) for line in lines]


def _unquoted(name: str) -> str:
    match = _QUOTED.fullmatch(name)
    return match[2] if match else name


def _by_index(entries: Sequence[tuple[int, int, str]], path: Path) -> list[str]:
    names: dict[int, str] = {}
    for line, index, name in entries:
        place = f"{shown(path)}:{line}" if line else shown(path)
        if index in names:
            raise UsageError(f"{place}: class {index} is listed twice; keep one")
        if not 0 <= index < MAX_CLASSES:
            raise UsageError(f"{place}: class {index} is outside the limit of 0 to {MAX_CLASSES:,}")
        names[index] = name
    return [names.get(index, "") for index in range(max(names, default=-1) + 1)]


def _from_json(text: str, path: Path) -> list[str]:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown(path)}: is not a list or map of labels") from None
    if isinstance(data, dict):
        data = data.get("id2label", data.get("labels", data))
    if isinstance(data, list):
        return [_json_name(item, path) for item in data]
    if isinstance(data, dict) and all(re.fullmatch(r"\d{1,9}", key) for key in data):
        return _by_index([(0, int(key), _json_name(item, path)) for key, item in data.items()], path)
    if isinstance(data, dict) and all(isinstance(index, int) for index in data.values()):
        return _by_index([(0, index, name) for name, index in data.items()], path)
    raise UsageError(f"{shown(path)}: write the labels as a JSON list, or as a map from index to name")


def _json_name(item: Any, path: Path) -> str:
    parts = item if isinstance(item, list) else [item]  # Keras pairs a synset id with each name
    if not all(isinstance(part, str | int) for part in parts):
        raise UsageError(f"{shown(path)}: a label must be text, not {json.dumps(item)[:40]}")
    return " ".join(map(str, parts)).strip()


def same_label(word: str, label: str | None) -> bool:
    """Whether `word` is the label, or one of its comma-separated synonyms."""
    return label is not None and _fold(word) in map(_fold, [label, *label.split(",")])


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def index_in(word: str) -> int | None:
    """The class index that a suite wrote, or None if it wrote a name."""
    match = re.fullmatch(r"\s*([-+]?\d{1,9})(?:\.0*)?\s*", word)
    return int(match[1]) if match else None


def class_of(word: str, labels: Labels) -> int:
    """The position in `labels` of an index, a synset id or a name."""
    if (index := index_in(word)) is not None:
        return index
    if word in labels.synsets:
        return labels.synsets[word]
    found = (
        [index for index, label in enumerate(labels) if label == word]
        or [index for index, label in enumerate(labels) if _fold(label) == _fold(word)]
        or [index for index, label in enumerate(labels) if same_label(word, label)]
    )
    if len(found) > 1:
        raise UsageError(f"'{word}' names classes {' and '.join(map(str, found))}; write the index instead")
    if not found:
        raise UsageError(f"'{word}' is not among the labels; {did_you_mean(word, labels)}")
    return found[0]
