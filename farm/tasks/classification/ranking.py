"""An output's classes in order, with ties treated fairly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from farm.results import Prediction
from farm.tasks.labels import Labels, class_of, index_in, same_label
from farm.tensors.raw import Tensor

TOP_K = 5
# Quantisation can tie a few classes. A wider tie is an output that has not chosen.
WIDEST_FAIR_TIE = 5


@dataclass(frozen=True)
class Ranking:
    """`ranked` runs far enough past the top five to see a whole fair tie. Ties are in class order."""

    ranked: list[Prediction]
    classes: int | None
    labels: Labels | None

    @classmethod
    def of_tensor(cls, tensor: Tensor, *, offset: int, softmax: bool, labels: Labels | None) -> Self:
        import numpy as np

        scores = tensor.real().ravel()
        labels = labels and labels.for_classes(scores.size, offset)
        if not np.isfinite(scores).all():
            return cls([], scores.size, labels)
        if softmax and scores.size:
            scores = np.exp(scores - scores.max())
            scores /= scores.sum()
        best = np.argsort(-scores, kind="stable")[: TOP_K + WIDEST_FAIR_TIE + 1].tolist()
        ranked = [
            Prediction(index=at - offset, label=labels and labels.name(at - offset), score=float(scores[at]))
            for at in best
        ]
        return cls(ranked, scores.size, labels)

    @classmethod
    def of_printed(
        cls, printed: Sequence[Prediction], *, offset: int, classes: int | None, labels: Labels | None
    ) -> Self:
        labels = labels and labels.for_classes(classes, offset)
        ranked = []
        for item in printed:
            index, label = item.index, item.label
            if index is not None:
                index -= offset
                label = (labels and labels.name(index)) or label
            elif labels and label and label in labels:
                index = labels.index(label)
            ranked.append(Prediction(index=index, label=label, score=item.score))
        if all(item.score is not None and item.index is not None for item in ranked):
            ranked.sort(key=lambda item: (-(item.score or 0), item.index))
        return cls(ranked, classes or (len(labels) if labels else None), labels)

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

    def index_of(self, word: str) -> int | None:
        """The class that a suite's index or name means; None for a name when there is no label file."""
        return class_of(word, self.labels) if self.labels else index_in(word)

    def within(self, word: str, k: int) -> bool:
        """Whether the class is among the best `k`, or fairly tied with one that is."""
        index = self.index_of(word)
        found = next(
            (
                item
                for item in self.ranked
                if (same_label(word, item.label) if None in (index, item.index) else item.index == index)
            ),
            None,
        )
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
