"""How near two sets of output tensors are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from farm.errors import CaseFailure
from farm.results import OutputSummary
from farm.tensors.raw import Tensor

Output = TypeVar("Output", Tensor, OutputSummary)

# Scores that never reach this are a detector's background, where rounding alone is a large error.
_A_REAL_SCORE = 0.1
_COORDINATES = 4
_LARGEST_HEAD = 2**24  # values
_ROUNDING = 0.01
_SURELY_PIXELS = 16


@dataclass(frozen=True)
class Distance:
    """The worst figures over all outputs. Each is NaN when either side holds NaN or infinity."""

    cosine: float
    relative_error: float  # L2, against the reference's norm: it sees the wrong scale that cosine hides
    max_abs_error: float
    where: str = ""  # the output with the largest relative error, where there are several
    input: str | None = None

    @classmethod
    def worst(cls, distances: Sequence["Distance"]) -> "Distance":
        furthest = distances[int(np.argmax([distance.relative_error for distance in distances]))]
        return replace(
            furthest,
            cosine=float(np.min([distance.cosine for distance in distances])),
            max_abs_error=float(np.max([distance.max_abs_error for distance in distances])),
        )


def distance(ours: Sequence[Tensor], reference: Sequence[Tensor], *, extra_classes: int = 0) -> Distance:
    """`extra_classes` is how many more leading classes, such as a background, our side has."""
    if len(ours) != len(reference) or not ours:
        raise CaseFailure(f"the model gave {len(ours)} output tensors, and the other side {len(reference)}")
    distances: list[Distance] = []
    for position, (mine, theirs) in enumerate(zip(ours, in_order_of(ours, reference), strict=True)):
        name = f"output '{mine.name or position}'" if len(ours) > 1 else ""
        distances += _distances(*_aligned(mine, theirs, extra_classes), name)
    return Distance.worst(distances)


def largest_difference(ours: Sequence[Tensor], reference: Sequence[Tensor]) -> str | None:
    """The one value that is furthest from the reference's, in words."""
    found = []
    for mine, theirs in zip(ours, in_order_of(ours, reference), strict=False):
        if mine.raw().shape != theirs.raw().shape:
            continue
        start = 0
        for one, other in zip(mine.blocks(), theirs.blocks(), strict=True):
            at = int(np.abs(one - other).argmax())
            place = list(map(int, np.unravel_index(start + at, mine.raw().shape or (1,))))
            said = f"{mine.name or 'output'}{place} is {one[at]:.4g}, and the reference's {other[at]:.4g}"
            found.append((np.nan_to_num(abs(one[at] - other[at]), nan=np.inf), said))
            start += one.size
    gap, said = max(found, default=(0, ""))
    return said if gap else None


def in_order_of(ours: Sequence[Output], theirs: Sequence[Output]) -> Sequence[Output]:
    """Outputs pair by name where the names agree, and else by position."""
    by_name = {tensor.name: tensor for tensor in theirs}
    if len(by_name) == len(ours) and set(by_name) == {tensor.name for tensor in ours}:
        return [by_name[tensor.name] for tensor in ours]
    return theirs


def same_shape(one: Sequence[int], other: Sequence[int]) -> bool:
    """Sides of 1 do not count, and a flat output is one whose shape is not known."""
    sides = [[side for side in shape if side != 1] for shape in (one, other)]
    return sides[0] == sides[1] or (min(len(one), len(other)) <= 1 and math.prod(one) == math.prod(other))


def _distances(mine: Tensor, theirs: Tensor, name: str) -> Iterator[Distance]:
    yield _between(mine, theirs, name)
    shaped = replace(theirs, shape=theirs.shape or mine.shape)
    if (rows := score_rows(shaped)) and rows.peak >= _A_REAL_SCORE:
        yield _between(rows.of(mine), rows.of(theirs), f"the scores in {name or 'the output'}")


def _aligned(ours: Tensor, theirs: Tensor, extra_classes: int) -> tuple[Tensor, Tensor]:
    mine, other, name = ours.raw(), theirs.raw(), f" '{ours.name}'" if ours.name else ""
    if mine.ndim == other.ndim == 4 and mine.shape != other.shape:
        # Compilers often turn NCHW feature maps into NHWC, or back.
        for turned in (mine.transpose(0, 3, 1, 2), mine.transpose(0, 2, 3, 1)):
            if turned.shape == other.shape:
                return ours.holding(turned), theirs
    if mine.size == other.size and not same_shape(mine.shape, other.shape):
        raise CaseFailure(
            f"output{name} has the shape {[*mine.shape]}, and the other side's {[*other.shape]}"
        )
    if extra_classes and mine.size - other.size == extra_classes:
        skipped = max(extra_classes, 0), max(-extra_classes, 0)
        return ours.holding(mine.ravel()[skipped[0] :]), theirs.holding(other.ravel()[skipped[1] :])
    if mine.size != other.size:
        raise CaseFailure(
            f"output{name} has {mine.size} values, and the other side's has {other.size}; "
            "check output.dtype and label_offset"
        )
    return ours, theirs


def _between(mine: Tensor, other: Tensor, where: str) -> Distance:
    if not (mine.is_finite() and other.is_finite()):
        return Distance(math.nan, math.nan, math.nan, where)
    sums, largest = np.zeros(4), 0.0
    for ours, theirs in zip(mine.blocks(), other.blocks(), strict=True):
        gap = ours - theirs
        sums += (ours @ ours, theirs @ theirs, ours @ theirs, gap @ gap)
        largest = max(largest, float(np.abs(gap).max()))
    if not largest:
        return Distance(1.0, 0.0, 0.0, where)
    my_norm, other_norm = math.sqrt(sums[0]), math.sqrt(sums[1])
    cosine = float(sums[2]) / (my_norm * other_norm) if my_norm * other_norm else 0.0
    error = math.sqrt(sums[3]) / other_norm if other_norm else math.inf
    return Distance(max(-1.0, min(1.0, cosine)), error, largest, where)


@dataclass(frozen=True)
class ScoreRows:
    table: tuple[int, int]
    axis: int
    end: int
    peak: float

    def of(self, tensor: Tensor) -> Tensor:
        return tensor.holding(tensor.raw().reshape(self.table).take(range(_COORDINATES, self.end), self.axis))


def score_rows(tensor: Tensor) -> ScoreRows | None:
    """Find scores that share a table with box coordinates, which are large enough to hide them in a norm.

    They are the rows or columns from the fifth on that stay within 0 to 1.
    """
    sides = [side for side in tensor.shape or () if side != 1]
    if len(sides) != 2 or not 0 < sides[0] * sides[1] <= _LARGEST_HEAD:
        return None
    table = tensor.raw().reshape(sides)
    for axis in sorted((0, 1), key=sides.__getitem__):
        if sides[axis] <= _COORDINATES:
            continue
        low, high = tensor.dequantised(table.min(1 - axis)), tensor.dequantised(table.max(1 - axis))
        is_score = ((low >= -_ROUNDING) & (high <= 1 + _ROUNDING))[_COORDINATES:]
        count = is_score.size if is_score.all() else int(np.argmin(is_score))
        sizes = bool((low[2:_COORDINATES] >= -_ROUNDING).all())
        if count and sizes and (count == is_score.size or high[:_COORDINATES].min() > _SURELY_PIXELS):
            end = _COORDINATES + count
            return ScoreRows((sides[0], sides[1]), axis, end, float(high[_COORDINATES:end].max()))
    return None
