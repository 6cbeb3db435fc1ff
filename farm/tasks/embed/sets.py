"""A labelled set for embeddings: inputs in groups, or pairs that do or do not belong together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from farm.config.answers import Accuracy
from farm.config.inputs import INPUT_SUFFIXES, input_files
from farm.errors import UsageError
from farm.tasks.listed import cells, is_file, listed_file
from farm.text import read_text, shown

if TYPE_CHECKING:
    from farm.tasks.detect.decoding import Array

MAX_LIST_BYTES = 64 * 1024**2
MAX_INPUTS = 200_000  # each is held against every other
FOLDS = 10

_LEAST_KEPT_OF_A_GROUP = 5
_GROUP_TITLE = re.compile(
    r"(group|label|class|identity|person|speaker|same)([ _-]?(id|name))?", re.IGNORECASE
)
_SAME = dict.fromkeys(("1", "1.0", "true", "yes", "same", "match", "target"), True) | dict.fromkeys(
    ("0", "0.0", "-1", "false", "no", "different", "mismatch", "nontarget"), False
)
_NO_GROUP = ("", "n/a", "#n/a", "nan", "null")
_FORMS = "write `path group`, `path path same`, `path path different`, or LFW's `name i j`"


class Member(NamedTuple):
    path: Path
    group: str
    row: int | None = None  # where the file holds every input, one a row
    title: str = ""


class Pair(NamedTuple):
    one: Path
    other: Path
    same: bool


@dataclass(frozen=True)
class Groups:
    members: Sequence[Member]


@dataclass(frozen=True)
class Pairs:
    pairs: Sequence[Pair]
    folds: int = FOLDS

    @property
    def paths(self) -> list[Path]:
        """Each once, however many pairs it is in."""
        return list(dict.fromkeys(path for pair in self.pairs for path in (pair.one, pair.other)))


def read_set(accuracy: Accuracy) -> Groups | Pairs:
    path = accuracy.dataset
    if path.is_dir():
        folders = [item for item in sorted(path.iterdir()) if item.is_dir() and item.name[0] not in "._"]
        return _groups([Member(file, item.name) for item in folders for file in input_files(item)], accuracy)
    if accuracy.images and accuracy.images.is_file():
        return _groups(_rows_of_arrays(path, accuracy.images), accuracy)
    members: dict[Path, Member] = {}
    pairs: list[Pair] = []
    header: list[str] = []
    for place, row in _rows(path):
        entry = _entry(row, header, accuracy.images or path.parent, place)
        if entry is None and not (members or pairs):
            header = row  # or a title, which the header then replaces
        elif entry is None or (members if isinstance(entry, Pair) else pairs):
            raise UsageError(f"{place}: is not like the lines above it; {_FORMS}, and keep to one")
        elif isinstance(entry, Pair):
            pairs.append(entry)
        elif members.setdefault(entry.path, entry) != entry:
            raise UsageError(f"{place}: {entry.path.name} is already in another group; keep one line")
    if not pairs:
        return _groups(list(members.values()), accuracy)
    is_lfw_header = len(header) == 2 and all(re.fullmatch(r"\d{1,6}", cell) for cell in header)
    return _pairs(pairs, int(header[0]) if is_lfw_header and int(header[0]) > 1 else FOLDS, accuracy)


def stacked_arrays(path: Path) -> "dict[str, Array]":
    from farm.tensors.arrays import load_array, load_arrays

    return load_arrays(path) if path.suffix.lower() == ".npz" else {"arr_0": load_array(path)}


def _rows_of_arrays(path: Path, arrays: Path) -> list[Member]:
    """A line for each row: its group, and then any words to show for it."""
    lines = [line for line in read_text(path, MAX_LIST_BYTES).split("\n") if line.strip(",; \t\x1a")]
    parts = [[*re.split(r"\s*[\t,;]\s*", line.strip(), maxsplit=1), ""] for line in lines]
    if parts and _GROUP_TITLE.fullmatch(parts[0][0]):
        del parts[0]
    for name, array in stacked_arrays(arrays).items():
        if array.shape[:1] != (len(parts),):
            raise UsageError(
                f"{shown(path)}: has {len(parts)} lines, and '{name}' in {shown(arrays)} is "
                f"{list(array.shape)}; write one line for each row, starting with its group"
            )
    return [Member(arrays, group, row, title) for row, (group, title, *_) in enumerate(parts)]


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    name = shown(path)
    for number, raw in enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1):
        line = re.sub(r"(^|\s)(#|//)\s.*", "", raw.strip("\x1a "))
        if not line.strip(',;\t" ') or line.startswith("#"):
            continue
        row = cells(line.rstrip(",;\t"))
        if not re.search(r'[\t,;|"]', line):
            row = _rejoined(row)
        yield f"{name}:{number}", row


def _rejoined(words: list[str]) -> list[str]:
    """With only spaces between the columns, a lone path and its group may each hold spaces too."""
    ends = [at for at, word in enumerate(words) if _is_input(word)]
    if len(ends) != 1 or ends[0] == len(words) - 1:
        return words
    return [" ".join(words[: ends[0] + 1]), " ".join(words[ends[0] + 1 :])]


def _is_input(cell: str) -> bool:
    return cell.lower().endswith(INPUT_SUFFIXES)


def _entry(row: list[str], header: list[str], folder: Path, place: str) -> Member | Pair | None:
    paths = [_existing([listed_file(folder, cell)], place) for cell in row if _is_input(cell)]
    if not paths:
        return _lfw_pair(row, folder, place)
    words = [cell for cell in row if cell and not _is_input(cell)]
    titled = [cell for cell, title in zip(row, header, strict=False) if _GROUP_TITLE.fullmatch(title)]
    if len(words) > 1 and len(titled) != 1:
        raise UsageError(
            f"{place}: either '{words[0]}' or '{words[1]}' could be the label; "
            "add a header line that calls its column `label`"
        )
    word = next(iter(titled if len(titled) == 1 else words), "")
    if len(paths) == 1 and word.lower() in _NO_GROUP:
        raise UsageError(f"{place}: {paths[0].name} has no group; give it one, or delete the line")
    if len(paths) == 1:
        return Member(paths[0], re.sub(r"^(\d+)\.0$", r"\1", word))  # as pandas writes a whole number
    if len(paths) == 2 and word.lower() in _SAME:
        return Pair(paths[0], paths[1], _SAME[word.lower()])
    raise UsageError(f"{place}: {_FORMS}")


def _lfw_pair(row: list[str], folder: Path, place: str) -> Pair | None:
    """`name i j` is a match, and `name i other j` is not."""
    named = [*row[:2], row[0], row[2]] if len(row) == 3 else row
    if len(named) != 4 or not all(re.fullmatch(r"\d{1,9}", number) for number in named[1::2]):
        return None

    def photo(name: str, number: str) -> Path:
        stem = f"{name}/{name}_{int(number):04d}"
        return _existing((listed_file(folder, stem + suffix) for suffix in INPUT_SUFFIXES), place)

    return Pair(photo(*named[:2]), photo(*named[2:]), len(row) == 3)


def _existing(choices: Iterator[Path] | list[Path], place: str) -> Path:
    tried = []
    for path in choices:
        if is_file(path):
            return path
        tried.append(path)
    raise UsageError(f"{place}: {shown(tried[0])} does not exist; name the inputs' folder with `images`")


def _groups(members: list[Member], accuracy: Accuracy) -> Groups:
    if accuracy.limit and accuracy.limit < len(members):
        members = _some_groups(members, accuracy)
    name, count = shown(accuracy.dataset), len({member.group for member in members})
    if not members:
        raise UsageError(f"{name}: holds no inputs; give a folder a group, or {_FORMS}")
    if not 1 < count < len(members):
        raise UsageError(
            f"{name}: the {len(members)} inputs used are in {count} group{'s' * (count > 1)}, so any model "
            "would score the same; use two groups or more, with two inputs or more in each"
        )
    if len(members) > MAX_INPUTS:
        raise UsageError(f"{name}: has over {MAX_INPUTS:,} inputs; use fewer, with `limit`")
    return Groups(members)


def _some_groups(members: list[Member], accuracy: Accuracy) -> list[Member]:
    """Thinning every group would leave each input alone in its own, so whole groups go first."""
    by_group: dict[str, list[Member]] = {}
    for member in members:
        by_group.setdefault(member.group, []).append(member)
    groups = list(by_group.values())
    each = min(len(members) / len(groups), _LEAST_KEPT_OF_A_GROUP)
    some = accuracy.model_copy(update={"limit": max(2, round((accuracy.limit or 0) / each))})
    kept = [member for group in some.chosen(groups) for member in group]
    return accuracy.chosen(kept)


def _pairs(pairs: list[Pair], folds: int, accuracy: Accuracy) -> Pairs:
    chosen = accuracy.chosen(sorted(pairs, key=lambda pair: not pair.same))
    same = sum(pair.same for pair in chosen)
    fewest = min(same, len(chosen) - same)
    if fewest < 2:
        raise UsageError(
            f"{shown(accuracy.dataset)}: of the {len(chosen)} pairs used, {same} are matches; "
            "use at least two that are, and two that are not"
        )
    return Pairs(chosen, min(folds, fewest))
