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

LEAST_IOU = 0.7  # that quantising explains, between two masks of one object
_COMPARED_SIDE, _STORED_SIDE = 64, 32


@dataclass(frozen=True)
class Mask:
    """It is where `values`, resized bilinearly, are over 0, within the box."""

    values: Array
    extent: Extent
    box: Extent

    def over(self, ys: Array, xs: Array) -> Array:
        """Whether it covers each crossing of these rows and columns of the photo, which are in order."""
        box, covered = self.box, np.zeros((len(ys), len(xs)), bool, order="F")  # pycocotools' order
        rows, columns = (
            slice(*np.searchsorted(ys, (box.y0, box.y1))),
            slice(*np.searchsorted(xs, (box.x0, box.x1))),
        )
        values = self.values
        for places in self.extent.in_cells(ys[rows], xs[columns], values.shape):
            places = (places - 0.5).clip(0, len(values) - 1)
            low = places.astype(int)
            high, part = np.minimum(low + 1, len(values) - 1), (places - low).astype(np.float32)[:, None]
            values = (values[low] * (1 - part) + values[high] * part).T
        covered[rows, columns] = values > 0
        return covered

    def difference(self, other: Self) -> str | None:
        corners = np.array([self.box, other.box])
        places = Extent(*corners[:, :2].min(0), *corners[:, 2:].max(0)).centres((_COMPARED_SIDE,) * 2)
        one, two = self.over(*places), other.over(*places)
        iou = (one & two).sum() / either if (either := (one | two).sum()) else 1
        return f"has a mask with an IoU of {iou:.2f}" if iou < LEAST_IOU else None

    def stored(self) -> str:
        """A square grid over the box, as bits in hexadecimal."""
        return np.packbits(self.over(*self.box.centres((_STORED_SIDE,) * 2))).tobytes().hex()

    @classmethod
    def restored(cls, bits: str, box: Sequence[float]) -> Self:
        try:
            grid = np.unpackbits(np.frombuffer(bytes.fromhex(bits), np.uint8)).reshape(
                _STORED_SIDE, _STORED_SIDE
            )
        except ValueError:
            raise CaseFailure("a saved mask is damaged", advice="save it again from a run") from None
        return cls(grid - np.float32(0.5), Extent(*box), Extent(*box))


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
