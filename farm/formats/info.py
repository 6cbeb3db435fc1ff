"""What a model file says about itself. A field that the format does not hold is None."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["boxes", "classes", "scores", "count"]


@dataclass(frozen=True)
class TensorInfo:
    """A dimension of None is dynamic. Quantisation is real = (raw - zero_point) * scale."""

    name: str
    shape: tuple[int | None, ...] | None = None
    dtype: str | None = None  # as numpy names it
    scale: float | None = None
    zero_point: int | None = None
    role: Role | None = None  # of an output of TFLite's detection post-process operator
    alias: str | None = None  # its name in a TFLite signature, which is the one its author gave it


@dataclass(frozen=True)
class ModelInfo:
    format: str  # a key of farm.formats.inspect.FORMATS
    compiler: str | None = None
    target: str | None = None
    precision: str | None = None  # of the weights: int8, uint8, fp16, fp32
    inputs: tuple[TensorInfo, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    facts: dict[str, str | int | float | bool] = field(default_factory=dict)
    external_files: tuple[str, ...] = ()  # ONNX weights kept beside the model, by relative path
