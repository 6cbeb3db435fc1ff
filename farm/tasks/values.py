"""The values that pass between a runtime, a task and the runner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from farm.config.inputs import Sample
from farm.results import AccuracyResult, Agreement, Box, Check, DatasetResult, Metric, Prediction
from farm.tensors.raw import Tensor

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
