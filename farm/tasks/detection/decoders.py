"""A detector's raw outputs to its boxes, best first, in the input's pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.tasks.detection import final, split
from farm.tasks.detection.decoding import Array, Candidates, Context, without_batch
from farm.tasks.detection.fused import fused
from farm.tensors.raw import Tensor, output_position

_MOST_CANDIDATES = 30_000
_DECODERS = {
    "ssd": final.ssd,
    "detr": final.detr,
    "rows": final.rows,
    "yolov5": split.yolov5,
    "yolov8": split.yolov8,
}


def decode(decoder: str | Function, outputs: Sequence[Tensor], context: Context, iou: float) -> Candidates:
    settings = context.settings
    if settings.outputs:
        outputs = [outputs[output_position(word, outputs, "detect.outputs")] for word in settings.outputs]
        context = replace(context, roles=())
    if isinstance(decoder, Function):
        found = final.by_function(decoder, outputs, context)
    elif decoder.startswith("yolo"):
        _require_scales(outputs)
        one_table = len(outputs) == 1 and without_batch(outputs[0], 2).ndim <= 2
        found = fused(decoder, outputs[0], context) if one_table else _DECODERS[decoder](outputs, context)
    else:
        _require_scales(outputs if decoder == "detr" else ())
        found = _DECODERS[decoder](outputs, context)
    passing = np.flatnonzero(found.scores >= context.threshold)
    order = passing[np.argsort(-found.scores[passing], kind="stable")][:_MOST_CANDIDATES]
    if not found.final:
        groups = found.classes[order] if settings.nms == "by_class" else np.zeros(len(order))
        order = order[_survivors(found.corners[order], groups, iou, settings.max_boxes)]
    order = order[: settings.max_boxes]
    return replace(
        found, corners=found.corners[order], scores=found.scores[order], classes=found.classes[order]
    )


def _require_scales(outputs: Sequence[Tensor]) -> None:
    for position, tensor in enumerate(outputs):
        if "int" in tensor.dtype and not tensor.scale:
            raise CaseFailure(
                f"output '{tensor.name or position}' is {tensor.dtype}, and nothing gives its scale; "
                "set output.scale and zero_point, or have the tool save floats"
            )


def _survivors(corners: Array, groups: Array, iou: float, most: int) -> list[int]:
    """Non-maximum suppression, of boxes that come best first."""
    x0, y0, x1, y1 = corners.T
    areas = (x1 - x0) * (y1 - y0)
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups)}
    alive, kept = np.ones(len(corners), bool), []
    for best in range(len(corners)):
        if not alive[best]:
            continue
        kept.append(best)
        if len(kept) == most:
            break
        rest = members[groups[best]]
        across = np.minimum(x1[rest], x1[best]) - np.maximum(x0[rest], x0[best])
        down = np.minimum(y1[rest], y1[best]) - np.maximum(y0[rest], y0[best])
        shared = np.maximum(across, 0) * np.maximum(down, 0)
        alive[rest[shared > iou * (areas[rest] + areas[best] - shared)]] = False
    return kept
