"""A task turns files into feeds, outputs into a result, and results into checks and metrics."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from farm.config.answers import Accuracy, Reference
from farm.config.case import Case
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo
from farm.results import AccuracyResult, Agreement, Box, Check, DatasetResult, InputResult, Metric, Prediction
from farm.results.checks import limit_check
from farm.tasks.labels import Labels, read_labels
from farm.tensors.raw import Tensor
from farm.text import did_you_mean

if TYPE_CHECKING:
    from farm.tensors.agreement import Distance

Result = TypeVar("Result")
SaveThumbnail = Callable[[Path], str | None]
Finding = tuple[str, str]  # a dotted key of the suite, and what is wrong with it


@dataclass
class Answer:
    """What a tool gave for one input: raw outputs where it has them, else what it printed.

    Indices are as the tool printed them; the task applies `label_offset` and the labels.
    """

    outputs: list[Tensor] = field(default_factory=list)
    topk: list[Prediction] = field(default_factory=list)
    boxes: list[Box] | None = None  # empty when the tool looked, and found nothing
    text: str | None = None
    quantised: bool = False  # the printed scores are the output's raw integers
    repeats: list["Answer"] = field(default_factory=list)  # what its other iterations gave

    @property
    def is_empty(self) -> bool:
        return not (self.outputs or self.topk) and self.boxes is None and self.text is None


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """One input, the tool's answer, and what the task made of it."""

    sample: Sample
    answer: Answer
    result: Result


@dataclass(frozen=True)
class Scores:
    """What a labelled set gave. Each check is named by its key under `expect.accuracy`."""

    metrics: list[Metric]
    checks: list[Check]
    accuracy: AccuracyResult | None = None
    dataset: DatasetResult | None = None


class Scorer(ABC, Generic[Result]):
    """Tallies a labelled set as its answers come."""

    samples: Sequence[Sample]

    @abstractmethod
    def add(self, outcome: Outcome[Result], reference: Outcome[Result] | None) -> None: ...

    @abstractmethod
    def scores(self) -> Scores: ...


@dataclass(frozen=True)
class Concord:
    """How two models' answers to the same inputs stand to each other."""

    agreement: Agreement
    differs: str | None = None  # they plainly disagree
    doubt: str | None = None  # they may


class Task(ABC, Generic[Result]):
    """Serves one case. Keep heavy imports out of the module's top level: `farm check` loads it."""

    metrics: ClassVar[tuple[str, ...]] = ()  # the names of its own that `expect.metrics` may use
    thumbnail_side: ClassVar[int] = 192

    def __init__(self, case: Case, model: ModelInfo | None = None, output_scale: float | None = None) -> None:
        self.case = case
        self.settings = case.settings
        self.model = model
        self._output_scale = output_scale  # known only to the compiler's log

    def check(self) -> Iterator[Finding]:
        """The suite's mistakes, for `farm check`. Touches no board."""
        return iter(())

    def check_feeds(self) -> Iterator[Finding]:
        """Tries each input but the plain photos, where the runtime would feed it and the model is known."""
        tried = [one for one in self.case.samples if self.settings.preprocess.function or not _is_photo(one)]
        for sample in tried if self.model and self.model.inputs else ():
            try:
                self.feed(sample)
            except CaseFailure as failure:
                yield "inputs", str(failure)

    def doubts(self) -> Iterator[Finding]:
        """What is allowed but probably not meant. Each is a warning, at `farm check` and on the case."""
        return iter(())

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

    @abstractmethod
    def record(self, outcome: Outcome[Result]) -> InputResult: ...

    def remarks(self, outcome: Outcome[Result]) -> tuple[list[str], list[str]]:
        """The warnings and the notes that the first answer calls for."""
        return [], []

    def scorer(self, accuracy: Accuracy, save_thumbnail: SaveThumbnail) -> Scorer[Result]:
        raise CaseFailure("expect.accuracy needs a task with a labelled set; set task: classify or detect")

    def changed(self, old: InputResult, new: InputResult) -> str | None:
        """How an answer differs materially from an earlier run's to the same input, if it does."""
        return None

    def concord(self, other: "Task[Any]", pairs: Sequence[tuple[Outcome[Result], Outcome[Any]]]) -> Concord:
        """These answers against those of another case of the same task."""
        if not pairs or not all(ours.answer.outputs and theirs.answer.outputs for ours, theirs in pairs):
            return Concord(Agreement())
        from farm.tensors.agreement import Distance

        try:
            worst = Distance.worst([self.distance(other, *pair) for pair in pairs])
        except CaseFailure:  # two different models need not have outputs of one size
            return Concord(Agreement())
        return Concord(Agreement(cosine=worst.cosine, max_abs_error=worst.max_abs_error))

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
        return [
            limit_check("max_error", worst.relative_error, "max", reference.max_error, "the relative error"),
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
        if not outcome.answer.outputs:
            return None
        import numpy as np

        arrays = [tensor.raw() for tensor in outcome.answer.outputs if tensor.data]
        if not all(np.isfinite(array).all() for array in arrays):
            return "holds NaN or infinity"
        constant = all(array.min() == array.max() for array in arrays) and any(a.size > 1 for a in arrays)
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
        names = [tensor.name for tensor in outputs]
        if wanted is None or wanted in names:
            return names.index(wanted) if wanted else 0
        if wanted.isdecimal() and int(wanted) < len(outputs):
            return int(wanted)
        raise CaseFailure(f"output.tensor: the model has no output '{wanted}'; {did_you_mean(wanted, names)}")

    def as_described(self, tensor: Tensor) -> Tensor:
        output = self.settings.output
        if output.dtype and output.dtype != tensor.dtype:
            tensor = replace(tensor, dtype=output.dtype, shape=None)
        from_build = self._output_scale if "int" in tensor.dtype else None
        return replace(
            tensor,
            scale=output.scale or tensor.scale or from_build,
            zero_point=tensor.zero_point if output.zero_point is None else output.zero_point,
        )


def _is_photo(sample: Sample) -> bool:
    return sample.photo is not None and list(sample.files) == [""]
