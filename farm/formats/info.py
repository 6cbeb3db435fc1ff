"""What a model file says about itself. A field that the format does not hold is None."""

from dataclasses import dataclass, field
from typing import Literal

_VERSIONS = ("version", "opset")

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
    precision: str | None = None  # such as int8, fp16, or "int4 weights, fp32 activations"
    inputs: tuple[TensorInfo, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    facts: dict[str, str | int | float | bool] = field(default_factory=dict)
    external_files: tuple[str, ...] = ()  # ONNX weights kept beside the model, by relative path
    metadata: dict[str, str] = field(default_factory=dict, repr=False)  # what its author stored in it

    @property
    def activations(self) -> str | None:
        """The type that it computes in."""
        return self.precision and self.precision.rpartition(", ")[2].removesuffix(" activations")

    @property
    def is_all_integer(self) -> bool:
        """Whether it is known that no output can be NaN."""
        return "int" in (self.activations or "") or (
            bool(self.outputs) and all("int" in (output.dtype or "") for output in self.outputs)
        )

    @property
    def made_with(self) -> str:
        """Its compiler and the versions that a runtime must support."""
        versions = (f"{name} {value}" for name, value in self.facts.items() if name.endswith(_VERSIONS))
        return ", ".join(filter(None, [self.compiler, *versions])) or "no version"
