"""A tool's answer as labelled boxes in the photo's own pixels: chooses the decoder, then applies NMS."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from farm.config.detect import DECODERS, Detect
from farm.config.inputs import Sample
from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.results import Box
from farm.tasks.base import Task
from farm.tasks.detect import final, split
from farm.tasks.detect.boxes import MAX_BOXES, Detections, overlaps
from farm.tasks.detect.decoding import OWN_DECODER, SURELY_PIXELS, Array, Candidates, Context, without_batch
from farm.tasks.detect.fused import fused
from farm.tasks.labels import Labels, printed_class
from farm.tasks.values import Answer
from farm.tensors.fit import Fit
from farm.tensors.photo import photo_size
from farm.tensors.raw import Tensor, output_position
from farm.tensors.shapes import declarations

_MOST_CANDIDATES = 30_000
_DECODERS = {
    "ssd": final.ssd,
    "detr": final.detr,
    "rows": final.rows,
    "yolov5": split.yolov5,
    "yolov8": split.yolov8,
    "yolox": split.yolox,
}


def read_boxes(task: Task[Any], detect: Detect, sample: Sample, answer: Answer) -> Detections:
    size, outputs = photo_size(sample.photo) if sample.photo else None, answer.outputs
    nothing = Detections(None, lambda score, iou: [], detect.score, size)
    if answer.boxes is not None and not (outputs and detect.decoder):
        return _printed(task, detect, answer.boxes, nothing)
    # What a model makes of zeros is no answer, and a case that only times it need name no decoder.
    if not (outputs and (sample.files or detect.decoder) and all(tensor.is_finite() for tensor in outputs)):
        return nothing
    return _decoded(task, detect, sample, outputs, nothing)


def _printed(task: Task[Any], detect: Detect, printed: Sequence[Box], base: Detections) -> Detections:
    if len(printed) > MAX_BOXES:
        what = f"the tool printed {len(printed):,} boxes for one photo, over the limit of {MAX_BOXES:,}"
        raise CaseFailure(what, advice="raise its threshold")
    offset, boxes = task.settings.label_offset, []
    labels = task.labels and task.labels.for_classes(detect.classes, offset)
    for box in sorted(printed, key=lambda box: -(box.score or 0)):
        index, label = printed_class(box.index, box.label and box.label.strip(), offset, labels)
        boxes.append(box.model_copy(update={"index": index, "label": label}))

    def over(score: float, _iou: float = 0) -> list[Box]:
        return [box for box in boxes if box.score is None or box.score >= score]

    return replace(base, boxes=over(detect.score), again=over, labels=labels)


def _decoded(
    task: Task[Any], detect: Detect, sample: Sample, outputs: Sequence[Tensor], base: Detections
) -> Detections:
    roles = [info.role for info in declarations(outputs, task.model.outputs if task.model else ())]
    if (decoder := detect.decoder or ("ssd" if any(roles) else None)) is None:
        raise CaseFailure(f"set detect.decoder to one of {', '.join(DECODERS)}, or to FILE.py:NAME")
    fit, unit, offset, labels = task.fit(sample), detect.coordinates, task.settings.label_offset, task.labels
    assert task.recipe.size
    if on_photo := unit == "photo" or ("scale_factor" in sample.files and not unit):
        fit = Fit(fit.photo, fit.photo)
    counts = {len(labels) + offset, len(labels.without_background) + offset} if labels else set()
    context = Context(detect, task.recipe.size, detect.score, tuple(counts), roles)
    found = decode(decoder, outputs, context, detect.iou)
    if sample.files:  # on zeros, a sound model may find anything
        refuse_impossible(found, fit.photo[::-1] if on_photo else context.size)
    if labels and decoder == "ssd" and not offset:
        labels = labels.without_background  # the operator leaves it out
    elif labels:
        labels = labels.for_classes(found.class_count, offset)

    def boxes(candidates: Candidates) -> list[Box]:
        return list(filter(None, photo_boxes(candidates, fit, offset, labels)))

    def again(score: float, iou: float) -> list[Box]:
        return boxes(decode(decoder, outputs, replace(context, threshold=score), iou))

    return Detections(
        boxes(found), again, detect.score, base.size, labels, found.class_count, not found.final
    )


def photo_boxes(found: Candidates, fit: Fit, offset: int, labels: Labels | None) -> list[Box | None]:
    """One for each candidate, or None if it lies wholly in the padding."""
    boxes = []
    for corners, score, index in zip(
        found.corners.tolist(), found.scores.tolist(), (found.classes - offset).tolist(), strict=True
    ):
        x0, y0, x1, y1 = (round(value, 2) for value in fit.to_photo(corners))
        box = Box(index=index, label=labels and labels.name(index), score=score, box=(x0, y0, x1, y1))
        boxes.append(box if x0 < x1 and y0 < y1 else None)
    return boxes


def decode(decoder: str | Function, outputs: Sequence[Tensor], context: Context, iou: float) -> Candidates:
    settings = context.settings
    if settings.outputs:
        outputs = [outputs[output_position(word, outputs, "detect.outputs")] for word in settings.outputs]
        context = replace(context, roles=())
    if isinstance(decoder, Function):
        found = final.by_function(decoder, outputs, context)
    elif decoder.startswith("yolo"):
        require_scales(outputs)
        one_table = len(outputs) == 1 and without_batch(outputs[0], 2).ndim <= 2
        found = fused(decoder, outputs[0], context) if one_table else _DECODERS[decoder](outputs, context)
    else:
        require_scales(outputs if decoder == "detr" else ())
        found = _DECODERS[decoder](outputs, context)
    passing = np.flatnonzero(found.scores >= context.threshold)
    order = passing[np.argsort(-found.scores[passing], kind="stable")][:_MOST_CANDIDATES]
    if not found.final:
        groups = found.classes[order] if settings.nms == "by_class" else np.zeros(len(order))
        order = order[_survivors(found.corners[order], groups, iou, settings.max_boxes)]
    return found.chosen(order[: settings.max_boxes])


def refuse_impossible(found: Candidates, size: tuple[int, int]) -> None:
    """Boxes that cannot be objects show that the outputs were read wrongly."""
    x0, y0, x1, y1 = found.corners.T
    height, width = size
    signs = {
        "have their corners the wrong way round": ((x1 < x0) | (y1 < y0), 1),
        "lie outside the input": ((x1 <= 0) | (y1 <= 0) | (x0 >= width) | (y0 >= height), 3),
        "are a few pixels in the input's corner": (np.maximum(x1, y1) < min(SURELY_PIXELS, min(size) / 8), 3),
        "are a few pixels across": (np.maximum(x1 - x0, y1 - y0) < min(4, min(size) / 16), 20),
    }
    for sign, (wrong, least) in signs.items():
        if wrong.sum() >= max(least, 0.75 * len(wrong)):
            what = f"the decoder does not fit these outputs: {wrong.sum()} of {len(wrong)} boxes {sign}"
            raise CaseFailure(what, advice=OWN_DECODER)


def require_scales(outputs: Sequence[Tensor]) -> None:
    for position, tensor in enumerate(outputs):
        if "int" in tensor.dtype and not tensor.scale:
            raise CaseFailure(
                f"output '{tensor.name or position}' is {tensor.dtype}, and nothing gives its scale; "
                "set output.scale and zero_point, or have the tool save floats"
            )


def _survivors(corners: Array, groups: Array, iou: float, most: int) -> list[int]:
    """Non-maximum suppression, of boxes that come best first."""
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups)}
    alive, kept = np.ones(len(corners), bool), []
    for best in range(len(corners)):
        if not alive[best]:
            continue
        kept.append(best)
        if len(kept) == most:
            break
        rest = members[groups[best]]
        alive[rest[overlaps(corners[best], corners[rest]) > iou]] = False
    return kept
