"""What a format says: how to know its files, how to read them, and which boards they suit."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from farm.formats.binary.window import Span
from farm.formats.info import ModelInfo

_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}


@dataclass(frozen=True)
class Format:
    name: str
    title: str  # completes "The file is ..."
    matches: Callable[[Span], bool]
    read: Callable[[Span], ModelInfo]
    # The chips, any one of which a board must have to load the model. None are named by a portable model.
    made_for: Callable[[ModelInfo], Sequence[str]] = lambda info: [info.target] if info.target else []
    # Whether a board's `compiled_for` decides on such a model. That is None where its chip has no rules.
    judged_by: Callable[[Sequence[str] | None], bool] = lambda _compiled_for: True
    # For each key of `limits.memories`, the fact that gives the bytes needed.
    memories: Mapping[str, str] = field(default_factory=dict)
    # Its weights are in a file of the same name with this suffix.
    weights_suffix: str | None = None
    # The file's tensors are not what its tools take and give, so only a runtime that names it gets them.
    only_where_named: bool = False


_NAMES |= {name: name for name in ("int4", "uint4", "int8", "uint8", "int16", "uint16")}


def precision_of(weights: Iterable[tuple[str | None, Sequence[int | None] | None]]) -> str | None:
    """The type that holds the most values, given (dtype, shape) pairs. Biases and indices have no vote."""
    counts: Counter[str] = Counter()
    for dtype, shape in weights:
        if dtype in _NAMES:
            counts[_NAMES[dtype]] += math.prod(side or 1 for side in (shape or ())[:8])
    return counts.most_common(1)[0][0] if counts else None


def precision_text(weights: str | None, activations: str | None) -> str | None:
    """One name, unless the weights are integers and the model computes in another kind of type."""
    if not (weights and activations) or "int" not in weights:
        return weights or activations
    if weights.removeprefix("u") == activations.removeprefix("u"):
        return weights
    return f"{weights} weights, {activations} activations"
