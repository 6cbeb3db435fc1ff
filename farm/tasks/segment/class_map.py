"""A class for each pixel, from a model's scores, its ready class map, or its one-channel mask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, are_scores, is_whole, without_batch
from farm.tasks.grids import Extent, channels_last, shrunk
from farm.tasks.labels import Labels
from farm.tasks.segment.options import SegmentOptions
from farm.tensors.raw import Tensor

MAX_CLASSES = 65_536
NO_CLASS = -2  # cropped off the photo before the model saw it, or below `label_offset`
# A class that leads by less, as a logit, may lose to the next through rounding alone.
_FIRM_LEAD = 1.0
_STORED_SIDE = 64
_RUN = re.compile(r"(-?\d{1,9})(\??)x(\d{1,2})")


@dataclass(frozen=True)
class ClassMap:
    cells: Array
    firm: Array  # where rounding could not have given another class
    extent: Extent
    size: tuple[int, int]  # the photo's width and height
    classes: int | None = None  # how many the model has
    labels: Labels | None = None

    def at(self, size: Sequence[int]) -> Array:
        """Over the photo at this width and height, by nearest neighbour."""
        return self._over_photo(self.cells, size, NO_CLASS)

    def firm_at(self, size: Sequence[int]) -> Array:
        return self._over_photo(self.firm, size, False)

    def _over_photo(self, cells: Array, size: Sequence[int], outside: int) -> Array:
        places = self.extent.in_cells(*Extent(0, 0, *self.size).centres(size), cells.shape)
        rows, columns = (
            np.floor(along).clip(-1, side).astype(int) + 1
            for along, side in zip(places, cells.shape, strict=True)
        )
        return np.asarray(np.pad(cells, 1, constant_values=outside)[rows][:, columns])

    @property
    def resolution(self) -> tuple[int, int]:
        """How many cells lie across the photo, and down it."""
        ys, xs = self.extent.in_cells(
            np.array([0, self.size[1]]), np.array([0, self.size[0]]), self.cells.shape
        )
        return max(1, round(xs[1] - xs[0])), max(1, round(ys[1] - ys[0]))

    def emptied(self) -> Self:
        return replace(self, cells=np.zeros_like(self.cells), firm=np.ones_like(self.firm))

    def name(self, index: int) -> str:
        return (self.labels and self.labels.name(index)) or (f"class {index}" if index >= 0 else "no class")

    def cover(self) -> dict[int, float]:
        """The share of the photo that each class has, the largest first."""
        classes, counts = np.unique(self.at(self.resolution), return_counts=True)
        return {int(classes[at]): float(counts[at] / counts.sum()) for at in np.argsort(-counts)}

    def stored(self) -> list[str]:
        """A small copy. Each row is runs such as `15x8`, with `15?x2` where the class is not firm."""
        size = shrunk(self.resolution, _STORED_SIDE)
        return [
            " ".join(
                f"{index}{'' if firm else '?'}x{len(list(run))}"
                for (index, firm), run in groupby(zip(*row, strict=True))
            )
            for row in zip(self.at(size).tolist(), self.firm_at(size).tolist(), strict=True)
        ]

    @classmethod
    def restored(cls, rows: Sequence[str], size: tuple[int, int], labels: Labels | None = None) -> Self:
        table = [
            [(int(index), not doubt) for index, doubt, count in _RUN.findall(row) for _ in range(int(count))]
            for row in rows
        ]
        if len({len(row) for row in table}) != 1 or not table[0]:
            raise CaseFailure("the saved class map is damaged", advice="save it again from a run")
        both = np.array(table, np.int32)
        return cls(both[..., 0], both[..., 1] > 0, Extent(0, 0, *size), size, labels=labels)


class Cells(NamedTuple):
    classes: Array
    firm: Array
    class_count: int | None


def read_cells(tensor: Tensor, size: tuple[int, int], options: SegmentOptions, labels: int | None) -> Cells:
    """`size` is the input's, and `labels` how many classes the label file names."""
    raw = without_batch(tensor, 2)
    if raw.ndim not in (2, 3) or not raw.size:
        fix = "check output.tensor" if tensor.shape else "set output.shape"
        raise CaseFailure(
            f"segment takes a map such as [1, 257, 257, 21] or [1, 513, 513], "
            f"and the output is {list(tensor.raw().shape)}; {fix}"
        )
    if raw.ndim == 3:
        (raw,) = channels_last([tensor], size, options.layout, [labels] if labels else [])
    channels = raw.shape[2] if raw.ndim == 3 else 1
    if options.decoder and (options.decoder == "logits") != (channels > 1):
        raise CaseFailure(
            f"the output has {channels} channel{'s' * (channels > 1)}, so it is not read by "
            f"'{options.decoder}'; correct task_options.decoder, or leave it out"
        )
    if channels > 1:
        return _from_scores(tensor, raw)
    values = tensor.dequantised(raw.reshape(raw.shape[:2]))
    if (options.decoder or _decoder(tensor, values, labels)) == "class_map":
        classes = np.rint(values.clip(-1, MAX_CLASSES)).astype(np.int32)
        if not 0 <= classes.min() <= classes.max() < (labels or MAX_CLASSES):
            raise CaseFailure(
                f"the class map runs from {values.min():g} to {values.max():g}, which are not all classes",
                advice="check `labels`, label_offset and output.dtype",
            )
        return Cells(classes, _off_the_edges(classes), labels)
    logits = _logit(values) if are_scores(values) else values
    lead = logits - _logit(np.array(options.threshold))
    return Cells((lead > 0).astype(np.int32), _leading(np.abs(lead)), 2)


