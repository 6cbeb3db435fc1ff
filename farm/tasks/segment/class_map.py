"""A class for each pixel, from a model's scores, its ready class map, or its one-channel mask."""

from dataclasses import dataclass

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, are_scores, is_whole, sigmoid, without_batch
from farm.tasks.grids import Frame, channels_last
from farm.tasks.segment.options import SegmentOptions
from farm.tensors.raw import Tensor

UNSEEN = -2  # cropped off the photo before the model saw it
# A class that leads by less, as a logit, may lose to the next through rounding alone.
_FIRM_LEAD = 1.0


@dataclass(frozen=True)
class ClassMap:
    cells: Array
    frame: Frame
    classes: int | None  # how many the model has
    lead: Array | None = None  # of each cell's class over the next, as a logit

    def at(self, size: tuple[int, int]) -> Array:
        """Over the photo at this width and height, by nearest neighbour."""
        return self._over_photo(self.cells, size, UNSEEN)

    def firm_at(self, size: tuple[int, int]) -> Array:
        lead = np.full(self.cells.shape, np.inf) if self.lead is None else self.lead
        return self._over_photo(lead >= _FIRM_LEAD, size, False)

    def _over_photo(self, cells: Array, size: tuple[int, int], outside: int) -> Array:
        rows, columns = (
            np.floor(places).clip(-1, side).astype(int) + 1
            for places, side in zip(self.frame.on_grid(cells.shape, size), cells.shape, strict=True)
        )
        return np.asarray(np.pad(cells, 1, constant_values=outside)[rows][:, columns])


def read_class_map(tensor: Tensor, frame: Frame, options: SegmentOptions, labels: int | None) -> ClassMap:
    raw = without_batch(tensor, 2)
    if raw.ndim not in (2, 3) or not raw.size:
        fix = "check output.tensor" if tensor.shape else "set output.shape"
        raise CaseFailure(
            f"segment takes a map such as [1, 257, 257, 21] or [1, 513, 513], "
            f"and the output is {list(tensor.raw().shape)}; {fix}"
        )
    if raw.ndim == 3:
        (raw,) = channels_last([tensor], frame.size, options.layout, [labels] if labels else [])
    channels = raw.shape[2] if raw.ndim == 3 else 1
    if options.decoder and (options.decoder == "logits") != (channels > 1):
        raise CaseFailure(
            f"the output has {channels} channel{'s' * (channels > 1)}, so it is not read by "
            f"'{options.decoder}'; correct task_options.decoder, or leave it out"
        )
    if channels > 1:
        return _from_scores(tensor, raw, frame)
    values = tensor.dequantised(raw.reshape(raw.shape[:2]))
    if (options.decoder or _decoder(tensor, values, labels)) == "class_map":
        return ClassMap(np.rint(values).astype(np.int32), frame, labels)
    logits = _logit(values) if are_scores(values) else values
    lead = logits - _logit(np.array(options.threshold))
    return ClassMap((lead > 0).astype(np.int32), frame, 2, np.abs(lead))


def _from_scores(tensor: Tensor, raw: Array, frame: Frame) -> ClassMap:
    best = raw.argmax(2)[..., None]
    others = raw.astype(np.float32)
    np.put_along_axis(others, best, -np.inf, 2)
    first, second = tensor.dequantised(np.take_along_axis(raw, best, 2)[..., 0]), tensor.dequantised(others.max(2))
    if are_scores(np.array(tensor.extremes())):
        first, second = (np.log(np.maximum(chances, 1e-6)) for chances in (first, second))
    return ClassMap(best[..., 0].astype(np.int32), frame, raw.shape[2], first - second)


def _decoder(tensor: Tensor, values: Array, labels: int | None) -> str:
    """Of one channel. A mask that holds only 0 and 1 reads the same either way."""
    low, high = tensor.extremes()
    is_unscaled_byte = tensor.dtype in ("int8", "uint8") and not tensor.scale
    if is_unscaled_byte and (low < 0 or high >= (labels or 255)):
        raise CaseFailure(
            f"the output runs from {low:g} to {high:g}, which are not all classes; if it is a quantised mask, "
            "set output.scale and zero_point, and else check `labels`"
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


@dataclass
class Overlap:
    """Pixels by class: the diagonal and the two margins of a confusion matrix."""

    shared: Array
    labelled: Array
    predicted: Array
