"""A task decodes a model's outputs, checks and compares the results, scores a labelled set, and draws."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Generic

from pydantic import BaseModel

from farm.config.answers import Accuracy, Reference
from farm.config.case import Case
from farm.config.fields import Section
from farm.config.inputs import Sample
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Check, InputResult
from farm.results.answers import Picture
from farm.tasks.labels import Labels, class_of, index_in, read_labels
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
from farm.tensors.fit import Fit, fit_of
from farm.tensors.raw import Tensor, output_position
from farm.tensors.shapes import as_declared, declarations

__all__ = ["Answer", "Outcome", "Scores", "Task", "TensorTask"]


class Task(ABC, Generic[Result]):
    """Serves one case. Only `decode` is required; the rest treat the outputs as plain tensors.

    Keep heavy imports out of a task's top level, since `farm check` loads it.
    """

    Options: ClassVar[type[BaseModel]] = Section  # the keys under `task_options`
    Expect: ClassVar[type[BaseModel]] = Section  # its own keys under `expect`, each a `ByInput` map
    metrics: ClassVar[Mapping[str, Quality]] = {}  # what its scorer measures
    preprocess_defaults: ClassVar[Mapping[str, Any]] = {}
    thumbnail_side: ClassVar[int] = 640

    def __init__(self, case: Case, model: ModelInfo | None = None, output_scale: float | None = None) -> None:
        if self.preprocess_defaults:
            preprocess = case.settings.preprocess.over(self.preprocess_defaults)
            case = replace(case, settings=case.settings.model_copy(update={"preprocess": preprocess}))
        self.case = case
        self.settings = case.settings
        self.model = model
        self._output_scale = output_scale  # known only to the compiler's log

    @cached_property
    def options(self) -> Any:
        context = {"folder": self.case.suite.parent}
        return self.Options.model_validate(self.settings.task_options, context=context)

    @cached_property
    def expected(self) -> Any:
        written = self.settings.expect.of_tasks
        own = {key: written[key] for key in written.keys() & self.Expect.model_fields.keys()}
        return self.Expect.model_validate(own, context={"folder": self.case.suite.parent})

    @property
    def labels(self) -> Labels | None:
        try:
            return read_labels(self.settings.labels) if self.settings.labels else None
        except UsageError as error:
            raise CaseFailure(str(error)) from None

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

    # Feed and decode

    @cached_property
    def recipe(self) -> Preprocess:
        """The suite's `preprocess`, completed from the model file."""
        from farm.tensors.feeds import recipe

        return recipe(self.settings, self.model.inputs if self.model else (), {})

    def fit(self, sample: Sample) -> Fit:
        """Where a sample's photo lies in the model's input. With no photo, it is the whole input."""
        from farm.tensors.photo import photo_size

        if (size := self.recipe.size) is None:
            raise CaseFailure("the model file does not give its input's size; set preprocess.size")
        return fit_of(photo_size(sample.photo), self.recipe) if sample.photo else Fit(size[::-1], size[::-1])

    def feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        """A tensor for each of the model's inputs. `defaults` are a runtime's own `preprocess` values."""
        from farm.tensors.feeds import feeds

        return feeds(sample, self.settings, self.model.inputs if self.model else (), defaults)

    def outcome(self, sample: Sample, answer: Answer) -> Outcome[Result]:
        """Decode an answer, with what the suite and the model file say of its outputs filled in."""
        if outputs := list(answer.outputs):
            position = self._main_position(outputs)
            outputs[position] = self._as_described(outputs[position])
            answer = replace(answer, outputs=as_declared(outputs, self._declared))
        return Outcome(sample, answer, self.decode(sample, answer))

    @abstractmethod
    def decode(self, sample: Sample, answer: Answer) -> Result: ...

    def main_tensor(self, answer: Answer) -> Tensor | None:
        """The output that the suite's `output` describes, by default the first."""
        tensor = answer.outputs[self._main_position(answer.outputs)] if answer.outputs else None
        return tensor if tensor and tensor.data else None

    @property
    def _declared(self) -> Sequence[TensorInfo]:
        return self.model.outputs if self.model else ()

    def _main_position(self, outputs: Sequence[Tensor]) -> int:
        wanted = self.settings.output.tensor
        return output_position(wanted, outputs, "output.tensor") if wanted else 0

    def _as_described(self, tensor: Tensor) -> Tensor:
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
        outputs = outcome.answer.outputs
        for tensor, declared in zip(outputs, declarations(outputs, self._declared), strict=True):
            if not (tensor.data or self.may_be_empty(declared)):
                return f"'{tensor.name}' is empty" if tensor.name and len(outputs) > 1 else "is empty"
        tensors = [tensor for tensor in outputs if tensor.data]
        if not all(tensor.is_finite() for tensor in tensors):
            return "holds NaN or infinity"
        several = any(tensor.raw().size > 1 for tensor in tensors)
        constant = several and all(len(set(tensor.extremes())) == 1 for tensor in tensors)
        return "is constant" if constant and self.must_vary(outcome.sample) else None

    def is_synthetic(self, outcome: Outcome[Result]) -> bool:
        """Whether the model ran on zeros or noise, and not on a file or on a tool's own input."""
        return bool(self.model and self.model.inputs and outcome.answer.outputs and not outcome.sample.files)

    def may_be_empty(self, output: TensorInfo) -> bool:
        """Whether an output can have no values, as a list of what was found can."""
        return None in (output.shape or ())

    def must_vary(self, sample: Sample) -> bool:
        """Whether one value throughout the outputs is a fault."""
        return sample.photo is not None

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


class TensorTask(Task[None]):
    """For outputs with no known meaning: their statistics, a score, and agreement with a reference."""

    def decode(self, sample: Sample, answer: Answer) -> None:
        return None