def _from_scores(tensor: Tensor, raw: Array) -> Cells:
    best = raw.argmax(2)[..., None]
    others = raw.astype(np.float32)
    np.put_along_axis(others, best, -np.inf, 2)
    first, second = (
        tensor.dequantised(np.take_along_axis(raw, best, 2)[..., 0]),
        tensor.dequantised(others.max(2)),
    )
    if are_scores(np.array(tensor.extremes())):
        first, second = (np.log(np.maximum(chances, 1e-6)) for chances in (first, second))
    return Cells(best[..., 0].astype(np.int32), _leading(first - second), raw.shape[2])


def _leading(lead: Array) -> Array:
    """A model whose scores all lie close together is held to its own usual lead."""
    return np.asarray(lead >= min(_FIRM_LEAD, float(np.median(lead)) / 3))


def _off_the_edges(classes: Array) -> Array:
    """A ready class map has no scores, so only its edges are known to be close calls."""
    edged = np.pad(classes, 1, mode="edge")
    around = edged[:-2, 1:-1], edged[2:, 1:-1], edged[1:-1, :-2], edged[1:-1, 2:]
    return np.asarray(np.logical_and.reduce([side == classes for side in around]))


def _decoder(tensor: Tensor, values: Array, labels: int | None) -> str:
    """Of one channel. A mask that holds only 0 and 1 reads the same either way."""
    low, high = tensor.extremes()
    is_unscaled_byte = tensor.dtype in ("int8", "uint8") and not tensor.scale
    if is_unscaled_byte and (low < 0 or high > max(labels or 0, 254)):
        raise CaseFailure(
            f"the output runs from {low:g} to {high:g}, which are not all classes",
            advice="if it is a quantised mask, set output.scale and zero_point; else check `labels`",
        )
    if low >= 0 and is_whole(values):
        return "class_map"
    if (labels or 2) > 2 or (low >= 0 and not are_scores(values)):
        raise CaseFailure(
            f"one channel from {low:.3g} to {high:.3g} could be classes or a mask; "
            "set task_options.decoder to class_map or mask"
        )
    return "mask"


def _logit(chances: Array) -> Array:
    chances = chances.clip(1e-6, 1 - 1e-6)
    return np.asarray(np.log(chances / (1 - chances)))
