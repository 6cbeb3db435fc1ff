"""YOLO heads as NPU compilers cut them off: a feature map, or several, for each stride."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import (
    Array,
    Candidates,
    Context,
    ambiguous,
    are_scores,
    corners_of,
    grid_boxes,
    not_of,
    sigmoid,
    softmax,
    without_batch,
)
from farm.tensors.raw import Tensor

_STRIDES = (2, 4, 8, 16, 32, 64, 128)
_BINS = 16  # for each side of a YOLOv8 box
_CHANNELS: dict[str, Callable[[int], list[int]]] = {  # of a stride's one map, for so many classes
    "yolov5": lambda classes: [3 * (5 + classes)],
    "yolov8": lambda classes: [4 * _BINS + classes, 4 + classes],
    "yolox": lambda classes: [5 + classes],
}
_COCO_ANCHORS = {
    8: (10, 13, 16, 30, 33, 23),
    16: (30, 61, 62, 45, 59, 119),
    32: (116, 90, 156, 198, 373, 326),
}


@dataclass(frozen=True)
class FeatureMap:
    """`raw` is height by width by channels."""

    tensor: Tensor
    raw: Array

    @property
    def channels(self) -> int:
        return int(self.raw.shape[-1])


def maps_by_stride(decoder: str, outputs: Sequence[Tensor], context: Context) -> dict[int, list[FeatureMap]]:
    """The layout is the one under which every output is a grid over the input."""
    height, width = context.size
    strides = {(-(-height // stride), -(-width // stride)): stride for stride in _STRIDES}
    readings = []
    for layout in [context.settings.layout] if context.settings.layout else ["nhwc", "nchw"]:
        maps = [FeatureMap(tensor, _channels_last(without_batch(tensor, 3), layout)) for tensor in outputs]
        if all(item.raw.ndim == 3 and item.raw.shape[:2] in strides for item in maps):
            readings.append(maps)
    if not readings:
        raise not_of(decoder, outputs, f"one table, or maps that are grids over its {width}x{height} input")
    if len(readings) > 1 and any(len(tensor.shape or ()) < 5 for tensor in outputs):
        raise ambiguous("the outputs could have their channels first or last", "layout")
    by_stride: dict[int, list[FeatureMap]] = {}
    for item in readings[0]:
        by_stride.setdefault(strides[item.raw.shape[0], item.raw.shape[1]], []).append(item)
    return dict(sorted(by_stride.items()))


def _channels_last(raw: Array, layout: str) -> Array:
    if raw.ndim == 4 and len(raw) == 3:  # YOLOv5's own [anchor, H, W, values]
        return raw.transpose(1, 2, 0, 3).reshape(*raw.shape[1:3], -1)
    return raw.transpose(1, 2, 0) if raw.ndim == 3 and layout == "nchw" else raw


def _are_logits(maps: Sequence[FeatureMap], context: Context) -> bool:
    lows, highs = zip(*(item.tensor.extremes(item.raw) for item in maps), strict=True)
    return context.are_logits(min(lows), max(highs))


def yolov5(outputs: Sequence[Tensor], context: Context) -> Candidates:
    by_stride = maps_by_stride("yolov5", outputs, context)
    maps = [group[0] for group in by_stride.values()]
    if len(maps) != len(outputs):
        raise not_of("yolov5", outputs, "one map for each stride")
    if not context.settings.anchors:
        _refuse_other_family("yolov5", maps[0].channels, context)
    anchors = context.settings.anchors or (
        tuple(_COCO_ANCHORS.values()) if [*by_stride] == [*_COCO_ANCHORS] else ()
    )
    if len(anchors) != len(maps):
        raise ambiguous(
            f"the heads have the strides {[*by_stride]}", "anchors to a list for each, finest first"
        )
    logits, parts = _are_logits(maps, context), []
    for stride, item, written in zip(by_stride, maps, anchors, strict=True):
        sizes = np.reshape(written, (-1, 2))
        each, spare = divmod(item.channels, len(sizes))
        count = context.settings.classes or each - 5
        if spare or not 0 < count <= each - 5:
            raise not_of("yolov5", outputs, f"{len(sizes)} anchors of a box, an objectness and the classes")
        cells = item.raw.reshape(*item.raw.shape[:2], len(sizes), each)
        y, x, anchor = np.nonzero(item.tensor.dequantised(cells[..., 4]) >= context.raw_threshold(logits))
        values = item.tensor.dequantised(cells[y, x, anchor, : 5 + count])
        values = sigmoid(values) if logits else values
        centres = (2 * values[:, :2] - 0.5 + np.column_stack([x, y])) * stride
        corners = corners_of(centres, (2 * values[:, 2:4]) ** 2 * sizes[anchor])
        parts.append(Candidates.scored(corners, values[:, 4:], objectness=True))
    return Candidates.joined(parts)


def yolov8(outputs: Sequence[Tensor], context: Context) -> Candidates:
    by_stride = maps_by_stride("yolov8", outputs, context)
    heads = {stride: _boxes_and_classes(group, context) for stride, group in by_stride.items()}
    found = [head for head in heads.values() if head]
    if len(found) < len(heads) or len({classes.channels for _, classes in found}) > 1:
        raise not_of("yolov8", outputs, "for each stride, 64 or 4 channels of boxes, and the classes")
    logits, parts = _are_logits([classes for _, classes in found], context), []
    before = 0
    for stride, (boxes, classes) in zip(heads, found, strict=True):
        best = classes.tensor.dequantised(classes.raw.max(-1))
        y, x = np.nonzero(best >= context.raw_threshold(logits))
        sides = boxes.tensor.dequantised(boxes.raw[y, x])
        if boxes.channels > 4:
            sides = softmax(sides.reshape(-1, 4, _BINS)) @ np.arange(_BINS)
        centres = np.column_stack([x, y]) + 0.5
        corners = np.concatenate([centres - sides[:, :2], centres + sides[:, 2:]], 1) * stride
        scores = sigmoid(best[y, x]) if logits else best[y, x]
        cells, before = before + y * best.shape[1] + x, before + best.size
        parts.append(Candidates(corners, scores, classes.raw[y, x].argmax(1), classes.channels, cells=cells))
    return Candidates.joined(parts)


def yolox(outputs: Sequence[Tensor], context: Context) -> Candidates:
    """For each stride, one map of a box, an objectness and the classes, or a map of each in that order."""
    heads = {}
    for stride, group in maps_by_stride("yolox", outputs, context).items():
        if not context.settings.outputs and len({item.channels for item in group}) == 3:
            group = sorted(group, key=lambda item: {4: 0, 1: 1}.get(item.channels, 2))
        channels = [item.channels for item in group]
        if sum(channels) < 6 or (len(group) > 1 and (len(group), *channels[:2]) != (3, 4, 1)):
            raise not_of(
                "yolox", outputs, "for each stride, 4 channels of boxes, an objectness and the classes"
            )
        if len(group) == 1:
            _refuse_other_family("yolox", channels[0], context)
        heads[stride] = np.concatenate([item.tensor.dequantised(item.raw) for item in group], -1)
    count = context.settings.classes or min(head.shape[-1] for head in heads.values()) - 5
    scores = np.concatenate([head[..., 4 : 5 + count].ravel() for head in heads.values()])
    logits, parts = context.are_logits(scores.min(), scores.max()), []
    for stride, head in heads.items():
        y, x = np.nonzero(head[..., 4] >= context.raw_threshold(logits))
        values = head[y, x, : 5 + count]
        chances = sigmoid(values[:, 4:]) if logits else values[:, 4:]
        corners = grid_boxes(values, np.column_stack([x, y]), stride)
        parts.append(Candidates.scored(corners, chances, objectness=True))
    return Candidates.joined(parts)


def _refuse_other_family(decoder: str, channels: int, context: Context) -> None:
    """For a stride's one map, by the number of labels, or else by COCO's 80 classes."""

    def families(counts: Sequence[int]) -> list[str]:
        return [name for name, widths in _CHANNELS.items() if any(channels in widths(n) for n in counts)]

    fitting = families(context.class_counts) or ([] if context.settings.classes else families([80]))
    if fitting and decoder not in fitting:
        raise CaseFailure(
            f"maps of {channels} channels look like {fitting[0]}'s, not {decoder}'s",
            advice="correct detect.decoder, or confirm it with detect.classes",
        )


def _boxes_and_classes(group: list[FeatureMap], context: Context) -> tuple[FeatureMap, FeatureMap] | None:
    """AXera keeps both in one map. Rockchip has two, and a third with the sum of the scores."""
    if len(group) == 1:
        (whole,) = group
        _refuse_other_family("yolov8", whole.channels, context)
        direct = whole.channels - 4 in context.class_counts or whole.channels <= 4 * _BINS
        first = 4 if direct else 4 * _BINS
        classes = whole.raw[..., first:][..., : context.settings.classes]
        boxes = FeatureMap(whole.tensor, whole.raw[..., :first])
        return (boxes, FeatureMap(whole.tensor, classes)) if classes.size else None
    if len(group) == 3:
        spare = next((item for item in reversed(group) if item.channels == 1), None)
        group = [item for item in group if item is not spare]
    if len(group) != 2:
        return None
    one, other = group
    orders = [(one, other)] if context.settings.outputs else [(one, other), (other, one)]
    orders = [pair for pair in orders if pair[0].channels in (4, 4 * _BINS)]
    if len(orders) == 2:
        orders = [pair for pair in orders if pair[1].channels in context.class_counts] or orders
    if len(orders) == 2:
        orders = [pair for pair in orders if are_scores(pair[1].tensor.real())] or orders
    if len(orders) == 2:
        raise ambiguous("either of two maps could be the boxes", "outputs, with each stride's boxes first")
    return orders[0] if orders else None
