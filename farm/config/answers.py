"""The keys that say what a right answer is."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from farm.config.fields import (
    AnyCase,
    Count,
    Fraction,
    LocalPath,
    Many,
    Section,
    Text,
)
from farm.config.inputs import EVERY_INPUT
from farm.config.links import ShortForm
from farm.config.preprocess import Output, Preprocess


def _keyed(key: str) -> BeforeValidator:
    """Let one value stand for a map with that value under `key`."""
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value})


_VALUE_OR_MAP = WithJsonSchema({"type": ["number", "string", "object"]})
ClassByInput = Annotated[dict[str, Text], _keyed(EVERY_INPUT), _VALUE_OR_MAP]


class Reference(Section):
    """What a board's raw outputs are held against: a model run on the host, or saved tensors."""

    model: LocalPath | None = None
    golden: Many[LocalPath] = ()
    runtime: Annotated[str, AnyCase] | None = None
    tool: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    preprocess: Preprocess | None = None
    output: Output | None = None
    label_offset: int | None = None
    exact: bool = False
    min_cosine: Annotated[float, Field(ge=-1, le=1)] = 0.99
    max_error: Annotated[float, Field(ge=0)] = 0.1

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.golden) == bool(self.model or self.runtime):
            raise ValueError("give a model or a simulator's runtime, or else golden tensors")
        return self


class Accuracy(ShortForm):
    """A labelled set: a folder with one subfolder a class, or a file of `path class` lines."""

    dataset: LocalPath
    min_top1: Fraction | None = None
    min_top5: Fraction | None = None
    max_drop: Fraction | None = None
    limit: Count | None = None

    @property
    def limits(self) -> dict[str, float]:
        """Each limit that is set, by its key."""
        return {key: value for key, value in self if key.startswith(("min_", "max_")) and value is not None}

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"dataset": text}


class Detect(Section):
    """How a detector's outputs become boxes."""

    decoder: Text | None = None
    score: Fraction = 0.25
    iou: Fraction = 0.45


class AnswerExpectations(Section):
    """The keys of `expect` that a task judges."""

    # Each is a map by input name, and is one expectation for each input that it names.
    BY_INPUT: ClassVar[tuple[str, ...]] = ("top1", "in_top5")

    top1: ClassByInput | None = None
    in_top5: Annotated[dict[str, Many[Text]], _keyed(EVERY_INPUT), WithJsonSchema({})] | None = None
    accuracy: Accuracy | None = None
    reference: Reference | None = None


class TaskSettings(Section):
    """The keys of a benchmark that a task reads."""

    task: Annotated[str, AnyCase] | None = None
    inputs: Many[LocalPath] = ()
    preprocess: Preprocess = Preprocess()
    output: Output = Output()
    labels: LocalPath | None = None
    label_offset: int = 0
    softmax: bool = False
    detect: Detect | None = None
