"""The keys that say how an input is fed, and how an output is read."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from farm.config.fields import (
    AnyCase,
    Many,
    Positive,
    Section,
    Text,
)

_DTYPE_ALIASES = {"float": "float32", "fp32": "float32", "fp16": "float16", "u8": "uint8", "i8": "int8"}


def _height_and_width(value: object) -> object:
    if isinstance(value, str | int):
        value = re.split(r"\s*[xX,*]\s*", str(value).strip())
    return value * 2 if isinstance(value, list) and len(value) == 1 else value


Side = Annotated[int, Field(ge=1, le=16384)]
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
