"""One object's mask, and YOLO's masks from their prototypes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array
from farm.tasks.detect.reader import require_scales
from farm.tasks.grids import Extent, channels_last
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instances
from farm.tasks.instances.yolo import Extras, is_map, read_yolo
from farm.tensors.raw import Tensor

LEAST_IOU = 0.75  # that quantising explains, between two masks of one object
_FIRM = 1.0  # a logit that rounding alone cannot turn
_COMPARED_SIDE, _STORED_SIDE = 64, 24


@dataclass(frozen=True)
class Mask:
    """It is where the logits, resized bilinearly, are over 0, within the box."""

    logits: Array
    extent: Extent
    box: Extent

    def over(self, ys: Array, xs: Array) -> Array:
        """Whether it covers each crossing of these rows and columns of the photo, which are in order."""
        box, covered = self.box, np.zeros((len(ys), len(xs)), bool, order="F")  # pycocotools' order
        rows = slice(*np.searchsorted(ys, (box.y0, box.y1)))
        columns = slice(*np.searchsorted(xs, (box.x0, box.x1)))
        covered[rows, columns] = self._logits_at(ys[rows], xs[columns]) > 0
        return covered

    def _logits_at(self, ys: Array, xs: Array) -> Array:
        values = self.logits
        for places in self.extent.in_cells(ys, xs, values.shape):
            places = (places - 0.5).clip(0, len(values) - 1)
            low = places.astype(int)
            high, part = np.minimum(low + 1, len(values) - 1), (places - low).astype(np.float32)[:, None]
            values = (values[low] * (1 - part) + values[high] * part).T
        return values

    def difference(self, other: Self) -> str | None:
        """Where the boxes overlap. A pixel that is a close call on both sides counts as agreeing."""
        corners = np.array([self.box, other.box])
        places = Extent(*corners[:, :2].max(0), *corners[:, 2:].min(0)).centres((_COMPARED_SIDE,) * 2)
        one, two = self._logits_at(*places), other._logits_at(*places)
        lead = np.maximum(np.abs(one), np.abs(two))
        wrong = ((one > 0) != (two > 0)) & (lead >= min(_FIRM, lead.max() / 4))
        iou = 1 - wrong.sum() / max(((one > 0) | (two > 0)).sum(), 1)
        return f"has a mask with an IoU of {iou:.2f}" if iou < LEAST_IOU else None

    def stored(self) -> str:
        """A square grid over the box. Each cell is a hexadecimal digit, and from 8 up it is covered."""
        digits = np.floor(2 * self._logits_at(*self.box.centres((_STORED_SIDE,) * 2)) + 7.999).clip(0, 15)
        return "".join(f"{digit:x}" for digit in digits.astype(int).flat)

    @classmethod
    def restored(cls, digits: str, box: Sequence[float]) -> Self:
        try:
            grid = np.reshape([int(digit, 16) for digit in digits], (_STORED_SIDE, _STORED_SIDE))
        except ValueError:
            raise CaseFailure("a saved mask is damaged", advice="save it again from a run") from None
        return cls((grid - 7.5) / 2, Extent(*box), Extent(*box))


def yolo_masks(task: InstanceTask, sample: Sample, outputs: Sequence[Tensor]) -> Instances[Mask]:
    """A mask is a weighted sum of the prototypes, which are the finest map."""
    maps = [tensor for tensor in outputs if is_map(tensor)]
    if not maps or len(outputs) < 2:
        raise CaseFailure(
            "yolo takes boxes and the masks' prototypes, such as [1, 116, 8400] and [1, 32, 160, 160]",
            advice="check task_options.decoder",
        )
    finest = max(maps, key=lambda tensor: tensor.raw().shape[-2])
    require_scales([finest])
    (raw,) = channels_last([finest], task.input_size, task.options.layout, [32])
    extent, width = Extent.of_input(task.fit(sample), task.input_size), raw.shape[2]

    def masks(extras: Extras, boxes: Array) -> list[Mask]:
        if extras.values.shape[1] != width:
            raise CaseFailure(
                f"each box has {extras.values.shape[1]} weights, and there are {width} prototypes",
                advice="check detect.classes and task_options.layout",
            )
        prototypes = finest.dequantised(raw).astype(np.float32)
        return [
            Mask(prototypes @ weights, extent, Extent(*box))
            for weights, box in zip(extras.values.astype(np.float32), boxes.tolist(), strict=True)
        ]

    rest = [tensor for tensor in outputs if tensor is not finest]
    return read_yolo(task, sample, rest, masks, width=width, labels=task.labels)
