"""The keys that say what a right answer is."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, GetJsonSchemaHandler, model_validator

from farm.config.board import RuntimeName
from farm.config.detect import Detect, ExpectedObject
from farm.config.fields import (
    AnyCase,
    Count,
    Figure,
    Fraction,
    LocalPath,
    Many,
    Section,
    ShortForm,
    Text,
)
from farm.config.inputs import EVERY_INPUT, WrittenInput
from farm.config.preprocess import Output, Preprocess, Shape


class Reference(Section):
    """What a board's raw outputs are held against: a model run on the host, or saved tensors."""

    model: LocalPath | None = None
    golden: Many[LocalPath] = ()
    runtime: RuntimeName | None = None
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


class Bounds(Section):
    """The least and the most that a figure may be, in its own unit."""

    min: Figure | None = None
    max: Figure | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give a min or a max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is over max, so nothing could pass; swap them")
        return self


class ScoreLimits(Bounds):
    """Limits on the highest score, or on that of one class."""

    label: Text | None = None


def _classes_by_input(value: object) -> object:
    return value if isinstance(value, dict) else {EVERY_INPUT: value}


def _objects_by_input(value: object) -> object:
    by_input = isinstance(value, dict) and not any(
        key in ExpectedObject.model_fields and not isinstance(item, dict) for key, item in value.items()
    )
    return value if by_input else {EVERY_INPUT: value}


def _score_by_input(value: object) -> object:
    by_input = isinstance(value, dict) and any(isinstance(item, dict) for item in value.values())
    return value if by_input else {EVERY_INPUT: value}


class _ForOneOrEveryInput:
    """Tells editors that a value may stand alone, where the map by input name goes."""

    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        by_input = handler(schema)
        return {"anyOf": [by_input["additionalProperties"], by_input]}


ObjectsByInput = Annotated[
    dict[str, Many[ExpectedObject]], BeforeValidator(_objects_by_input), _ForOneOrEveryInput
]
ScoreByInput = Annotated[dict[str, ScoreLimits], BeforeValidator(_score_by_input), _ForOneOrEveryInput]
ClassByInput = Annotated[dict[str, Text], BeforeValidator(_classes_by_input), _ForOneOrEveryInput]
ClassesByInput = Annotated[dict[str, Many[Text]], BeforeValidator(_classes_by_input), _ForOneOrEveryInput]


class AnswerExpectations(Section):
    """The keys of `expect` that a task judges."""

    # Each is a map by input name, and is one expectation for each input that it names.
    BY_INPUT: ClassVar[tuple[str, ...]] = ("top1", "in_top5", "objects", "score")

    top1: ClassByInput | None = None
    in_top5: ClassesByInput | None = None
    objects: ObjectsByInput | None = None
    score: ScoreByInput | None = None
    accuracy: Accuracy | None = None
    reference: Reference | None = None


class TaskSettings(Section):
    """The keys of a benchmark that a task reads."""

    task: Annotated[str, AnyCase, Field(examples=["classify", "detect", "tensor"])] | None = None
    task_options: dict[str, Any] = Field(default_factory=dict)
    inputs: Many[WrittenInput] = ()
    shapes: dict[Text, Shape] = Field(default_factory=dict)
    preprocess: Preprocess = Preprocess.default()
    output: Output = Output.default()
    labels: LocalPath | None = None
    label_offset: int = 0
    softmax: bool = False
    detect: Detect | None = None
