"""The keys of a suite file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from farm.backends import BACKENDS
from farm.config.answers import AnswerExpectations, Bounds, TaskSettings
from farm.config.board import BackendKey, RuntimeName
from farm.config.build import Build
from farm.config.deploy import Deploy
from farm.config.fields import (
    AnyCase,
    Count,
    Environment,
    Fraction,
    LocalPath,
    Many,
    Milliseconds,
    Positive,
    Seconds,
    Section,
    ShortForm,
    Size,
    Text,
    parse_milliseconds,
    spelt,
)
from farm.config.parse import MetricName, Parse

MAX_FRAMES = 10_000_000  # of one stream
_STREAMS_IN_AN_AB_TEST = 24
SHARES = {"cpu_share", "late_frames", "top1", "map", "map50"}  # the built-in metrics that run from 0 to 1


def _for_every_backend(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(BACKENDS, parse_milliseconds(value))


def _rate(value: object) -> object:
    return re.sub(r"(?i)\s*(fps|hz|/s)$", "", value) if isinstance(value, str) else value


def _reason_to_skip(text: str) -> str | None:
    if text.lower() in ("false", "no", "off"):
        return None
    return "skipped in the suite" if text.lower() in ("true", "yes", "on") else text


LimitByBackend = Annotated[
    dict[BackendKey, Milliseconds],
    BeforeValidator(_for_every_backend),
    WithJsonSchema({"type": ["number", "string", "object"]}),
]


class Expect(AnswerExpectations):
    max_ms: LimitByBackend | None = None
    placement: Annotated[Literal["partial", "npu"], AnyCase] | None = None
    min_speedup: Positive | None = None
    metrics: dict[MetricName, Bounds] = Field(default_factory=dict)

    @field_validator("metrics", mode="before")
    @classmethod
    def _are_spelt_once(cls, metrics: object) -> object:
        seen = set()
        for name in metrics if isinstance(metrics, dict) else ():
            if (folded := name.strip().lower()) in seen:
                raise ValueError(f"{folded} is spelt in two ways, so one limit would be lost; use one")
            seen.add(folded)
        return metrics


class Cool(ShortForm):
    """Wait before a case until the board is below this many degrees Celsius."""

    below: float
    timeout: Seconds = 300

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"below": text}


class StreamSettings(ShortForm):
    """Keep the model running for a time: at `fps` frames a second, or else back to back."""

    fps: Annotated[float, Field(gt=0, le=1_000_000), BeforeValidator(_rate)] | None = None
    seconds: Seconds = Field(alias="for")

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"for": text}

    @model_validator(mode="after")
    def _is_within_the_limit(self) -> Self:
        if (frames := (self.fps or 0) * self.seconds) > MAX_FRAMES:
            raise ValueError(f"has {frames:,.0f} frames, over the limit of {MAX_FRAMES:,}; shorten `for`")
        return self


class Settings(TaskSettings):
    """Keys that a benchmark sets for all its targets, and a target may override."""

    model: LocalPath | None = None
    build: Build | None = None
    backend: Annotated[Many[BackendKey], Field(min_length=1)] | None = None
    runtime: RuntimeName | None = None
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
    stream: StreamSettings | None = None
    beside: Many[Text] = ()  # benchmarks of the same file
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    timeout: Seconds = 120
    cool: Cool | None = None
    governor: Annotated[str, spelt(r"\w+", "must be one word, such as performance")] | None = None
    regression: Annotated[Literal["fail", "ab", "warn", "off"], AnyCase] | None = None
    ab_timeout: Seconds = 600
    profile: bool = False
    deploy: Deploy | None = None
    sweep: dict[str, Any] = Field(default_factory=dict)  # expanded before a target is validated
    skip: Annotated[Text | None, AfterValidator(_reason_to_skip)] = None
    expect: Expect = Expect.default()

    @model_validator(mode="after")
    def _leaves_time_for_pairs(self) -> Self:
        """Each side of a pair is a whole stream, since a fault may show only late in one."""
        if self.stream and "ab_timeout" not in self.model_fields_set:
            object.__setattr__(
                self, "ab_timeout", max(self.ab_timeout, self.stream.seconds * _STREAMS_IN_AN_AB_TEST)
            )
        return self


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
