"""A task decodes a model's outputs, checks and compares the results, scores a labelled set, and draws."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic

from farm.config.answers import Accuracy, Reference
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import CaseResult, Check, InputResult
from farm.results.answers import Picture
from farm.tasks.case_model import CaseModel
from farm.tasks.labels import class_of, index_in
from farm.tasks.values import (
    Answer,
    AnswerMatch,
    Finding,
    Keep,
    Outcome,
    Pairs,
    Quality,
    Result,
    Scorer,
    Scores,
    keep_nothing,
)

__all__ = ["Answer", "Outcome", "Scores", "Task", "TensorTask"]


class Task(CaseModel, ABC, Generic[Result]):
    """Serves one case. Only `decode` is required; the rest treat the outputs as plain tensors.

    Its settings, labels and feeds come from `CaseModel`. Keep heavy imports out of a task's
    top level, since `farm check` loads it.
    """

    metrics: ClassVar[Mapping[str, Quality]] = {}  # what its scorer measures
    thumbnail_side: ClassVar[int] = 640

    # Vet the suite

    def mistakes(self, *, fed: bool = False) -> Iterator[Finding]:
        """This task's own mistakes in the suite. `fed` says that the runtime feeds tensors to the model."""
        yield from ()

    def named_classes(self) -> Iterator[tuple[str, str]]:
        """Each key of the suite that names a class, with that class, which the labels must have."""
        scored = (self.settings.expect.score or {}).items()
        return ((f"expect.score.{name}", limits.label) for name, limits in scored if limits.label)

    def doubts(self) -> Iterator[Finding]:
        """What is allowed but probably not meant. Each is a warning, at `farm check` and on the case."""
        yield from ()

    # Decode

    @abstractmethod
    def decode(self, sample: Sample, answer: Answer) -> Result: ...

    def outcome(self, sample: Sample, answer: Answer) -> Outcome[Result]:
        answer = self.completed(answer)
        return Outcome(sample, answer, self.decode(sample, answer))

    # Check one answer

    def checks(self, outcome: Outcome[Result]) -> Iterator[Check]:
        """Each is named by its key under `expect`. A key that gets none was not measured, and fails."""
        if flaw := self.flaw(outcome):
            yield Check(name="output", value=flaw, passed=False, detail=f"the output {flaw}")
        limits = outcome.sample.pick(self.settings.expect.score)
        if limits and not flaw and (score := self.score(outcome, limits.label)) is not None:
            what = f"the score of '{limits.label}'" if limits.label else "the score"
            for bound, limit in limits.each:
                passed, side = (score >= limit, "under") if bound == "min" else (score <= limit, "over")
                detail = None if passed else f"{what} is {score:.4g}, {side} its {bound} of {limit:.4g}"
                yield Check(name="score", value=score, limit=limit, bound=bound, passed=passed, detail=detail)

    def flaw(self, outcome: Outcome[Result]) -> str | None:
        """What is wrong with the outputs whatever was expected, in words that follow "the output"."""
        return self.output_flaw(outcome.answer, must_vary=outcome.sample.photo is not None)

    def score(self, outcome: Outcome[Result], label: str | None = None) -> float | None:
        """What `expect.score` limits: the highest score, or that of one class."""
        tensor = self.main_tensor(outcome.answer)
        if tensor is None or not tensor.is_finite():
            return None
        if label is None:
            return tensor.extremes()[1]
        index = class_of(label, self.labels) if self.labels else index_in(label)
        flat = tensor.raw().ravel()
        if index is None or not 0 <= index < flat.size:
            raise CaseFailure(f"expect.score: the output has {flat.size} values, and none is '{label}'")
        return float(tensor.dequantised(flat[index : index + 1])[0])

    def remarks(self, outcome: Outcome[Result]) -> tuple[list[str], list[str]]:
        """The warnings and the notes that the first answer calls for."""
        return [], []

    # Compare two sides' answers

    def compare(self, other: "Task[Any]", pairs: Pairs, limits: Reference | None = None) -> AnswerMatch:
        """Our answers against those of another case of this task, or of the reference that has `limits`.

        Where no limit is stated, allow only what rounding and quantising explain.
        """
        if not all(side.answer.outputs for pair in pairs for side in pair):
            return AnswerMatch(None, "the tool gave no raw outputs to compare")
        from farm.tasks.outputs import compare_outputs

        extra = self.settings.label_offset - other.settings.label_offset
        return compare_outputs(pairs, limits, (self.model, other.model), extra)

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        """The same for two stored answers: how the new one differs, if it does."""
        if not (old.outputs and new.outputs):
            return "its outputs are gone" if old.outputs else None
        from farm.tensors.summary import outputs_changed

        return outputs_changed(old.outputs, new.outputs)

    def dead(self, outcome: Outcome[Result]) -> Outcome[Result]:
        """What a dead model would give in place of this. A check that it would pass proves nothing."""
        answer = Answer(outputs=[tensor.zeroed() for tensor in outcome.answer.outputs])
        return Outcome(outcome.sample, answer, self.decode(outcome.sample, answer))

    def restored(self, sample: Sample, saved: InputResult) -> Outcome[Result]:
        """An answer from an earlier run's JSON, to serve as a golden reference."""
        raise CaseFailure("this task cannot take a .json file as reference.golden; save the outputs as .npz")

    # Score a labelled set

    def scorer(self, accuracy: Accuracy) -> Scorer[Result]:
        raise CaseFailure("this task has no score of its own; set `task`, or give accuracy.function")

    # Record and draw

    def details(self, outcome: Outcome[Result]) -> dict[str, Any]:
        """What to store of the result, such as what `changed` needs. The values must suit JSON."""
        return {}

    def record(
        self, outcome: Outcome[Result], reference: Outcome[Result] | None = None, keep: Keep = keep_nothing
    ) -> InputResult:
        """What is stored of one input. A `picture` draws the answer, and how the reference's differs."""
        summaries = []
        if outcome.answer.outputs:
            from farm.tensors.summary import summarise

            summaries = list(map(summarise, outcome.answer.outputs))
        limits = outcome.sample.pick(self.settings.expect.score)
        return InputResult(
            name=outcome.sample.name,
            thumbnail=keep(outcome.sample.photo) if outcome.sample.photo else None,
            output_hash=outcome.answer.digest,
            outputs=summaries,
            score=self.score(outcome, limits.label if limits else None),
            details=self.details(outcome),
        )

    @classmethod
    def draw(cls, result: InputResult) -> Picture | None:
        """A stored input's part of the page. With none, the page lists its details and outputs."""
        return result.picture

    @classmethod
    def draw_set(cls, case: CaseResult) -> tuple[dict[str, tuple[str, str]], list[InputResult]]:
        """A stored set's figures beyond the case's metrics, each with a remark, and its worst inputs."""
        if not case.dataset:
            return {}, []
        facts = {
            f"Reference {quality.title if quality else name}": (
                f"{value:.1%}" if quality else f"{value:.4g}",
                "",
            )
            for name, value in case.dataset.reference.items()
            for quality in [cls.metrics.get(name)]
        }
        return facts, case.dataset.worst


class TensorTask(Task[None]):
    """For outputs with no known meaning: their statistics, a score, and agreement with a reference."""

    def decode(self, sample: Sample, answer: Answer) -> None:
        return None

    def record(
        self, outcome: Outcome[None], reference: Outcome[None] | None = None, keep: Keep = keep_nothing
    ) -> InputResult:
        record = super().record(outcome, reference, keep)
        if not reference:
            return record
        from farm.tensors.agreement import largest_difference

        theirs = [summary.model_copy(update={"sketch": []}) for summary in super().record(reference).outputs]
        apart = largest_difference(outcome.answer.outputs, reference.answer.outputs)
        picture = Picture(facts={"Furthest apart": apart}) if apart else None
        return record.model_copy(update={"reference_outputs": theirs, "picture": picture})
