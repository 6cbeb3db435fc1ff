"""mIoU over a labelled set, and the photos on which a class map was worst."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.tasks.decoded import result_of
from farm.tasks.detect.decoding import Array
from farm.tasks.grids import Extent, shrunk
from farm.tasks.instances.objects import Instances
from farm.tasks.segment.class_map import ClassMap
from farm.tasks.segment.drawing import SIDE, drawn_map
from farm.tasks.segment.options import IGNORED
from farm.tasks.values import Keep, Outcome, Scorer, Scores, Worst

_WEAKEST_NAMED = 5


class LabelledMaps(Protocol):
    photos: list[Path]

    @property
    def files(self) -> Sequence[Path]: ...

    def reader(self, classes: int | None) -> Callable[[int], Array]: ...


class ScorerByAnswer(Scorer[Any]):
    """A compiled model's file may not list its outputs, so its first answer decides how it is scored."""

    def __init__(self, labelled: LabelledMaps, scorer_for: Callable[[bool], Scorer[Any]]) -> None:
        self.samples, self.files = list(map(Sample.of, labelled.photos)), labelled.files
        self._scorer_for, self._is_chosen = scorer_for, False

    def add(self, outcome: Outcome[Any]) -> None:
        if not self._is_chosen:
            self._chosen, self._is_chosen = self._scorer_for(isinstance(result_of(outcome), Instances)), True
        self._chosen.add(outcome)

    def figures(self) -> dict[str, float]:
        return self._chosen.figures()

    def worst(self, keep: Keep) -> list[InputResult]:
        return self._chosen.worst(keep)

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        return self._chosen.amended(scores, keep)


class MiouScorer(Scorer[Any]):
    """Pixels are summed over the set. The mean is over the classes that are labelled or predicted."""

    def __init__(self, labelled: LabelledMaps) -> None:
        self._labelled, self._added = labelled, 0
        self._shared: Counter[int] = Counter()
        self._either: Counter[int] = Counter()
        self._pixels = 0
        self._worst: Worst[tuple[int, ClassMap]] = Worst()

    def add(self, outcome: Outcome[Any]) -> None:
        found = result_of(outcome)
        if not self._added:
            self._read, self._name = self._labelled.reader(found.classes), found.name
        truth = self._read(self._added)
        counted = truth != IGNORED
        wanted, given = truth[counted], found.at(truth.shape[::-1])[counted]
        shared = _counts(wanted[wanted == given])
        either = _counts(wanted) + _counts(given[given >= 0]) - shared
        self._shared += shared
        self._either += either
        self._pixels += wanted.size
        # By the share of what is not background, so that a lost object outranks a stray speck.
        wrong = int((wanted != given).sum())
        if wrong:
            badness = wrong / max(wanted.size - shared[0], 0.1 * wanted.size)
            self._worst.offer((round(badness, 3), wrong / wanted.size), (self._added, found))
        self._added += 1

    @cached_property
    def _ious(self) -> dict[int, float]:
        return {index: self._shared[index] / either for index, either in self._either.items()}

    def figures(self) -> dict[str, float]:
        if not self._pixels:
            raise CaseFailure("the set has no labelled pixels", advice="check task_options.mask_values")
        ious = self._ious.values()
        return {"miou": sum(ious) / len(ious), "pixel_accuracy": self._shared.total() / self._pixels}

    def worst(self, keep: Keep) -> list[InputResult]:
        results = []
        for position, found in self._worst.items:
            truth, photo = self._read(position), self._labelled.photos[position]
            size = truth.shape[::-1]
            rows, columns = (places.astype(int) for places in Extent(0, 0, *size).centres(shrunk(size, SIDE)))
            picture = drawn_map(found, truth[rows][:, columns], "the label", keep)
            results.append(
                InputResult(name=photo.name, size=found.size, thumbnail=keep(photo), picture=picture)
            )
        return results

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        weakest = sorted(self._ious, key=lambda index: (self._ious[index], -self._either[index]))
        named = ", ".join(
            f"{self._name(index)} {self._ious[index]:.0%}" for index in weakest[:_WEAKEST_NAMED]
        )
        note = f"mIoU averages the {len(weakest)} classes that are labelled or predicted; lowest: {named}"
        return replace(scores, notes=[*scores.notes, note])


def _counts(classes: Array) -> Counter[int]:
    counts = np.bincount(classes)
    return Counter({int(index): int(counts[index]) for index in np.flatnonzero(counts)})
