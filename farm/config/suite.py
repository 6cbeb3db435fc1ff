"""The keys of a suite file."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from farm.config.board import Backend
from farm.config.build import Build
from farm.config.fields import (
    AnyCase,
    Environment,
    Fraction,
    LocalPath,
    Many,
    Milliseconds,
    Pattern,
    Seconds,
    Section,
    Size,
    Text,
    parse_milliseconds,
)
from farm.config.links import ShortForm

_DTYPE_ALIASES = {"float": "float32", "fp32": "float32", "fp16": "float16", "u8": "uint8", "i8": "int8"}


def _height_and_width(value: object) -> object:
    if isinstance(value, str | int):
        value = re.split(r"\s*[xX,*]\s*", str(value).strip())
    return value * 2 if isinstance(value, list) and len(value) == 1 else value


def _keyed(key: str) -> BeforeValidator:
    """Let one value stand for a map with that value under `key`."""
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value})


def _for_both_backends(value: object) -> object:
    return value if isinstance(value, dict) else dict.fromkeys(("cpu", "npu"), parse_milliseconds(value))


def _reason_to_skip(text: str) -> str | None:
    if text.lower() in ("false", "no", "off"):
        return None
    return "skipped in the suite" if text.lower() in ("true", "yes", "on") else text


EVERY_INPUT = "*"
_VALUE_OR_MAP = WithJsonSchema({"type": ["number", "string", "object"]})

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Side = Annotated[int, Field(ge=1, le=16384)]
Positive = Annotated[float, Field(gt=0)]
DType = Annotated[
    Literal["float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "int64"],
    BeforeValidator(lambda name: _DTYPE_ALIASES.get(name, name) if isinstance(name, str) else name),
    AnyCase,
]
ImageSize = Annotated[
    tuple[Side, Side],
    BeforeValidator(_height_and_width),
    WithJsonSchema({"type": ["integer", "string", "array"]}),
]
ClassByInput = Annotated[dict[str, Text], _keyed(EVERY_INPUT), _VALUE_OR_MAP]
LimitByBackend = Annotated[dict[Backend, Milliseconds], BeforeValidator(_for_both_backends), _VALUE_OR_MAP]


class Preprocess(Section):
    """What is left None comes from the model file, where that holds it."""

    # These describe one model file, not the network, so a float reference never inherits them.
    OF_ONE_MODEL: ClassVar[tuple[str, ...]] = ("dtype", "scale", "zero_point", "layout")

    size: ImageSize | None = None
    resize: Side | None = None
    interpolation: Annotated[Literal["bilinear", "bicubic", "nearest"], AnyCase] = "bilinear"
    order: Annotated[Literal["rgb", "bgr", "gray"], AnyCase] | None = None
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = None
    dtype: DType | None = None
    mean: Many[float] | None = None
    std: Many[Positive] | None = None
    scale: Positive | None = None
    zero_point: int | None = None

    @field_validator("mean", "std")
    @classmethod
    def _one_a_channel(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values is not None and len(values) not in (1, 3):
            raise ValueError("give one number, or one for each of the three channels")
        return values

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.resize and self.size and self.resize < min(self.size):
            raise ValueError(f"resize ({self.resize}) is smaller than the size cropped from it; raise resize")
        return self


class Output(Section):
    """How to read the tensor that holds the classes: real = (raw - zero_point) * scale."""

    tensor: Text | None = None
    dtype: DType | None = None
    scale: Positive | None = None
    zero_point: int | None = None


class Parse(Section):
    """Patterns that read a program's output. Each timing pattern captures one number."""

    sample: Pattern | None = None
    mean: Pattern | None = None
    min: Pattern | None = None
    max: Pattern | None = None
    unit: Annotated[Literal["s", "ms", "us", "ns"], AnyCase] = "ms"
    topk: Pattern | None = None
    npu: Pattern | None = None
    error: Pattern | None = None
    done: Pattern | None = None

    @field_validator("sample", "mean", "min", "max")
    @classmethod
    def _captures_a_number(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.compile(pattern).groups:
            raise ValueError(r"put the number in brackets, as in 'took ([\d.]+) ms'")
        return pattern

    @field_validator("topk")
    @classmethod
    def _captures_a_class(cls, pattern: str | None) -> str | None:
        if pattern is not None and not {"index", "label"} & set(re.compile(pattern).groupindex):
            raise ValueError(r"name the class with (?P<index>\d+) or (?P<label>.+)")
        return pattern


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

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"dataset": text}


class Expect(Section):
    top1: ClassByInput | None = None
    in_top5: Annotated[dict[str, Many[Text]], _keyed(EVERY_INPUT), WithJsonSchema({})] | None = None
    max_ms: LimitByBackend | None = None
    placement: Annotated[Literal["partial", "npu"], AnyCase] | None = None
    min_speedup: Positive | None = None
    accuracy: Accuracy | None = None
    reference: Reference | None = None


class Cool(ShortForm):
    """Wait before a case until the board is below this many degrees Celsius."""

    below: float
    timeout: Seconds = 300

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"below": text}


class Settings(Section):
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
    inputs: Many[LocalPath] = ()
    preprocess: Preprocess = Preprocess()
    output: Output = Output()
    labels: LocalPath | None = None
    label_offset: int = 0
    softmax: bool = False
    precision: Text | None = None
    warmup: Annotated[int, Field(ge=0, le=1_000_000)] = 3
    repeat: Count = 10
    runs: Annotated[int, Field(ge=1, le=1000)] = 1
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    timeout: Seconds = 120
    cool: Cool | None = None
    governor: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    regression: Annotated[Literal["fail", "warn", "off"], AnyCase] | None = None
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
