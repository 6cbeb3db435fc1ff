"""The keys of a suite file."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from farm.config.answers import AnswerExpectations, TaskSettings
from farm.config.board import Backend
from farm.config.build import Build
from farm.config.fields import (
    AnyCase,
    Count,
    Environment,
    Figure,
    Fraction,
    LocalPath,
    Many,
    Milliseconds,
    Positive,
    Seconds,
    Section,
    Size,
    Text,
    parse_milliseconds,
)
from farm.config.links import ShortForm
from farm.config.parse import MetricName, Parse


def _for_both_backends(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(("cpu", "npu"), parse_milliseconds(value))


def _reason_to_skip(text: str) -> str | None:
    if text.lower() in ("false", "no", "off"):
        return None
    return "skipped in the suite" if text.lower() in ("true", "yes", "on") else text


LimitByBackend = Annotated[
    dict[Backend, Milliseconds],
    BeforeValidator(_for_both_backends),
    WithJsonSchema({"type": ["number", "string", "object"]}),
]


class MetricLimits(Section):
    """In the metric's own unit."""

    min: Figure | None = None
    max: Figure | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is over max, so nothing could pass; swap them")
        return self


class Expect(AnswerExpectations):
    max_ms: LimitByBackend | None = None
    placement: Annotated[Literal["partial", "npu"], AnyCase] | None = None
    min_speedup: Positive | None = None
    metrics: dict[MetricName, MetricLimits] = Field(default_factory=dict)


class Cool(ShortForm):
    """Wait before a case until the board is below this many degrees Celsius."""

    below: float
    timeout: Seconds = 300

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"below": text}


class Settings(TaskSettings):
    """Keys that a benchmark sets for all its targets, and a target may override."""

    model: LocalPath | None = None
    build: Build | None = None
    backend: Annotated[Many[Backend], Field(min_length=1)] | None = None
    runtime: Annotated[str, AnyCase] | None = None
    tool: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    env: Environment = Field(default_factory=dict)
    files: Many[LocalPath] = ()
    command: str | None = None
    parse: Parse | None = None
    precision: Text | None = None
    warmup: Annotated[int, Field(ge=0, le=1_000_000)] = 3
    repeat: Count = 10
    runs: Annotated[int, Field(ge=1, le=1000)] = 1
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    timeout: Seconds = 120
    cool: Cool | None = None
    governor: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    regression: Annotated[Literal["fail", "warn", "off"], AnyCase] | None = None
    ab_timeout: Seconds = 600
    profile: bool = False
    sweep: dict[str, Any] = Field(default_factory=dict)  # expanded before a target is validated
    skip: Annotated[Text | None, AfterValidator(_reason_to_skip)] = None
    expect: Expect = Expect()


class Target(Settings):
    board: Many[Text]
    name: Text | None = None


class AcceptanceLimits(Section):
    """What `farm accept` asks of the unit itself. Versions are shell-style patterns, such as `5.15.*`."""

    unit_id: Text | None = None
    min_memory: Size | None = None
    versions: dict[str, Text] = Field(default_factory=dict)
    max_temperature: float | None = None
    like_tolerance: Fraction = 0.1
    soak_drift: Fraction = 0.1
