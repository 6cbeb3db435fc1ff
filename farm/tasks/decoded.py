"""What the tasks that decode raw outputs into masks, points, text or a direction have in common."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from farm.config.answers import Reference
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.results.answers import Picture
from farm.tasks.base import Task
from farm.tasks.values import Answer, AnswerMatch, Keep, Outcome, Pairs, keep_nothing
from farm.tensors.raw import Tensor

Decoded = TypeVar("Decoded")


class DecodedTask(Task[Decoded | None]):
    """The result is None where there is nothing to decode: no input, no outputs, or NaN."""

    def decode(self, sample: Sample, answer: Answer) -> Decoded | None:
        if sample.files and answer.outputs and all(tensor.is_finite() for tensor in answer.outputs):
            return self.read(sample, answer)
        return None

    @abstractmethod
    def read(self, sample: Sample, answer: Answer) -> Decoded: ...

    @abstractmethod
    def match(self, pairs: Pairs, limits: Reference | None) -> AnswerMatch:
        """As `compare`, where both sides have a result for every input."""

    def raw_limits(self, result: Decoded) -> set[str]:
        """A reference's limits that `match` does not apply. If stated, they hold for the raw outputs."""
        return {"min_cosine", "max_error"}

    @abstractmethod
    def picture(self, sample: Sample, ours: Decoded, theirs: Decoded | None, keep: Keep) -> Picture:
        """The answer, and how it differs from the reference's."""

    def only_output(self, answer: Answer) -> Tensor:
        if len(answer.outputs) > 1 and not self.settings.output.tensor:
            names = ", ".join(tensor.name or str(at) for at, tensor in enumerate(answer.outputs[:12]))
            raise CaseFailure(
                f"the model has several outputs ({names})", advice="name the one to read with output.tensor"
            )
        if (tensor := self.main_tensor(answer)) is None:
            raise CaseFailure("the output is empty")
        return tensor

    def compare(self, other: Task[Any], pairs: Pairs, limits: Reference | None = None) -> AnswerMatch:
        if (limits and limits.exact) or any(side.result is None for pair in pairs for side in pair):
            return super().compare(other, pairs, limits)
        match = self.match(pairs, limits)
        stated = self.raw_limits(pairs[0][0].result) & limits.model_fields_set if limits else set()
        if not (match.agree and stated):
            return match
        raw = super().compare(other, pairs, limits)
        if not raw.checks:
            return raw
        checks = [check for check in raw.checks if check.name in stated]
        why = next((check.detail for check in checks if not check.passed), None)
        return replace(match, agree=not why, why=why, input=raw.input, checks=[*match.checks, *checks])

    def record(
        self,
        outcome: Outcome[Decoded | None],
        reference: Outcome[Decoded | None] | None = None,
        keep: Keep = keep_nothing,
    ) -> InputResult:
        plain, sample = super().record(outcome, reference, keep), outcome.sample
        if outcome.result is None:
            return plain
        from farm.tensors.photo import photo_size

        picture = self.picture(sample, outcome.result, reference.result if reference else None, keep)
        return plain.model_copy(
            update={"picture": picture, "size": sample.photo and photo_size(sample.photo)}
        )


def result_of(outcome: Outcome[Decoded | None]) -> Decoded:
    """For an input of a labelled set, which cannot be scored without one."""
    if outcome.result is None:
        raise CaseFailure(f"{outcome.sample.name}: the tool gave no finite outputs to decode")
    return outcome.result


def saved_as(form: type[Decoded], saved: InputResult, key: str) -> Decoded:
    """One of a stored answer's details."""
    try:
        return TypeAdapter(form).validate_python(saved.details.get(key))
    except ValidationError:
        raise CaseFailure(
            f"the saved answer for {saved.name} has no {key}", advice="save it from a run of the same task"
        ) from None
