"""A model's class names, and finding a class by one."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from farm.errors import UsageError
from farm.tasks.label_formats import names_in
from farm.text import did_you_mean, read_text, shown, strip_ansi

MAX_FILE_BYTES = 16 * 1024**2

_MOST_ALIKE = 50
_SYNSET = re.compile(r"(n\d{8})[\s:,;]+(.+)")


class Labels(list[str]):
    """Names by class index, and the class of each synset id that the file gave."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.synsets: dict[str, int] = {}
        for index in [index for index, name in enumerate(names) if name[1:9].isdecimal()]:
            if match := _SYNSET.fullmatch(names[index]):
                self.synsets[match[1]], self[index] = index, match[2]

    def for_classes(self, count: int | None, offset: int) -> "Labels":
        """The names by class: a leading background entry goes when the model's classes do not have it."""
        surplus = offset > 0 if count is None else count - offset == len(self) - 1
        return self.without_background if surplus else self

    @cached_property
    def without_background(self) -> "Labels":
        if not self.has_background:
            return self
        rest = Labels(self[1:])
        rest.synsets = {synset: index - 1 for synset, index in self.synsets.items()}
        return rest

    def name(self, index: int) -> str | None:
        return (self[index] or None) if 0 <= index < len(self) else None

    @property
    def has_background(self) -> bool:
        """A file that is numbered from 1 leaves class 0 to the background too."""
        return self[0].lower().strip("_ ") in ("background", "dummy", "???") or not self[0]

    @cached_property
    def _by_name(self) -> dict[str, tuple[int, ...]]:
        """The first few classes of each folded name and synonym: enough to say that it is ambiguous."""
        classes: dict[str, tuple[int, ...]] = {}
        for index, label in enumerate(self):
            for name in synonyms(label):
                classes[name] = (*classes[name][:_MOST_ALIKE], index) if name in classes else (index,)
        return classes

    def classes_named(self, word: str) -> list[int]:
        """Those that match best: exactly, else but for case and spacing, else by a synonym."""
        found = list(self._by_name.get(_fold(word), ()))
        return (
            [index for index in found if self[index] == word]
            or [index for index in found if _fold(self[index]) == _fold(word)]
            or found
        )


def read_labels(path: Path) -> Labels:
    """The file's entries as written, a background class included."""
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    return _read(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)
def _read(path: Path, *_version: int) -> Labels:
    names = names_in(strip_ansi(read_text(path, MAX_FILE_BYTES)).replace("\0", ""), path)
    if not any(names):
        raise UsageError(f"{shown(path)}: holds no labels; write one a line")
    return Labels(names)


def printed_class(
    index: int | None, label: str | None, offset: int, labels: Labels | None
) -> tuple[int | None, str | None]:
    """The class and name of what a tool printed. Its index decides; without one, its name does."""
    if index is not None:
        return index - offset, (labels and labels.name(index - offset)) or label
    return next(iter(labels.classes_named(label)), None) if labels and label else None, label


def same_label(word: str, label: str | None) -> bool:
    """Whether `word` is the label, or one of its comma-separated synonyms."""
    return word == label or (label is not None and _fold(word) in synonyms(label))


def synonyms(label: str) -> set[str]:
    return set(map(_fold, [label, *label.split(",")])) if "," in label else {_fold(label)}


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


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
    found = labels.classes_named(word)
    if len(found) > 1:
        some = " and ".join(map(str, found[:5]))
        raise UsageError(f"'{word}' names classes {some}; write the index instead")
    if not found:
        raise UsageError(f"'{word}' is not among the labels; {did_you_mean(word, labels)}")
    return found[0]
