"""A classifier's labelled set, as a folder for each class or a list file, and its top-1 and top-5."""

import math
import re
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

from farm.config.answers import Accuracy
from farm.config.inputs import INPUT_SUFFIXES, Sample, input_files
from farm.errors import UsageError
from farm.results import AccuracyResult, Metric, Mistake
from farm.tasks.classify.ranking import TOP_K, Ranking
from farm.tasks.labels import Labels, class_of, index_in
from farm.tasks.listed import cells, is_file, listed_file
from farm.tasks.values import Keep, Outcome, Scorer, Scores, Worst
from farm.text import read_text, shown

MAX_LIST_BYTES = 256 * 1024**2

_KINDS = "photos, or .wav, .npy, .npz or .bin files"
_SUFFIXES = "|".join(map(re.escape, INPUT_SUFFIXES))
_PATH_THEN_CLASS = re.compile(rf"(.+?(?:{_SUFFIXES}))[\s,;|:\uff0c]+(.+?)[\s,;]*", re.IGNORECASE)
_CLASS_COLUMN = re.compile(r"(label|class|category|target)([ _-]?(id|idx|index|name))?", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"\s+#\s.*")
_NAMES_AN_INPUT = re.compile(rf"(?:{_SUFFIXES})\b", re.IGNORECASE)
MISTAKES_SHOWN = 48
_Z_95 = 1.959964


class Example(NamedTuple):
    path: Path
    answer: str  # an index, a synset id or a label


def read_dataset(path: Path, labels: Labels | None) -> list[Example]:
    examples = _from_folders(path, labels) if path.is_dir() else _from_list(path, labels)
    if not examples:
        raise UsageError(
            f"{shown(path)}: holds no inputs ({_KINDS}); give a folder a class, or `path class` lines"
        )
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
        place, row = f"{shown(path)}:{number}", cells(line)
        if not _NAMES_AN_INPUT.search(line):
            _refuse_other_files(row, path.parent, labels, place)
            if not examples:  # a title, the header, or a row of units
                header = header if _class_column(row) is None else row
                continue
        name, answer = _under_header(row, header, place) or _path_and_class(line, labels, place, class_counts)
        file = listed_file(path.parent, name)
        if not is_file(file):
            raise UsageError(f"{place}: {shown(file)} does not exist; paths are relative to this list")
        _check_class(answer, labels, place)
        examples.append(Example(file, answer))
    return examples


def _refuse_other_files(row: list[str], folder: Path, labels: Labels | None, place: str) -> None:
    """A file of another kind, with its class. At the top of a list it would pass for a title."""
    file = next((cell for cell in row if is_file(listed_file(folder, cell))), None)
    if file and any(_is_class(cell, labels) for cell in row):
        raise UsageError(f"{place}: {file} cannot be an input; list {_KINDS}")


def _class_column(header: list[str]) -> int | None:
    return next((at for at, title in enumerate(header) if _CLASS_COLUMN.fullmatch(title)), None)


def _under_header(row: list[str], header: list[str], place: str) -> tuple[str, str] | None:
    """The path and the class, where the header says which column holds the class."""
    column, name = _class_column(header), next(filter(_NAMES_AN_INPUT.search, row), None)
    if column is None or name is None or len(row) != len(header) or row[column] == name:
        return None
    if not row[column]:
        raise UsageError(f"{place}: {name} has no {header[column]}; fill it in, or delete the row")
    return name, row[column]


def _path_and_class(line: str, labels: Labels | None, place: str, class_counts: set[int]) -> tuple[str, str]:
    row = cells(line)
    match = _PATH_THEN_CLASS.fullmatch(" ".join(row).strip() if '"' in line else line.strip())
    if not match:
        raise UsageError(f"{place}: write an input's path and then its class, such as `cat.jpg 285`")
    rest = _TRAILING_COMMENT.sub("", match[2])
    if _is_class(rest, labels):
        return match[1], rest
    after = list(dropwhile(lambda cell: not _NAMES_AN_INPUT.search(cell), row))[1:]
    columns = [cell for cell in (after if '"' in line else cells(rest)) if cell]
    return match[1], _among_columns(columns, labels, place, class_counts) or rest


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


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """95%. Unlike the normal approximation it stays honest at 0%, at 100% and on small sets."""
    spread = _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    centre, scale = right + _Z_95**2 / 2, total + _Z_95**2
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return (low if right else 0.0), (high if right < total else 1.0)


class TopKScorer(Scorer[Ranking]):
    def __init__(self, wanted: Accuracy, labels: Labels | None) -> None:
        chosen = wanted.chosen(read_dataset(wanted.dataset, labels))
        self.samples = [Sample(f"{one.path.parent.name}/{one.path.name}", {"": one.path}) for one in chosen]
        self._answers = iter([one.answer for one in chosen])
        self._top1 = self._top5 = 0
        self._saw_several = False
        self._mistakes: Worst[tuple[Path | None, Mistake]] = Worst(MISTAKES_SHOWN)

    def add(self, outcome: Outcome[Ranking]) -> None:
        answer, ranking = next(self._answers), outcome.result
        self._saw_several |= len(ranking.ranked) > 1
        self._top5 += (near := ranking.within(answer, TOP_K))
        # A tie goes to the lowest class, as argmax has it; counting every tied class would flatter int8.
        if ranking.within(answer, 1) and ranking.tied_best[:1] in ([], [ranking.index_of(answer)]):
            self._top1 += 1
            return
        # The worst mistake leaves the right class out of the top five, and is the surest of itself.
        got = next(iter(ranking.ranked), None)
        mistake = Mistake(name=outcome.sample.name, expected=ranking.prediction(answer), got=got)
        self._mistakes.offer((not near, got.score or 0 if got else math.inf), (outcome.sample.photo, mistake))

    def figures(self) -> dict[str, float]:
        total = len(self.samples)
        return {"top1": self._top1 / total} | ({"top5": self._top5 / total} if self._saw_several else {})

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        total, ours, theirs = len(self.samples), self.figures(), scores.dataset.reference.get("top1")
        result = AccuracyResult(
            images=total,
            top1=ours["top1"],
            top1_interval=wilson_interval(self._top1, total),
            top5=ours.get("top5"),
            top5_interval=wilson_interval(self._top5, total) if self._saw_several else None,
            reference_top1=theirs,
            drop=None if theirs is None else round(theirs - ours["top1"], 12),
            wrong=total - self._top1,
            mistakes=[
                mistake.model_copy(update={"thumbnail": photo and keep(photo)})
                for photo, mistake in self._mistakes.items
            ],
        )
        top1 = Metric.built_in("top1", result.top1, resolution=1 / total, interval=result.top1_interval)
        return replace(scores, metrics=[top1], accuracy=result)
