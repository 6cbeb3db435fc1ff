"""How near two sets of output tensors are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.errors import CaseFailure
from farm.tensors.raw import Tensor


@dataclass(frozen=True)
class Distance:
    """The worst figures over all outputs. Each is NaN when either side holds NaN or infinity."""

    cosine: float
    relative_error: float  # L2, against the reference's norm: it sees the wrong scale that cosine hides
    max_abs_error: float

    @classmethod
    def worst(cls, distances: Sequence["Distance"]) -> "Distance":
        return cls(
            float(np.min([distance.cosine for distance in distances])),
            float(np.max([distance.relative_error for distance in distances])),
            float(np.max([distance.max_abs_error for distance in distances])),
        )


def distance(ours: Sequence[Tensor], reference: Sequence[Tensor], *, extra_classes: int = 0) -> Distance:
    """`extra_classes` is how many more leading classes, such as a background, our side has."""
    if len(ours) != len(reference) or not ours:
        raise CaseFailure(f"the board gave {len(ours)} output tensors, and the reference {len(reference)}")
    by_name = {tensor.name: tensor for tensor in reference}
    if len(by_name) == len(ours) and set(by_name) == {tensor.name for tensor in ours}:
        reference = [by_name[tensor.name] for tensor in ours]
    pairs = zip(ours, reference, strict=True)
    return Distance.worst([_between(*_aligned(mine, theirs, extra_classes)) for mine, theirs in pairs])


def _aligned(ours: Tensor, theirs: Tensor, extra_classes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    mine, other = ours.real(), theirs.real()
    if mine.ndim == other.ndim == 4 and mine.shape != other.shape:
        # Compilers often turn NCHW feature maps into NHWC, or back.
        turned = (mine.transpose(axes) for axes in ((0, 3, 1, 2), (0, 2, 3, 1)))
        mine = next((array for array in turned if array.shape == other.shape), mine)
    mine, other = mine.ravel(), other.ravel()
    if mine.size - other.size == extra_classes:
        return mine[max(extra_classes, 0) :], other[max(-extra_classes, 0) :]
    if mine.size != other.size:
        name = f" '{ours.name}'" if ours.name else ""
        raise CaseFailure(
            f"output{name} has {mine.size} values, and the reference's has {other.size}; "
            "check output.dtype and label_offset"
        )
    return mine, other


def _between(mine: NDArray[Any], other: NDArray[Any]) -> Distance:
    if not (np.isfinite(mine).all() and np.isfinite(other).all()):
        return Distance(math.nan, math.nan, math.nan)
    if np.array_equal(mine, other):
        return Distance(1.0, 0.0, 0.0)
    my_norm, other_norm = float(np.linalg.norm(mine)), float(np.linalg.norm(other))
    cosine = float(mine @ other) / (my_norm * other_norm) if my_norm * other_norm else 0.0
    error = float(np.linalg.norm(mine - other)) / other_norm if other_norm else math.inf
    return Distance(max(-1.0, min(1.0, cosine)), error, float(np.abs(mine - other).max()))
