"""A tool's answer as labelled boxes in the photo's own pixels: chooses the decoder, then applies NMS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from farm.config.detect import DECODERS, Detect
from farm.config.inputs import Sample
from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.results import Box
from farm.tasks.base import Task
from farm.tasks.detect import final, split
from farm.tasks.detect.boxes import MAX_BOXES, Detections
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


@dataclass(frozen=True)
class BoxReader:
    task: Task[Any]
    detect: Detect
    labels: Labels | None

    def read(self, sample: Sample, answer: Answer) -> Detections:
        size = photo_size(sample.photo) if sample.photo else None
        if answer.boxes is not None and not (answer.outputs and self.detect.decoder):
            return self._printed(answer.boxes, size)
        # What a model makes of zeros is no answer, and a case that only times it need name no decoder.
        idle = not sample.files and not self.detect.decoder
        if idle or not answer.outputs or not all(tensor.is_finite() for tensor in answer.outputs):
            return Detections(None, lambda score, iou: [], self.detect.score, size)
        return self._decoded(sample, answer.outputs, size)

    def _printed(self, printed: Sequence[Box], size: tuple[int, int] | None) -> Detections:
        if len(printed) > MAX_BOXES:
            raise CaseFailure(
                f"the tool printed {len(printed):,} boxes for one photo, over the limit of {MAX_BOXES:,}; "
                "raise its threshold"
            )
        offset = self.task.settings.label_offset
        labels = self.labels and self.labels.for_classes(self.detect.classes, offset)
        boxes = []
        for box in sorted(printed, key=lambda box: -(box.score or 0)):
            index, label = printed_class(box.index, box.label and box.label.strip(), offset, labels)
            boxes.append(box.model_copy(update={"index": index, "label": label}))

        def over(score: float, _iou: float = 0) -> list[Box]:
            return [box for box in boxes if box.score is None or box.score >= score]

        return Detections(over(self.detect.score), over, self.detect.score, size, labels)

    def _decoded(self, sample: Sample, outputs: Sequence[Tensor], size: tuple[int, int] | None) -> Detections:
        roles = [
            info.role for info in declarations(outputs, self.task.model.outputs if self.task.model else ())
        ]
        decoder = self.detect.decoder or ("ssd" if any(roles) else None)
        if decoder is None:
            raise CaseFailure(f"set detect.decoder to one of {', '.join(DECODERS)}, or to FILE.py:NAME")
        fit, unit = self.task.fit(sample), self.detect.coordinates
        assert self.task.recipe.size
        if on_photo := unit == "photo" or ("scale_factor" in sample.files and not unit):
            fit = Fit(fit.photo, fit.photo)
        offset = self.task.settings.label_offset
        counts = {len(self.labels), len(self.labels.without_background)} if self.labels else set()
        context = Context(
            self.detect, self.task.recipe.size, self.detect.score, tuple(n + offset for n in counts), roles
        )
        found = decode(decoder, outputs, context, self.detect.iou)
        if sample.files:  # on zeros, a sound model may find anything
            refuse_impossible(found, fit.photo[::-1] if on_photo else context.size)
        labels = self.labels and self.labels.for_classes(found.class_count, offset)
        if self.labels and decoder == "ssd" and not offset:
            labels = self.labels.without_background  # the operator leaves it out

        def again(score: float, iou: float) -> list[Box]:
            return _boxes(
                decode(decoder, outputs, replace(context, threshold=score), iou), fit, offset, labels
            )

        return Detections(
            _boxes(found, fit, offset, labels),
            again,
            self.detect.score,
            size,
            labels,
            found.class_count,
            not found.final,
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


def _boxes(found: Candidates, fit: Fit, offset: int, labels: Labels | None) -> list[Box]:
    return list(filter(None, photo_boxes(found, fit, offset, labels)))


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
