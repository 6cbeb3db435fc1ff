"""Outputs that are grids over a model's input, and where their cells lie in the photo."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, without_batch
from farm.tensors.fit import Fit
from farm.tensors.raw import Tensor


class Extent(NamedTuple):
    """The rectangle that a grid covers, in the photo's pixels. A letterbox reaches beyond the photo."""

    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def of_input(cls, fit: Fit, size: tuple[int, int]) -> Self:
        """`size` is the input's height and width."""
        across, down = (photo / scaled for photo, scaled in zip(fit.photo, fit.scaled, strict=True))
        x, y = fit.corner
        return cls(-x * across, -y * down, (size[1] - x) * across, (size[0] - y) * down)

    def centres(self, size: Sequence[int]) -> tuple[Array, Array]:
        """The y of each row and the x of each column, where it is cut into this width and height."""
        down, across = ((np.arange(count) + 0.5) / count for count in (size[1], size[0]))
        return self.y0 + down * (self.y1 - self.y0), self.x0 + across * (self.x1 - self.x0)

    def in_cells(self, ys: Array, xs: Array, shape: Sequence[int]) -> tuple[Array, Array]:
        """Where those fall on a grid of this shape."""
        return (ys - self.y0) * shape[0] / (self.y1 - self.y0), (xs - self.x0) * shape[1] / (
            self.x1 - self.x0
        )


def shrunk(size: Sequence[float], side: float) -> tuple[int, int]:
    """A width and height, scaled down until neither is over `side`."""
    ratio = min(1, side / max(size))
    return max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio))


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
            f"an output of {list(given[0].shape)} could have its channels first or last",
            advice="set task_options.layout to nchw or nhwc",
        )
    return choices[0]
