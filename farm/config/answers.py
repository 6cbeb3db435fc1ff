"""The keys that say what a right answer is."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, model_validator

from farm.config.board import RuntimeName
from farm.config.detect import Detect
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
from farm.config.preprocess import Function, Output, Preprocess, Shape

T = TypeVar("T")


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
    task_options: dict[str, Any] = Field(default_factory=dict)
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
    """A labelled set, in a form that the task reads, and limits on its scores."""

    dataset: LocalPath
    images: LocalPath | None = None
    function: Function | None = None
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

    @property
    def has_boxes(self) -> bool:
        """Whether it is in a detector's form, which decides the task where the suite names none."""
        return bool(self.images) or self.dataset.suffix.lower() in (".json", ".yaml", ".yml")

    def chosen(self, inputs: Sequence[T]) -> list[T]:
        """Which of a set's inputs are used. They are spread over it, since it is often sorted by class."""
        count = min(self.limit or len(inputs), len(inputs))
        return [inputs[step * len(inputs) // count] for step in range(count)]

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"dataset": text}


class Bounds(Section):
    """The least and the most that a figure may be, in its own unit."""

    min: Figure | None = None
    max: Figure | None = None

    @property
    def each(self) -> list[tuple[Literal["min", "max"], float]]:
        both: dict[Literal["min", "max"], float | None] = {"min": self.min, "max": self.max}
        return [(bound, limit) for bound, limit in both.items() if limit is not None]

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


def _score_by_input(value: object) -> object:
    by_input = isinstance(value, dict) and any(isinstance(item, dict) for item in value.values())
    return value if by_input else {EVERY_INPUT: value}


class ForOneOrEveryInput:
    """Tells editors that a value may stand alone, where the map by input name goes."""

    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        by_input = handler(schema)
        return {"anyOf": [by_input["additionalProperties"], by_input]}


# One value for every input, or a map by input name.
ByInput = Annotated[
    dict[str, T],
    BeforeValidator(lambda value: value if isinstance(value, dict) else {EVERY_INPUT: value}),
    ForOneOrEveryInput,
]


class AnswerExpectations(Section):
    """The keys of `expect` that every task judges. Any other key is left for the task to validate."""

    model_config = ConfigDict(extra="allow")

    score: Annotated[dict[str, ScoreLimits], BeforeValidator(_score_by_input), ForOneOrEveryInput] | None = (
        None
    )
    accuracy: Accuracy | None = None
    reference: Reference | None = None

    @property
    def of_tasks(self) -> dict[str, Any]:
        return self.model_extra or {}


class TaskSettings(Section):
    """The keys of a benchmark that a task reads."""

    task: Annotated[str, AnyCase] | None = None
    task_options: dict[str, Any] = Field(default_factory=dict)
    inputs: Many[WrittenInput] = ()
    shapes: dict[Text, Shape] = Field(default_factory=dict)
    preprocess: Preprocess = Preprocess.default()
    output: Output = Output.default()
    labels: LocalPath | None = None
    label_offset: int = 0
    softmax: bool = False
    detect: Detect | None = None

    def for_reference(self, reference: Reference, *, same_model: bool) -> dict[str, Any]:
        """The keys that differ for a reference. It inherits what describes the network, not one file."""
        of_file = None if same_model else set(Preprocess.OF_ONE_MODEL)
        shared = self.preprocess.model_dump(exclude_unset=True, exclude=of_file)
        return {
            "preprocess": reference.preprocess or Preprocess.model_validate(shared),
            "output": reference.output or (self.output if same_model else Output()),
            "label_offset": self.label_offset if reference.label_offset is None else reference.label_offset,
            "detect": (self.detect or Detect()).for_reference(reference.detect, same_model=same_model),
            "task_options": self.task_options | reference.task_options,
        }
