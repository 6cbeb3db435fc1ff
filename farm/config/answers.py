"""The keys that say what a right answer is."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from farm.config.detect import Detect, ExpectedObject
from farm.config.fields import (
    AnyCase,
    Count,
    Figure,
    Fraction,
    LocalPath,
    Many,
    Section,
    Text,
)
from farm.config.inputs import EVERY_INPUT, WrittenInput
from farm.config.links import ShortForm
from farm.config.preprocess import Output, Preprocess, Shape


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
    detect: Detect | None = None
    exact: bool = False
    min_cosine: Annotated[float, Field(ge=-1, le=1)] = 0.99
    max_error: Annotated[float, Field(ge=0)] = 0.1
    min_match: Fraction = 1.0

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.golden) == bool(self.model or self.runtime):
            raise ValueError("give a model or a simulator's runtime, or else golden tensors")
        return self


class Accuracy(ShortForm):
    """A labelled set: a folder with one subfolder a class, a file of `path class` lines, or COCO's JSON."""

    dataset: LocalPath
    images: LocalPath | None = None
    min_top1: Fraction | None = None
    min_top5: Fraction | None = None
    min_map: Fraction | None = None
    min_map50: Fraction | None = None
    max_drop: Fraction | None = None
    limit: Count | None = None

    @property
    def limits(self) -> dict[str, float]:
        """Each limit that is set, by its key."""
        return {key: value for key, value in self if key.startswith(("min_", "max_")) and value is not None}

    def positions(self, total: int) -> list[int]:
        """Which of a set's inputs are used. They are spread over it, since it is often sorted by class."""
        count = min(self.limit or total, total)
        return [step * total // count for step in range(count)]

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"dataset": text}


class ScoreLimits(Section):
    """Limits on the highest score, or on that of one class."""

    min: Figure | None = None
    max: Figure | None = None
    label: Text | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give the score a min or a max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("no score lies between this min and max; swap them")
        return self


def _for_every_input(section: type[Section]) -> BeforeValidator:
    """Let a section, or a list of them, stand where a map by input name goes."""

    def keyed(value: object) -> object:
        by_input = isinstance(value, dict) and not any(
            key in section.model_fields and not isinstance(item, dict) for key, item in value.items()
        )
        return value if by_input else {EVERY_INPUT: value}

    return BeforeValidator(keyed)


ObjectsByInput = Annotated[
    dict[str, Many[ExpectedObject]], _for_every_input(ExpectedObject), WithJsonSchema({})
]
ScoreByInput = Annotated[
    dict[str, ScoreLimits], _for_every_input(ScoreLimits), WithJsonSchema({"type": "object"})
]


class AnswerExpectations(Section):
    """The keys of `expect` that a task judges."""

    # Each is a map by input name, and is one expectation for each input that it names.
    BY_INPUT: ClassVar[tuple[str, ...]] = ("top1", "in_top5", "objects", "score")

    top1: ClassByInput | None = None
    in_top5: Annotated[dict[str, Many[Text]], _keyed(EVERY_INPUT), WithJsonSchema({})] | None = None
    objects: ObjectsByInput | None = None
    score: ScoreByInput | None = None
    accuracy: Accuracy | None = None
    reference: Reference | None = None


class TaskSettings(Section):
    """The keys of a benchmark that a task reads."""

    task: Annotated[str, AnyCase] | None = None
    task_options: dict[str, Any] = Field(default_factory=dict)
    inputs: Many[WrittenInput] = ()
    shapes: dict[Text, Shape] = Field(default_factory=dict)
    preprocess: Preprocess = Preprocess()
    output: Output = Output()
    labels: LocalPath | None = None
    label_offset: int = 0
    softmax: bool = False
    detect: Detect | None = None
