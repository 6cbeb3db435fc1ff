"""The precision of a model, judged by its weights."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}
_NAMES |= {name: name for name in ("int4", "uint4", "int8", "uint8", "int16")}


def precision_of(weights: Iterable[tuple[str | None, Sequence[int | None] | None]]) -> str | None:
    """The type that holds the most values, given (dtype, shape) pairs. Biases and indices have no vote."""
    counts: Counter[str] = Counter()
    for dtype, shape in weights:
        if dtype in _NAMES:
            counts[_NAMES[dtype]] += math.prod(side or 1 for side in (shape or ())[:8])
    return counts.most_common(1)[0][0] if counts else None
