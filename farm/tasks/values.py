"""The values that pass between a runtime, a task and the runner."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from farm.config.inputs import Sample
from farm.results import AccuracyResult, Agreement, Box, Check, DatasetResult, InputResult, Metric, Prediction
from farm.results.metrics import Better
from farm.tensors.raw import Tensor

Result = TypeVar("Result")
Item = TypeVar("Item")
Finding = tuple[str, str]  # a dotted key of the suite, and what is wrong with it
# Stores a photo's thumbnail, or a PNG's bytes, in the run's folder, and returns its path there.
Keep = Callable[[Path | bytes], str | None]


def keep_nothing(_: Path | bytes) -> None:
    return None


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

    @property
    def is_whole(self) -> bool:
        """Whether it can be held against a reference. A printed top five cannot."""
        return bool(self.outputs) or self.boxes is not None

    @property
    def digest(self) -> str:
        """A hash that is the same only for identical answers."""
        whole = hashlib.sha256()
        for tensor in self.outputs:
            whole.update(tensor.data)
        if not any(tensor.data for tensor in self.outputs):
            whole.update(repr((self.topk, self.boxes, self.text)).encode())
        return whole.hexdigest()[:16]


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """One input, the tool's answer, and what the task decoded from it."""

    sample: Sample
    answer: Answer
    result: Result


Pairs = Sequence[tuple[Outcome[Any], Outcome[Any]]]  # for each input, our outcome and the other side's


@dataclass(frozen=True)
class AnswerMatch:
    """Whether two sides' answers agree. `agree` is None where they could not be compared.

    `why` says how they differ, or why they could not be compared. Beside `agree=True` it is a warning.
    """

    agree: bool | None
    why: str | None = None
    input: str | None = None  # the one on which they differ most
    figures: Agreement = field(default_factory=Agreement)
    checks: Sequence[Check] = ()  # against a reference's limits; if empty, one is made from the rest

    @classmethod
    def of_share(cls, share: float, least: float, why: str, input: str | None = None) -> Self:
        """For answers that agree when at least this share of their pixels, points or characters match."""
        agree = share >= least
        detail = None if agree else why
        check = Check(name="reference", value=share, limit=least, bound="min", passed=agree, detail=detail)
        return cls(agree, detail, input, Agreement(share=share), [check])


class Quality(NamedTuple):
    """A fraction that a task measures on a labelled set."""

    title: str
    better: Better = "higher"
    tracked: bool = True  # it is one of the case's metrics, and so has a history


@dataclass(frozen=True)
class Scores:
    """What a labelled set gave. Each check is named by its key under `expect.accuracy`."""

    metrics: list[Metric]
    checks: list[Check]
    dataset: DatasetResult
    accuracy: AccuracyResult | None = None
    notes: Sequence[str] = ()


class Scorer(ABC, Generic[Result]):
    """Reads a labelled set, and tallies one model's answers to it as they come.

    `farm check` makes one to vet the set, so leave heavy work to `add`. Do not hold on to outputs.
    """

    samples: Sequence[Sample]
    files: Sequence[Path] = ()  # other files that hold the labels, such as masks, for the set's hash
    qualities: Mapping[str, Quality] = {}  # its figures that are not among the task's `metrics`

    @abstractmethod
    def add(self, outcome: Outcome[Result]) -> None:
        """Called once for each of `samples`, in their order."""

    @abstractmethod
    def figures(self) -> dict[str, float]:
        """By the names in the task's `metrics`. `max_drop` applies to the first."""

    def worst(self, keep: Keep) -> list[InputResult]:
        """The inputs that were answered worst, the worst first, each drawn against its label."""
        return []

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        """With anything more that the task stores of a set."""
        return scores


class Worst(Generic[Item]):
    """Keeps the few items with the highest badness. Of equals, the earliest stay."""

    def __init__(self, most: int = 12) -> None:
        self._most = most
        self._kept: list[tuple[Any, Item]] = []

    def offer(self, badness: Any, item: Item) -> None:
        self._kept = sorted([*self._kept, (badness, item)], key=lambda kept: kept[0], reverse=True)
        del self._kept[self._most :]

    @property
    def items(self) -> list[Item]:
        return [item for _, item in self._kept]
