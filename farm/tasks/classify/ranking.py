"""An output's classes in order, with ties treated fairly, and what a wrong class suggests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from farm.config.answers import TaskSettings
from farm.results import Prediction
from farm.tasks.labels import Labels, class_of, index_in, printed_class, same_label
from farm.tensors.raw import Tensor

TOP_K = 5
# Quantisation can tie a few classes. A wider tie is an output that has not chosen.
WIDEST_FAIR_TIE = 5
_OTHER_SIGN = {"int8": "uint8", "uint8": "int8"}
# Among fewer classes, most misses are by one, and the other sign often lands on the right class.
_ENOUGH_CLASSES = 5


@dataclass(frozen=True)
class Ranking:
    """`ranked` runs far enough past the top five to see a whole fair tie. Ties are in class order."""

    ranked: list[Prediction]
    classes: int | None
    labels: Labels | None
    offset: int = 0  # how many of `classes` come before class 0

    @classmethod
    def of_tensor(cls, tensor: Tensor, *, offset: int, softmax: bool, labels: Labels | None) -> Self:
        count = tensor.raw().size
        labels = labels and labels.for_classes(count, offset)
        if not (count and tensor.is_finite()):
            return cls([], count, labels)
        best = _highest(tensor, TOP_K + WIDEST_FAIR_TIE + 1)
        ranked = [
            Prediction(index=at - offset, label=labels and labels.name(at - offset), score=score)
            for at, score in zip(best, scores_at(tensor, best, softmax=softmax), strict=True)
        ]
        return cls(ranked, count, labels, offset)

    @classmethod
    def of_printed(
        cls, printed: Sequence[Prediction], *, offset: int, classes: int | None, labels: Labels | None
    ) -> Self:
        labels = labels and labels.for_classes(classes, offset)
        ranked = []
        for item in printed:
            index, label = printed_class(item.index, item.label, offset, labels)
            ranked.append(Prediction(index=index, label=label, score=item.score))
        if all(item.score is not None and item.index is not None for item in ranked):
            ranked.sort(key=lambda item: (-(item.score or 0), item.index))
        return cls(ranked, classes or (len(labels) if labels else None), labels, offset if classes else 0)

    @property
    def topk(self) -> list[Prediction]:
        return self.ranked[:TOP_K]

    @property
    def tied_best(self) -> list[int]:
        tie = self._tie(self.ranked[0]) if self.ranked else []
        return [item.index for item in tie if item.index is not None] if len(tie) > 1 else []

    @property
    def is_flat(self) -> bool:
        """Whether every score that can be seen is the same."""
        seen = len(self.ranked)
        all_equal = seen > 1 and len(self._tie(self.ranked[0])) == seen
        return all_equal and (seen > 2 or (self.classes or seen) <= seen)

    @property
    def are_probabilities(self) -> bool:
        return all(item.score is not None and 0 <= item.score <= 1.001 for item in self.ranked)

    def prediction(self, word: str) -> Prediction:
        """The class that a suite's index or name means."""
        index = self.index_of(word)
        return Prediction(
            index=index, label=word if index is None else self.labels and self.labels.name(index)
        )

    def index_of(self, word: str) -> int | None:
        """The class that a suite's index or name means; None for a name when there is no label file."""
        return class_of(word, self.labels) if self.labels else index_in(word)

    def find(self, word: str) -> Prediction | None:
        index = self.index_of(word)
        return next(
            (
                item
                for item in self.ranked
                if (same_label(word, item.label) if None in (index, item.index) else item.index == index)
            ),
            None,
        )

    def within(self, word: str, k: int) -> bool:
        """Whether the class is among the best `k`, or fairly tied with one that is."""
        return self.places(self.find(word), k)

    def places(self, found: Prediction | None, k: int) -> bool:
        if found is None or self.is_flat:
            return False
        tie = self._tie(found)
        first = self.ranked.index(tie[0])
        if first > 0 and found.score == 0 and len(tie) > 1:
            return False  # filler below the classes that scored
        return first < k and len(tie) <= WIDEST_FAIR_TIE

    def _tie(self, member: Prediction) -> list[Prediction]:
        if member.score is None:
            return [member]
        return [item for item in self.ranked if item.score == member.score]


def named(item: Prediction) -> str:
    if item.index is None:
        return f"'{item.label}'"
    return f"{item.index} ({item.label})" if item.label else str(item.index)


def _highest(tensor: Tensor, wanted: int) -> list[int]:
    """The positions of the highest values, ties in order. A full sort of a large output takes gigabytes."""
    import numpy as np

    best: list[tuple[float, int]] = []
    start = 0
    for block in tensor.blocks():
        if len(best) < wanted or block.max() > -best[-1][0]:
            least = np.partition(block, -wanted)[-wanted] if block.size > wanted else block.min()
            places = [*np.flatnonzero(block > least), *np.flatnonzero(block == least)[:wanted]]
            best = sorted(best + [(-float(block[at]), start + int(at)) for at in places])[:wanted]
        start += block.size
    return [at for _, at in best]


def scores_at(tensor: Tensor, positions: list[int], *, softmax: bool) -> list[float]:
    import numpy as np

    scores = tensor.dequantised(tensor.raw().ravel()[positions])
    if softmax:
        peak = tensor.extremes()[1]
        scores = np.exp(scores - peak) / sum(np.exp(block - peak).sum() for block in tensor.blocks())
    return list(map(float, scores))


def hints(
    settings: TaskSettings, expected: int | None, ranking: Ranking, tensor: Tensor | None
) -> Iterator[str]:
    best, offset = ranking.ranked[0], settings.label_offset
    if expected is None:
        if not best.label:
            yield "give `labels`, so that a class can be named"
        return
    indices = [expected, *(item.index for item in ranking.ranked if item.index is not None)]
    telling = (ranking.classes or max(indices) + 1) >= _ENOUGH_CLASSES
    if ranking.is_flat or len(ranking.tied_best) > WIDEST_FAIR_TIE:
        yield "too many classes tie for any to count"
    elif telling and best.index is not None and abs(best.index - expected) == 1:
        yield f"off by one, which suggests label_offset: {offset + best.index - expected}"
    if telling and tensor and (other := _OTHER_SIGN.get(tensor.dtype)) and not _sums_to_one(tensor):
        flipped = Ranking.of_tensor(replace(tensor, dtype=other), offset=offset, softmax=False, labels=None)
        if flipped.within(str(expected), 1):
            yield f"it is right with the other sign: the output looks like {other}, so set output.dtype"
    elif not tensor and _looks_like_small_negatives(settings, ranking):
        yield "scores near 255 look like int8 read as uint8: check the output's sign (output.dtype)"


def _sums_to_one(tensor: Tensor) -> bool:
    """Probabilities that add up were read with the right sign."""
    return tensor.extremes()[0] >= 0 and abs(sum(block.sum() for block in tensor.blocks()) - 1) < 0.1


def _looks_like_small_negatives(settings: TaskSettings, ranking: Ranking) -> bool:
    output = settings.output
    raw = [(item.score or 0) / (output.scale or 1) + (output.zero_point or 0) for item in ranking.topk]
    return len(raw) > 2 and all(200 <= value < 255.5 and abs(value - round(value)) < 1e-3 for value in raw)
