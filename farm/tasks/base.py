"""A task turns files into feeds, outputs into a result, and results into checks and metrics."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic

from pydantic import BaseModel

from farm.config.answers import Accuracy, Reference
from farm.config.case import Case
from farm.config.fields import Section
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo
from farm.results import Agreement, Check, InputResult
from farm.results.checks import limit_check
from farm.tasks.labels import Labels, class_of, index_in, read_labels
from farm.tasks.score import score_checks
from farm.tasks.values import Answer, Concord, Finding, Outcome, Result, SaveThumbnail, Scorer, Scores
from farm.tasks.vetting import feed_mistakes, key_mistakes, rate_doubts
from farm.tensors.raw import Tensor, output_position

if TYPE_CHECKING:
    from farm.tensors.agreement import Distance

__all__ = ["Answer", "Concord", "Finding", "Outcome", "SaveThumbnail", "Scorer", "Scores", "Task"]


class Task(ABC, Generic[Result]):
    """Serves one case. Keep heavy imports out of the module's top level: `farm check` loads it."""

    metrics: ClassVar[tuple[str, ...]] = ()  # the names of its own that `expect.metrics` may use
    expects: ClassVar[tuple[str, ...]] = ()  # its keys of `expect`, beside `score` and `reference`
    Options: ClassVar[type[BaseModel]] = Section  # the keys allowed under `task_options`
    compares_tensors: ClassVar[bool] = True  # so a reference must have the same outputs
    thumbnail_side: ClassVar[int] = 192

    def __init__(self, case: Case, model: ModelInfo | None = None, output_scale: float | None = None) -> None:
        self.case = case
        self.settings = case.settings
        self.model = model
        self._output_scale = output_scale  # known only to the compiler's log

    @cached_property
    def options(self) -> Any:
        return self.Options.model_validate(
            self.settings.task_options, context={"folder": self.case.suite.parent}
        )

    def check(self) -> Iterator[Finding]:
        """The suite's mistakes, for `farm check`. Touches no board."""
        return key_mistakes(self.case, self.model, self.Options, self.expects)

    def check_feeds(self) -> Iterator[Finding]:
        """The mistakes in the inputs, where the runtime would feed them to the model."""
        return feed_mistakes(self.case, self.model, self.feed)

    def doubts(self) -> Iterator[Finding]:
        """What is allowed but probably not meant. Each is a warning, at `farm check` and on the case."""
        return rate_doubts(self.case)

    def feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        """A tensor for each of the model's inputs. `defaults` are a runtime's own `preprocess` values."""
        from farm.tensors.feeds import feeds

        return feeds(sample, self.settings, self.model.inputs if self.model else (), defaults)

    @abstractmethod
    def decode(self, sample: Sample, answer: Answer) -> Result: ...

    def checks(self, outcome: Outcome[Result]) -> Iterator[Check]:
        """Each is named by its key under `expect`. A key that gets none was not measured, and fails."""
        if flaw := self.flaw(outcome):
            yield Check(name="output", value=flaw, passed=False, detail=f"the output {flaw}")
        limits = outcome.sample.pick(self.settings.expect.score)
        if limits and not flaw and (score := self.score(outcome, limits.label)) is not None:
            yield from score_checks(limits, score)

    @property
    def has_own_checks(self) -> bool:
        """Those of a task from another package are no keys of `expect`, so every input needs an answer."""
        return not self.checks.__module__.startswith("farm.tasks.")

    def score(self, outcome: Outcome[Result], label: str | None = None) -> float | None:
        """What `expect.score` is held against: the highest score, or that of one class."""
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

    def details(self, outcome: Outcome[Result]) -> dict[str, Any]:
        """What a task from another package keeps of its result. The values must suit JSON."""
        return {}

    def record(self, outcome: Outcome[Result]) -> InputResult:
        summaries = []
        if outcome.answer.outputs:
            from farm.tensors.summary import summarise

            summaries = list(map(summarise, outcome.answer.outputs))
        limits = outcome.sample.pick(self.settings.expect.score)
        score = self.score(outcome, limits.label if limits else None)
        return InputResult(
            name=outcome.sample.name, outputs=summaries, score=score, details=self.details(outcome)
        )

    def remarks(self, outcome: Outcome[Result]) -> tuple[list[str], list[str]]:
        """The warnings and the notes that the first answer calls for."""
        return [], []

    def scorer(self, accuracy: Accuracy, save_thumbnail: SaveThumbnail) -> Scorer[Result]:
        raise CaseFailure("expect.accuracy needs a task with a labelled set; set task: classify or detect")

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        """How an answer differs materially from an earlier run's to the same input, if it does."""
        if not (old.outputs and new.outputs):
            return None
        from farm.tensors.summary import outputs_changed

        return outputs_changed(old.outputs, new.outputs)

    def concord(self, other: "Task[Any]", pairs: Sequence[tuple[Outcome[Result], Outcome[Any]]]) -> Concord:
        """These answers against those of another case of the same task."""
        if not pairs or not all(ours.answer.outputs and theirs.answer.outputs for ours, theirs in pairs):
            return Concord(Agreement())
        from farm.tasks.concord import tensor_concord

        try:
            distances = [self.distance(other, *pair) for pair in pairs]
        except CaseFailure as failure:  # two different models need not have outputs of one size
            return Concord(Agreement(), doubt=f"the two outputs cannot be compared: {failure}")
        return tensor_concord(pairs, distances, made_up=self.is_made_up(pairs[0][0]))

    def is_made_up(self, outcome: Outcome[Result]) -> bool:
        """Whether the model ran on zeros or noise, to which two sound models may answer differently."""
        return bool(self.model and self.model.inputs and outcome.answer.outputs and not outcome.sample.files)

    def reference_checks(
        self, reference: Reference, other: "Task[Any]", pairs: Sequence[tuple[Outcome[Result], Outcome[Any]]]
    ) -> list[Check]:
        from farm.tensors.agreement import Distance

        if not all(ours.answer.outputs for ours, _ in pairs):
            detail = f"{self.case.runtime} gave no raw outputs to hold against the reference"
            return [Check(name="reference", passed=False, detail=detail)]
        worst = Distance.worst([self.distance(other, *pair) for pair in pairs])
        if reference.exact:
            what = "the largest difference from the reference"
            return [limit_check("exact", worst.max_abs_error, "max", 0, what)]
        what = f"the relative error of {worst.where}" if worst.where else "the relative error"
        return [
            limit_check("max_error", worst.relative_error, "max", reference.max_error, what),
            limit_check("min_cosine", worst.cosine, "min", reference.min_cosine, "the cosine"),
        ]

    def distance(self, other: "Task[Any]", ours: Outcome[Result], theirs: Outcome[Any]) -> "Distance":
        from farm.tensors.agreement import distance

        return distance(ours.answer.outputs, theirs.answer.outputs)

    def outcome(self, sample: Sample, answer: Answer) -> Outcome[Result]:
        if answer.outputs:
            outputs, position = list(answer.outputs), self.main_output(answer.outputs)
            outputs[position] = self.as_described(outputs[position])
            answer = replace(answer, outputs=outputs)
        return Outcome(sample, answer, self.decode(sample, answer))

    def digest(self, outcome: Outcome[Result]) -> str:
        """The same only for identical answers."""
        answer, whole = outcome.answer, hashlib.sha256()
        for tensor in answer.outputs:
            whole.update(tensor.data)
        if not any(tensor.data for tensor in answer.outputs):
            whole.update(repr((answer.topk, answer.boxes, answer.text)).encode())
        return whole.hexdigest()[:16]

    def flaw(self, outcome: Outcome[Result]) -> str | None:
        """What is wrong with an output whatever was expected of it."""
        tensors = [tensor for tensor in outcome.answer.outputs if tensor.data]
        if not all(tensor.is_finite() for tensor in tensors):
            return "holds NaN or infinity"
        several = any(tensor.raw().size > 1 for tensor in tensors)
        constant = several and all(len(set(tensor.extremes())) == 1 for tensor in tensors)
        return "is constant" if constant and self.must_vary(outcome.sample) else None

    def must_vary(self, sample: Sample) -> bool:
        return sample.photo is not None

    @property
    def labels(self) -> Labels | None:
        try:
            return read_labels(self.settings.labels) if self.settings.labels else None
        except UsageError as error:
            raise CaseFailure(str(error)) from None

    def main_output(self, outputs: Sequence[Tensor]) -> int:
        """The position of the output that the suite's `output` describes."""
        wanted = self.settings.output.tensor
        return output_position(wanted, outputs, "output.tensor") if wanted else 0

    def main_tensor(self, answer: Answer) -> Tensor | None:
        tensor = answer.outputs[self.main_output(answer.outputs)] if answer.outputs else None
        return tensor if tensor and tensor.data else None

    def as_described(self, tensor: Tensor) -> Tensor:
        output = self.settings.output
        if output.dtype and output.dtype != tensor.dtype:
            tensor = replace(tensor, dtype=output.dtype, shape=None)
        from_build = self._output_scale if "int" in tensor.dtype else None
        return replace(
            tensor,
            shape=output.shape or tensor.shape,
            scale=output.scale or tensor.scale or from_build,
            zero_point=tensor.zero_point if output.zero_point is None else output.zero_point,
        )
