"""Classification: an output's classes in order, and whether the expected one leads."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

from farm.config.answers import Accuracy, ByInput, Reference
from farm.config.fields import Many, Section, Text
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import CaseResult, Check, InputResult, Prediction
from farm.results.answers import Picture
from farm.tasks.base import Task
from farm.tasks.classify.agreement import compare_classes, score_changed, top1_changed
from farm.tasks.classify.ranking import TOP_K, Ranking, hints, named, scores_at
from farm.tasks.values import (
    Answer,
    AnswerMatch,
    Finding,
    Keep,
    Outcome,
    Pairs,
    Quality,
    Scorer,
    keep_nothing,
)
from farm.tensors.raw import Tensor
from farm.tensors.shapes import long_sides, shape_text


class ExpectedClasses(Section):
    top1: ByInput[Text] | None = None
    in_top5: ByInput[Many[Text]] | None = None


class Classification(Task[Ranking]):
    Expect = ExpectedClasses
    metrics: ClassVar = {"top1": Quality("top-1 accuracy"), "top5": Quality("top-5 accuracy", tracked=False)}
    thumbnail_side = 320

    def named_classes(self) -> Iterator[tuple[str, str]]:
        yield from super().named_classes()
        yield from ((f"expect.top1.{name}", word) for name, word in (self.expected.top1 or {}).items())
        for name, words in (self.expected.in_top5 or {}).items():
            yield from ((f"expect.in_top5.{name}", word) for word in words)

    def doubts(self) -> Iterator[Finding]:
        yield from self._idle_checks(self._class_count())
        shape = self.model.outputs[0].shape if self.model and self.model.outputs else None
        if shape and long_sides(shape) > 1 and not (self.settings.task or self.settings.output.tensor):
            advice = "set `task: detect` or `task: tensor`, or `task: classify` if they are"
            yield "task", f"an output of shape {shape_text(shape)} is read as class scores; {advice}"

    def _idle_checks(self, classes: int | None) -> Iterator[Finding]:
        expect = self.expected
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
        described = self._as_described(Tensor(b"", "int8"))
        score = (item.score - (described.zero_point or 0)) * (described.scale or 1)
        return item.model_copy(update={"score": score})

    def _class_count(self) -> int | None:
        shape = self.model.outputs[0].shape if self.model and len(self.model.outputs) == 1 else None
        return math.prod(side or 1 for side in shape) if shape and None not in shape[1:] else None

    def flaw(self, outcome: Outcome[Ranking]) -> str | None:
        ranking, sample = outcome.result, outcome.sample
        must_vary = bool(
            sample.pick(self.expected.top1) or sample.pick(self.expected.in_top5) or sample.photo
        )
        if not all(math.isfinite(item.score or 0) for item in ranking.ranked):
            return "holds NaN or infinity"
        if outcome.answer.outputs:
            return self.output_flaw(outcome.answer, must_vary=must_vary) or (
                None if ranking.ranked else "is empty"
            )
        return "is constant" if ranking.is_flat and must_vary else None

    def checks(self, outcome: Outcome[Ranking]) -> Iterator[Check]:
        yield from super().checks(outcome)
        expect = self.expected
        if not outcome.result.ranked:
            return
        if word := outcome.sample.pick(expect.top1):
            yield self._class_check("top1", word, 1, outcome)
        for word in outcome.sample.pick(expect.in_top5) or ():
            yield self._class_check("in_top5", word, TOP_K, outcome)

    def _class_check(self, name: str, word: str, k: int, outcome: Outcome[Ranking]) -> Check:
        ranking, detail, advice = outcome.result, None, None
        index = ranking.index_of(word)
        shown = [
            item.label if index is None or item.index is None else item.index for item in ranking.topk[:k]
        ]
        if not (passed := ranking.within(word, k)):
            expected = named(ranking.prediction(word))
            found = f"top-1 is {named(ranking.ranked[0])}, expected" if k == 1 else f"the top-5 {shown} lacks"
            detail = f"{found} {expected}"
            advice = "; ".join(hints(self.settings, index, ranking, self.main_tensor(outcome.answer))) or None
            if not (advice or self.settings.expect.reference):
                advice = "check `preprocess` and `labels`, or add expect.reference to find the cause"
        limit = word if index is None else index
        return Check(
            name=name,
            value=shown if k > 1 else shown[0],
            limit=limit,
            passed=passed,
            detail=detail,
            advice=advice,
        )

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

    def record(
        self, outcome: Outcome[Ranking], reference: Outcome[Ranking] | None = None, keep: Keep = keep_nothing
    ) -> InputResult:
        ranking, word = outcome.result, outcome.sample.pick(self.expected.top1)
        facts = {"Expected": named(ranking.prediction(word))} if word and not ranking.within(word, 1) else {}
        rankings = {"The reference": reference.result.topk} if reference else {}
        own = {
            "topk": [item for item in ranking.topk if not math.isnan(item.score or 0)],
            "tied_top1": ranking.tied_best,
            "picture": Picture(facts=facts, rankings=rankings) if facts or rankings else None,
        }
        return super().record(outcome, reference, keep).model_copy(update=own)

    @classmethod
    def draw(cls, result: InputResult) -> Picture:
        stored = result.picture or Picture()
        if not result.topk:
            return stored if stored.facts else Picture(summary="no classes were reported")
        tied = len(result.tied_top1)
        return Picture(
            summary=_short(result.topk[0]),
            facts=stored.facts | ({"Tie": f"{tied} classes tie for first place"} if tied else {}),
            rankings={"Top-5": result.topk} | stored.rankings,
        )

    @classmethod
    def draw_set(cls, case: CaseResult) -> tuple[dict[str, tuple[str, str]], list[InputResult]]:
        if not (result := case.accuracy):
            return super().draw_set(case)
        facts, shown = {}, len(result.mistakes)
        if result.top5 is not None:
            ends = " to ".join(f"{end:.1%}" for end in result.top5_interval or ())
            facts["Top-5"] = f"{result.top5:.1%}", ends and f"95% interval {ends}"
        if result.reference_top1 is not None:
            facts["Reference top-1"] = f"{result.reference_top1:.1%}", ""
        if result.drop is not None:
            facts["Drop"] = f"{100 * result.drop:.3g} points", ""
        facts["Got wrong"] = str(result.wrong), f"{shown} shown" if 0 < shown < result.wrong else ""
        return facts, [
            InputResult(
                name=mistake.name,
                thumbnail=mistake.thumbnail,
                picture=Picture(facts={"is": _short(mistake.expected), "got": _short(mistake.got)}),
            )
            for mistake in result.mistakes
        ]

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

    def scorer(self, accuracy: Accuracy) -> Scorer[Ranking]:
        from farm.tasks.classify.dataset import TopKScorer

        return TopKScorer(accuracy, self.labels)

    def compare(self, other: Task[Any], pairs: Pairs, limits: Reference | None = None) -> AnswerMatch:
        raw = super().compare(other, pairs, limits)
        are_ranked = all(side.result.ranked and side.result.classes != 1 for pair in pairs for side in pair)
        return compare_classes(pairs, raw) if are_ranked and not limits else raw

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if not (old.topk and new.topk):
            return "its classes are gone" if old.topk else None
        if old.outputs and new.outputs:
            return top1_changed(old, new) or super().changed(old, new)
        return top1_changed(old, new) or score_changed(old.topk[0], new.topk[0])


def _short(item: Prediction | None) -> str:
    if item is None:
        return "no class"
    return (item.label or f"class {item.index}")[:48] + ("" if item.score is None else f" ({item.score:.3g})")
