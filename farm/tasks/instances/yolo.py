"""YOLO's heads for masks and poses: a detector's, with more values for each box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, Candidates, Context, without_batch
from farm.tasks.detect.reader import decode, photo_boxes, refuse_impossible, require_scales
from farm.tasks.detect.split import maps_by_stride
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instance, Instances, S
from farm.tasks.labels import Labels
from farm.tensors.raw import Tensor

_STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class Extras:
    """The values that follow each box."""

    values: Array
    places: Array | None = (
        None  # each box's column, row and stride, where the values are relative to its cell
    )


def is_map(tensor: Tensor) -> bool:
    return without_batch(tensor, 2).ndim == 3


def has_split_heads(outputs: Sequence[Tensor]) -> bool:
    """Maps of three sizes or more, whichever side their channels are on."""
    return len({without_batch(one, 2).shape[1] for one in outputs if is_map(one)}) >= len(_STRIDES)


def read_yolo(
    task: InstanceTask,
    sample: Sample,
    outputs: Sequence[Tensor],
    shapes: Callable[[Extras, Array], Sequence[S]],
    *,
    width: int,
    classes: int | None = None,
    labels: Labels | None = None,
) -> Instances[S]:
    """`shapes` makes one from each box's extras, of which there are `width`, and its corners in the photo."""
    require_scales(outputs)
    size, fit, offset = task.input_size, task.fit(sample), task.settings.label_offset
    decoder, detect = task.detect.decoder or "yolov8", task.detect.model_copy(update={"outputs": ()})
    counts = tuple({len(labels) + offset, len(labels.without_background) + offset}) if labels else ()
    gather: Callable[[Candidates], Extras] = _from_table
    if len(outputs) == 1:
        cells = _cells(size)
        sides = sorted(
            without_batch(outputs[0], 2).shape, key=lambda side: (side in (cells, 3 * cells), side)
        )
        decoder = task.detect.decoder or ("yolov5" if sides[-1] == 3 * cells else "yolov8")
        classes = detect.classes or classes or sides[0] - width - (5 if decoder == "yolov5" else 4)
        if classes < 1:
            raise _not_yolo(outputs, width)
        detect = detect.model_copy(update={"classes": classes})
    context = Context(detect, size, detect.score, counts)
    if len(outputs) > 1:
        outputs, gather = _split(outputs, width, context)
    first = decode(decoder, outputs, context, detect.iou)
    refuse_impossible(first, size)
    names = labels and labels.for_classes(first.class_count, offset)

    def again(score: float, iou: float) -> list[Instance[S]]:
        is_first = (score, iou) == (detect.score, detect.iou)
        found = first if is_first else decode(decoder, outputs, replace(context, threshold=score), iou)
        boxes = photo_boxes(found, fit, offset, names)
        kept = [box for box in boxes if box]
        if not kept:
            return []
        extras = gather(found.chosen(np.flatnonzero([box is not None for box in boxes])))
        return list(map(Instance, kept, shapes(extras, np.array([box.box for box in kept]))))

    known = {"labels": names, "class_count": first.class_count, "shows_faint": not first.final}
    return Instances.of(again, detect.score, detect.iou, fit.photo, **known)


def _cells(size: tuple[int, int]) -> int:
    return sum(-(-size[0] // stride) * -(-size[1] // stride) for stride in _STRIDES)


def _from_table(found: Candidates) -> Extras:
    return Extras(np.empty((len(found.scores), 0)) if found.extras is None else found.extras)


def _split(
    outputs: Sequence[Tensor], width: int, context: Context
) -> tuple[list[Tensor], Callable[[Candidates], Extras]]:
    """The maps of boxes and classes. The extras are a map for each stride, or Rockchip's one table."""
    cells = _cells(context.size)
    tables = [one for one in outputs if one.raw().shape[-1] == cells and one.raw().size == width * cells]
    by_stride = maps_by_stride("yolov8", [one for one in outputs if one not in tables], context)
    if tables:
        own, places = tables[:1], None
        raw = [tables[0].raw().reshape(width, cells).T]
    else:
        maps = {
            stride: item for stride, group in by_stride.items() for item in group if item.channels == width
        }
        if len(maps) < len(by_stride):
            raise _not_yolo(outputs, width)
        own, raw = (
            [item.tensor for item in maps.values()],
            [item.raw.reshape(-1, width) for item in maps.values()],
        )
        grids = [(np.indices(item.raw.shape[:2]).reshape(2, -1), stride) for stride, item in maps.items()]
        places = np.concatenate([np.c_[x, y, np.full(len(x), stride)] for (y, x), stride in grids])

    def gather(found: Candidates) -> Extras:
        if found.cells is None:
            raise _not_yolo(outputs, width)
        values = np.concatenate([tensor.dequantised(part) for tensor, part in zip(own, raw, strict=True)])
        return Extras(values[found.cells], None if places is None else places[found.cells])

    return [one for one in outputs if not any(one is other for other in own)], gather


def _not_yolo(outputs: Sequence[Tensor], width: int) -> CaseFailure:
    shapes = ", ".join(str(list(tensor.raw().shape)) for tensor in outputs[:13])
    return CaseFailure(
        f"yolo takes {width} more values for each box, in its table or in a map for each of YOLOv8's strides",
        evidence=[f"the outputs are {shapes}"],
        advice="check task_options, and output.tensor",
    )
