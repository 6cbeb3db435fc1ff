"""Finds scores that share an output with box coordinates, which are large enough to hide them in a norm."""

from dataclasses import dataclass

import numpy as np

from farm.tensors.raw import Tensor

_COORDINATES = 4
_LARGEST_HEAD = 2**24  # values
_ROUNDING = 0.01
_SURELY_PIXELS = 16


@dataclass(frozen=True)
class ScoreRows:
    table: tuple[int, int]
    axis: int
    end: int
    peak: float

    def of(self, tensor: Tensor) -> Tensor:
        return tensor.holding(tensor.raw().reshape(self.table).take(range(_COORDINATES, self.end), self.axis))


def score_rows(tensor: Tensor) -> ScoreRows | None:
    """In a table, the rows or columns from the fifth on that stay within 0 to 1, after four like a box's."""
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
