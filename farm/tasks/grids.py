"""Outputs that are grids over a model's input, and where their cells lie in the photo."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, without_batch
from farm.tensors.fit import Fit
from farm.tensors.raw import Tensor


@dataclass(frozen=True)
class Frame:
    """A photo within a model's input."""

    fit: Fit
    size: tuple[int, int]  # of the input: height and width

    def on_grid(self, grid: Sequence[int], size: tuple[int, int]) -> tuple[Array, Array]:
        """Where the rows and columns of the photo, at this width and height, fall on a grid, in cells."""

        def along(axis: int) -> Array:
            centres = (np.arange(size[axis]) + 0.5) / size[axis]
            in_input = centres * self.fit.scaled[axis] + self.fit.corner[axis]
            return np.asarray(in_input * grid[1 - axis] / self.size[1 - axis])

        return along(1), along(0)

    def to_photo(self, points: Array) -> Array:
        """From x and y in the input's pixels. Unlike a box, a point may lie outside the photo."""
        return np.asarray((points - self.fit.corner) * self.fit.photo / self.fit.scaled)


def channels_last(
    maps: Sequence[Tensor], size: tuple[int, int], layout: str | None, channels: Sequence[int] = ()
) -> list[Array]:
    """Raw values by row, column and channel. The grids are the sides that have the input's proportions."""
    given = [without_batch(tensor, 3) for tensor in maps]
    readings = {"nhwc": given, "nchw": [raw.transpose(1, 2, 0) for raw in given]}
    if layout:
        return readings[layout]

    def is_grid(raw: Array) -> bool:
        rows, columns = raw.shape[:2]
        return bool(abs(rows / size[0] - columns / size[1]) * min(size) <= 1.5)

    choices = [reading for reading in readings.values() if all(map(is_grid, reading))] or [*readings.values()]
    if len(choices) > 1:
        choices = [reading for reading in choices if reading[0].shape[2] in (1, *channels)]
    if len(choices) != 1:
        raise CaseFailure(
            f"an output of {list(given[0].shape)} could have its channels first or last; "
            "set task_options.layout to nchw or nhwc"
        )
    return choices[0]
