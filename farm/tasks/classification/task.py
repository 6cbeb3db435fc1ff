"""Classification: an output's classes in order, and whether the expected one leads."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import UsageError
from farm.results import Check, InputResult, Prediction
from farm.tasks.base import Answer, Concord, Finding, Outcome, SaveThumbnail, Scorer, Task
from farm.tasks.classification.hints import hints
from farm.tasks.classification.ranking import TOP_K, Ranking
from farm.tasks.labels import class_of, read_labels
from farm.tensors.raw import Tensor

if TYPE_CHECKING:
    from farm.tensors.agreement import Distance

# Two leading classes are a near tie when their scores are this close, as a share of the first.
_NEAR_TIE = 0.1


class Classification(Task[Ranking]):
    def check(self) -> Iterator[Finding]:
        expect = self.settings.expect
        try:
            labels = read_labels(self.settings.labels) if self.settings.labels else None
        except UsageError as error:
            yield "labels", str(error)
            return
        wanted = [("top1", name, word) for name, word in (expect.top1 or {}).items()]
        wanted += [
            ("in_top5", name, word) for name, words in (expect.in_top5 or {}).items() for word in words
        ]
        for key, name, word in wanted:
            try:
                if labels:
                    class_of(word, labels)
            except UsageError as error:
                yield f"expect.{key}.{name}", str(error)
        if expect.accuracy:
            from farm.tasks.classification.dataset import read_dataset

            try:
                read_dataset(expect.accuracy.dataset, labels)
            except UsageError as error:
                yield "expect.accuracy", str(error)

    def decode(self, sample: Sample, answer: Answer) -> Ranking:
        offset = self.settings.label_offset
        if scores := self._scores(answer):
            return Ranking.of_tensor(scores, offset=offset, softmax=self.settings.softmax, labels=self.labels)
        printed = [self._dequantised(item) for item in answer.topk] if answer.quantised else answer.topk
        return Ranking.of_printed(printed, offset=offset, classes=self._class_count(), labels=self.labels)

    def _scores(self, answer: Answer) -> Tensor | None:
        tensor = answer.outputs[self.main_output(answer.outputs)] if answer.outputs else None
        return tensor if tensor and tensor.data else None

    def _dequantised(self, item: Prediction) -> Prediction:
        if item.score is None:
            return item
        described = self.as_described(Tensor(b"", "int8"))
        score = (item.score - (described.zero_point or 0)) * (described.scale or 1)
        return item.model_copy(update={"score": score})

    def _class_count(self) -> int | None:
        shape = self.model.outputs[0].shape if self.model and len(self.model.outputs) == 1 else None
        return math.prod(side or 1 for side in shape) if shape else None

    def must_vary(self, sample: Sample) -> bool:
        expect = self.settings.expect
        return bool(sample.pick(expect.top1) or sample.pick(expect.in_top5) or sample.photo)

    def flaw(self, outcome: Outcome[Ranking]) -> str | None:
        ranking = outcome.result
        if not all(math.isfinite(item.score or 0) for item in ranking.ranked):
            return "holds NaN or infinity"
        if not outcome.answer.outputs and ranking.is_flat and self.must_vary(outcome.sample):
            return "is constant"
        return super().flaw(outcome)

    def checks(self, outcome: Outcome[Ranking]) -> Iterator[Check]:
        yield from super().checks(outcome)
        expect = self.settings.expect
        if not outcome.result.ranked:
            return
        if word := outcome.sample.pick(expect.top1):
            yield self._class_check("top1", word, 1, outcome)
        for word in outcome.sample.pick(expect.in_top5) or ():
            yield self._class_check("in_top5", word, TOP_K, outcome)

    def _class_check(self, name: str, word: str, k: int, outcome: Outcome[Ranking]) -> Check:
        ranking, detail = outcome.result, None
        index = ranking.index_of(word)
        shown = [
            item.label if index is None or item.index is None else item.index for item in ranking.topk[:k]
        ]
        if not (passed := ranking.within(word, k)):
            label = word if index is None else ranking.labels and ranking.labels.name(index)
            expected = _named(Prediction(index=index, label=label))
            found = (
                f"top-1 is {_named(ranking.ranked[0])}, expected" if k == 1 else f"the top-5 {shown} lacks"
            )
            advice = hints(self.settings, index, ranking, self._scores(outcome.answer))
            detail = "; ".join([f"{found} {expected}", *advice])
        limit = word if index is None else index
        return Check(name=name, value=shown if k > 1 else shown[0], limit=limit, passed=passed, detail=detail)

    def record(self, outcome: Outcome[Ranking]) -> InputResult:
        ranking = outcome.result
        topk = [item for item in ranking.topk if not math.isnan(item.score or 0)]
        return InputResult(name=outcome.sample.name, topk=topk, tied_top1=ranking.tied_best)

    def remarks(self, outcome: Outcome[Ranking]) -> tuple[list[str], list[str]]:
        labels, classes, offset = outcome.result.labels, outcome.result.classes, self.settings.label_offset
        warnings, notes = [], []
        if not outcome.answer.outputs:
            if labels and labels.has_background:
                notes.append(
                    "the labels start with a background class; if the model has none, delete that line"
                )
            if self.settings.softmax:
                notes.append(
                    "softmax needs the whole output, which this tool does not give; scores are its own"
                )
        elif labels and classes and classes - offset != len(labels):
            warnings.append(
                f"the output has {classes} values and the label file {len(labels)} names, with label_offset "
                f"{offset}; the names shown may be shifted"
            )
        return warnings, notes

    def scorer(self, accuracy: Accuracy, save_thumbnail: SaveThumbnail) -> Scorer[Ranking]:
        from farm.tasks.classification.scoring import TopKScorer

        return TopKScorer(accuracy, self.labels, save_thumbnail)

    def changed(self, old: InputResult, new: InputResult) -> str | None:
        if not (old.topk and new.topk):
            return None
        was, now = old.topk[0], new.topk[0]
        same = was.label == now.label if None in (was.index, now.index) else was.index == now.index
        if same or was.index in new.tied_top1:
            return None
        return f"top-1 from {_named(was)} to {_named(now)}"

    def distance(self, other: Task[Any], ours: Outcome[Ranking], theirs: Outcome[Any]) -> "Distance":
        from farm.tensors.agreement import distance

        extra = self.settings.label_offset - other.settings.label_offset
        return distance(ours.answer.outputs, theirs.answer.outputs, extra_classes=extra)

    def concord(self, other: Task[Any], pairs: Sequence[tuple[Outcome[Ranking], Outcome[Any]]]) -> Concord:
        raw = super().concord(other, pairs)
        ranked = [(a.sample, a.result, b.result) for a, b in pairs if a.result.ranked and b.result.ranked]
        if not ranked:
            return raw
        apart = [(sample, a, b) for sample, a, b in ranked if not a.within(_classes(b)[0], 1)]
        overlap = statistics.mean(_overlap(a, b) for _, a, b in ranked)
        agreement = raw.agreement.model_copy(update={"top1_same": not apart, "topk_overlap": overlap})
        if not apart:
            return Concord(agreement)
        sample, ours, theirs = min(apart, key=lambda item: _is_near_tie(*item[1:]))
        about = f" for {sample.name}" if len(ranked) > 1 else ""
        said = f"top-1{about} is {_named(ours.ranked[0])} against {_named(theirs.ranked[0])}"
        if not _same_classes(ours, theirs):
            return Concord(agreement, doubt=f"{said}, but the two models' classes cannot be compared")
        if _is_near_tie(ours, theirs):
            return Concord(agreement, doubt=f"{said}, in a near tie")
        return Concord(agreement, differs=said)


def _named(item: Prediction) -> str:
    if item.index is None:
        return f"'{item.label}'"
    return f"{item.index} ({item.label})" if item.label else str(item.index)


def _classes(ranking: Ranking) -> list[str]:
    return [str(item.label if item.index is None else item.index) for item in ranking.topk]


def _overlap(one: Ranking, other: Ranking) -> float:
    depth = min(len(one.topk), len(other.topk))
    return len(set(_classes(one)[:depth]) & set(_classes(other)[:depth])) / depth


def _same_classes(one: Ranking, other: Ranking) -> bool:
    """Whether an index or a name means the same on both sides. One more class is a background."""
    if (one.ranked[0].index is None) != (other.ranked[0].index is None):
        return bool(one.ranked[0].label and other.ranked[0].label)
    if one.labels and other.labels and one.labels != other.labels:
        return False
    return not (one.classes and other.classes) or abs(one.classes - other.classes) <= 1


def _is_near_tie(one: Ranking, other: Ranking) -> bool:
    """Whether either side scores the other's first class almost as high as its own."""

    def wavers(ranking: Ranking, rival: str) -> bool:
        best = ranking.ranked[0].score
        score = dict(zip(_classes(ranking), (item.score for item in ranking.topk), strict=True)).get(rival)
        return best is not None and score is not None and best - score <= _NEAR_TIE * abs(best)

    return wavers(one, _classes(other)[0]) or wavers(other, _classes(one)[0])
