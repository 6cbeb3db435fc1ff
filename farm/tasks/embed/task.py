"""Embeddings: an input's vector, its cosine to a reference's, and recall or pair accuracy on a set."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from farm.config.answers import Accuracy, Reference
from farm.config.fields import AnyCase, Section
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import Agreement, InputResult
from farm.results.answers import Picture
from farm.results.checks import limit_check
from farm.tasks.decoded import DecodedTask, saved_as
from farm.tasks.values import Answer, AnswerMatch, Keep, Outcome, Pairs, Quality, Scorer
from farm.tensors.raw import Tensor

if TYPE_CHECKING:
    from farm.tasks.detect.decoding import Array

Vector = Sequence[float]

MAX_VALUES = 65_536
_QUANTISING = 0.97  # the cosine that it can explain


class EmbedOptions(Section):
    pooling: Annotated[Literal["mean", "first", "last"], AnyCase] | None = None


class Embedding(DecodedTask[Vector]):
    Options = EmbedOptions
    metrics: ClassVar = {
        "recall_at_1": Quality("Recall@1"),
        "recall_at_5": Quality("Recall@5"),
        "pair_accuracy": Quality("Pair accuracy"),
    }
    thumbnail_side = 192

    def feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        """A text model's length is dynamic. With no `inputs` to give it, the set's first input is timed."""
        try:
            return super().feed(sample, **defaults)
        except CaseFailure:
            accuracy = self.settings.expect.accuracy
            if sample.files or not accuracy or accuracy.function:
                raise
        scorer = self.scorer(accuracy)
        return super().feed(scorer.samples[0], **defaults)

    def read(self, sample: Sample, answer: Answer) -> Vector:
        from farm.tasks.detect.reader import require_scales

        tensor = self._output(answer)
        require_scales([tensor] if "int8" in tensor.dtype and tensor.zero_point is None else [])
        values = tensor.real().squeeze()
        if values.ndim == 2:
            values = self._pooled(values, self._kept_tokens(sample))
        if values.ndim != 1 or not 1 < values.size <= MAX_VALUES:
            raise CaseFailure(
                f"embed takes a vector of 2 to {MAX_VALUES:,} values, or one for each token",
                evidence=[f"the output is {list(tensor.raw().shape)}"],
                advice="check output.tensor and output.shape",
            )
        return list(map(float, values))

    def _output(self, answer: Answer) -> Tensor:
        """An export that pools has a `sentence_embedding` or `image_embeds` beside the tokens."""
        named = [
            one for one in answer.outputs if "embed" in one.name.lower() and one.raw().squeeze().ndim == 1
        ]
        told = self.settings.output.tensor or self.options.pooling
        return named[0] if len(named) == 1 and not told else self.only_output(answer)

    def _kept_tokens(self, sample: Sample) -> "Array | None":
        masks = [] if sample.photo else [one for one in self.feed(sample) if "mask" in one.name.lower()]
        return masks[0].real().ravel() != 0 if len(masks) == 1 else None

    def _pooled(self, tokens: "Array", kept: "Array | None") -> "Array":
        pooling = self.options.pooling
        if kept is None and pooling is None:
            raise CaseFailure(
                f"the output has {len(tokens)} vectors, and the model has no attention mask",
                advice="set task_options.pooling to mean, first or last",
            )
        if kept is not None:
            tokens = tokens.T if len(tokens) != len(kept) else tokens
            if len(tokens) != len(kept) or not kept.any():
                raise CaseFailure(
                    f"the attention mask keeps {kept.sum()} of {len(kept)} tokens, "
                    f"and the output is {list(tokens.shape)}",
                    advice="check the input's mask, and output.tensor",
                )
            tokens = tokens[kept]
        pooled: Array = (
            tokens[0] if pooling == "first" else tokens[-1] if pooling == "last" else tokens.mean(0)
        )
        return pooled

    def flaw(self, outcome: Outcome[Vector | None]) -> str | None:
        return self.output_flaw(outcome.answer, must_vary=bool(outcome.sample.files))

    def raw_limits(self, result: Vector) -> set[str]:
        return {"max_error"}

    def match(self, pairs: Pairs, limits: Reference | None) -> AnswerMatch:
        for ours, theirs in pairs:
            if len(ours.result) != len(theirs.result):
                why = f"the embedding has {len(ours.result)} values, and the other {len(theirs.result)}"
                return AnswerMatch(False, why, ours.sample.name)
        least, name = min((cosine(ours.result, theirs.result), ours.sample.name) for ours, theirs in pairs)
        limit = limits.min_cosine if limits else _QUANTISING
        check = limit_check("min_cosine", least, "min", limit, f"the cosine for {name}")
        return AnswerMatch(bool(check.passed), check.detail, name, Agreement(cosine=least), [check])

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        was, now = old.details.get("embedding"), new.details.get("embedding")
        if was is None or now is None:
            return super().changed(old, new)
        if len(was) != len(now):
            return f"from {len(was)} values to {len(now)}"
        turned = cosine(was, now)
        return f"to a cosine of {turned:.3f} with the old" if was != now and turned < _QUANTISING else None

    def dead(self, outcome: Outcome[Vector | None]) -> Outcome[Vector | None]:
        zeros = Answer([tensor.zeroed() for tensor in outcome.answer.outputs])
        return replace(outcome, answer=zeros, result=[0.0] * len(outcome.result or ()))

    def restored(self, sample: Sample, saved: InputResult) -> Outcome[Vector | None]:
        return Outcome(sample, Answer(), saved_as(list[float], saved, "embedding"))

    def scorer(self, accuracy: Accuracy) -> Scorer[Vector | None]:
        from farm.tasks.embed.scoring import GroupScorer, PairScorer
        from farm.tasks.embed.sets import Groups, read_set

        labelled = read_set(accuracy)
        return GroupScorer(labelled) if isinstance(labelled, Groups) else PairScorer(labelled)

    def details(self, outcome: Outcome[Vector | None]) -> dict[str, Any]:
        return {"embedding": [float(f"{value:.4g}") for value in outcome.result]} if outcome.result else {}

    def picture(self, sample: Sample, ours: Vector, theirs: Vector | None, keep: Keep) -> Picture:
        facts = {"Length": f"{math.hypot(*ours):.3g}"}
        if theirs and len(theirs) == len(ours):
            facts["Cosine to the reference"] = f"{cosine(ours, theirs):.4f}"
        return Picture(summary=f"a vector of {len(ours)} values", facts=facts)


def cosine(one: Vector, other: Vector) -> float:
    """0 where either has no direction."""
    lengths = math.hypot(*one) * math.hypot(*other)
    return min(sum(a * b for a, b in zip(one, other, strict=True)) / lengths, 1.0) if lengths else 0.0
