"""Classification: an output's classes in order, and whether the expected one leads."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.results import Check, InputResult, Prediction
from farm.tasks.base import Answer, Concord, Finding, Outcome, SaveThumbnail, Scorer, Task
from farm.tasks.classification.hints import hints
from farm.tasks.classification.ranking import TOP_K, Ranking, named, scores_at
from farm.tasks.vetting import class_mistakes
from farm.tensors.raw import Tensor
from farm.tensors.shapes import long_sides, shape_text

if TYPE_CHECKING:
    from farm.tensors.agreement import Distance

# A printed top score has changed when it moves by both of these.
_SCORE_SHARE, _SCORE_NOISE = 0.25, 0.05
_FLOAT_TIE = 1e-3


class Classification(Task[Ranking]):
    expects = ("top1", "in_top5", "accuracy", "min_top1", "min_top5")

    def check(self) -> Iterator[Finding]:
        yield from super().check()
        expect = self.settings.expect
        wanted = [(f"expect.top1.{name}", word) for name, word in (expect.top1 or {}).items()]
        for name, words in (expect.in_top5 or {}).items():
            wanted += [(f"expect.in_top5.{name}", word) for word in words]
        yield from class_mistakes(self.settings, wanted)
        if expect.accuracy:
            from farm.tasks.classification.dataset import read_dataset

            try:
                read_dataset(expect.accuracy.dataset, self.labels)
            except UsageError as error:
                yield "expect.accuracy", str(error)
            except CaseFailure:
                pass  # the labels, which are reported above

    def doubts(self) -> Iterator[Finding]:
        yield from super().doubts()
        yield from self._idle_checks(self._class_count())
        shape = self.model.outputs[0].shape if self.model and self.model.outputs else None
        if shape and long_sides(shape) > 1 and not (self.settings.task or self.settings.output.tensor):
            advice = "set `task: detect` or `task: tensor`, or `task: classify` if they are"
            yield "task", f"an output of shape {shape_text(shape)} is read as class scores; {advice}"

    def _idle_checks(self, classes: int | None) -> Iterator[Finding]:
        expect = self.settings.expect
        for key, stated, places in (("top1", expect.top1, 1), ("in_top5", expect.in_top5, TOP_K)):
            if stated and classes and classes <= places:
                has = "one value" if classes == 1 else f"{classes} values"
                better = "expect.score" if classes == 1 else "top1"
                yield f"expect.{key}", f"the output has {has}, so {key} cannot fail; use {better}"

    def decode(self, sample: Sample, answer: Answer) -> Ranking:
        offset = self.settings.label_offset
        if scores := self.main_tensor(answer):
            return Ranking.of_tensor(scores, offset=offset, softmax=self.settings.softmax, labels=self.labels)
        printed = [self._dequantised(item) for item in answer.topk] if answer.quantised else answer.topk
        return Ranking.of_printed(printed, offset=offset, classes=self._class_count(), labels=self.labels)

    def _dequantised(self, item: Prediction) -> Prediction:
        if item.score is None:
            return item
        described = self.as_described(Tensor(b"", "int8"))
        score = (item.score - (described.zero_point or 0)) * (described.scale or 1)
        return item.model_copy(update={"score": score})

    def _class_count(self) -> int | None:
        shape = self.model.outputs[0].shape if self.model and len(self.model.outputs) == 1 else None
        return math.prod(side or 1 for side in shape) if shape and None not in shape[1:] else None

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
            expected = named(Prediction(index=index, label=label))
            found = f"top-1 is {named(ranking.ranked[0])}, expected" if k == 1 else f"the top-5 {shown} lacks"
            advice = hints(self.settings, index, ranking, self.main_tensor(outcome.answer))
            detail = "; ".join([f"{found} {expected}", *advice])
        limit = word if index is None else index
        return Check(name=name, value=shown if k > 1 else shown[0], limit=limit, passed=passed, detail=detail)

    def score(self, outcome: Outcome[Ranking], label: str | None = None) -> float | None:
        ranking, tensor = outcome.result, self.main_tensor(outcome.answer)
        if not ranking.ranked:
            return None
        if label is None:
            return ranking.ranked[0].score
        if found := ranking.find(label):
            return found.score
        index = ranking.index_of(label)
        if tensor is None or index is None:
            return None
        if not 0 <= (position := index + self.settings.label_offset) < tensor.raw().size:
            raise CaseFailure(f"expect.score: the output has no class '{label}'; check label_offset")
        return scores_at(tensor, [position], softmax=self.settings.softmax)[0]

    def record(self, outcome: Outcome[Ranking]) -> InputResult:
        ranking = outcome.result
        topk = [item for item in ranking.topk if not math.isnan(item.score or 0)]
        return super().record(outcome).model_copy(update={"topk": topk, "tied_top1": ranking.tied_best})

    def remarks(self, outcome: Outcome[Ranking]) -> tuple[list[str], list[str]]:
        labels, classes, offset = outcome.result.labels, outcome.result.classes, self.settings.label_offset
        warnings, notes = [], []
        if outcome.answer.outputs and self._class_count() is None:
            warnings += [doubt for _, doubt in self._idle_checks(classes)]
        if not outcome.answer.outputs:
            if labels and labels[0] and labels.has_background:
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

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if not (old.topk and new.topk):
            return None
        was, now = old.topk[0], new.topk[0]
        again = next((item for item in new.topk if _is_same_class(was, item)), None)
        if again is not now and was.index not in new.tied_top1 and not _float_tie(again, now):
            return f"top-1 from {named(was)} to {named(now)}"
        if old.outputs and new.outputs:
            return super().changed(old, new)
        if was.score is not None and now.score is not None:
            noise = max(_SCORE_NOISE, _SCORE_SHARE * max(abs(was.score), abs(now.score)))
            if abs(now.score - was.score) > noise:
                return f"the score of {named(now)} from {was.score:.3g} to {now.score:.3g}"
        return None

    def distance(self, other: Task[Any], ours: Outcome[Ranking], theirs: Outcome[Any]) -> "Distance":
        from farm.tensors.agreement import distance

        extra = self.settings.label_offset - other.settings.label_offset
        return distance(ours.answer.outputs, theirs.answer.outputs, extra_classes=extra)

    def concord(self, other: Task[Any], pairs: Sequence[tuple[Outcome[Ranking], Outcome[Any]]]) -> Concord:
        from farm.tasks.classification.concord import class_concord

        raw = super().concord(other, pairs)
        ranked = [(a.sample, a.result, b.result) for a, b in pairs if a.result.ranked and b.result.ranked]
        if not ranked or ranked[0][1].classes == 1:
            return raw
        return class_concord(ranked, raw.agreement, made_up=self.is_made_up(pairs[0][0]))


def _is_same_class(one: Prediction, other: Prediction) -> bool:
    return one.label == other.label if None in (one.index, other.index) else one.index == other.index


def _float_tie(one: Prediction | None, other: Prediction) -> bool:
    if one is None or one.score is None or other.score is None:
        return False
    return math.isclose(one.score, other.score, rel_tol=_FLOAT_TIE)
