"""The keys that say how an input is fed, and how an output is read."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from farm.config.fields import (
    AnyCase,
    Count,
    LocalPath,
    Many,
    Positive,
    Section,
    ShortForm,
    Text,
)

_DTYPE_ALIASES = {"float": "float32", "fp32": "float32", "fp16": "float16", "u8": "uint8", "i8": "int8"}


def _sides(value: object) -> object:
    """Also as programs print a shape: 1x3x640x640, or (1, 3, 640, 640)."""
    if not isinstance(value, str):
        return value
    return re.split(r"\s*[xX,*\N{MULTIPLICATION SIGN}]\s*|\s+", value.strip("()[], "))


def _height_and_width(value: object) -> object:
    if isinstance(value, str | int):
        value = _sides(str(value))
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


Shape = Annotated[
    tuple[Annotated[int, Field(ge=1, le=2**30)], ...],
    BeforeValidator(_sides),
    WithJsonSchema({"type": ["integer", "string", "array"]}),
]


class Function(ShortForm):
    """A user's Python function, written `FILE.py:NAME`."""

    file: LocalPath
    name: str

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        match = re.fullmatch(r"(.+\.py)\s*::?\s*(\w+)", text)
        if not match:
            raise ValueError("write a file and a function in it, such as features.py:log_mel")
        return {"file": match[1], "name": match[2]}


class Letterbox(ShortForm):
    """Keep the photo's aspect ratio, and pad the rest of the input with this grey."""

    pad: Annotated[int, Field(ge=0, le=255)] = 114
    rounding: Annotated[Literal["nearest", "down", "up"], AnyCase] = "nearest"
    fit: Annotated[Literal["whole", "height"], AnyCase] = (
        "whole"  # `height` squeezes a photo that is too wide
    )
    centre: bool = True

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {} if text.lower() in ("true", "yes", "on") else {"pad": text}


def _letterbox(value: object) -> object:
    if isinstance(value, str | int):
        return None if str(value).lower() in ("false", "no", "off") else str(value)
    return value


class Preprocess(Section):
    """What is left None comes from the model file, where that holds it."""

    # These describe one model file, not the network, so a float reference never inherits them.
    OF_ONE_MODEL: ClassVar[tuple[str, ...]] = ("dtype", "scale", "zero_point", "layout")

    size: ImageSize | None = None
    resize: Side | None = None
    letterbox: Annotated[Letterbox | None, BeforeValidator(_letterbox)] = None
    interpolation: Annotated[Literal["bilinear", "bicubic", "nearest"], AnyCase] = "bilinear"
    order: Annotated[Literal["rgb", "bgr", "gray"], AnyCase] | None = None
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = None
    dtype: DType | None = None
    mean: Many[float] | None = None
    std: Many[Positive] | None = None
    scale: Positive | None = None
    zero_point: int | None = None
    sample_rate: Count | None = None
    function: Function | None = None

    def over(self, defaults: Mapping[str, Any]) -> Self:
        """With `defaults` for the keys that were not written."""
        written = self.model_fields_set | ({"letterbox"} if self.resize else set())
        given = type(self).model_validate(defaults)
        return self.model_copy(update={key: getattr(given, key) for key in defaults.keys() - written})

    @field_validator("mean", "std")
    @classmethod
    def _one_a_channel(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values is not None and len(values) not in (1, 3):
            raise ValueError("give one number, or one for each of the three channels")
        return values

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.resize and self.letterbox:
            raise ValueError("resize crops the photo, and letterbox keeps it whole; give one of them")
        if self.resize and self.size and self.resize < min(self.size):
            raise ValueError(f"resize ({self.resize}) is smaller than the size cropped from it; raise resize")
        return self


class Output(Section):
    """How to read the tensor that holds the answer: real = (raw - zero_point) * scale."""

    tensor: Text | None = None
    shape: Shape | None = None
    dtype: DType | None = None
    scale: Positive | None = None
    zero_point: int | None = None
