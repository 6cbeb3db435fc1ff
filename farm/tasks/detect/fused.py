"""YOLO exports with one output: a table with a box and its class scores for every anchor."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import (
    Array,
    Candidates,
    Context,
    ambiguous,
    are_scores,
    corners_of,
    is_whole,
    not_of,
    sigmoid,
    value_range,
    without_batch,
)
from farm.tasks.detect.final import from_rows
from farm.tensors.raw import Tensor

_BEFORE_CLASSES = {"yolov5": 5, "yolov8": 4}  # YOLOv5 has an objectness after the box
_ANCHORS_A_CELL = {"yolov5": 3, "yolov8": 1}
_USUAL_STRIDES = (8, 16, 32)


def fused(decoder: str, tensor: Tensor, context: Context) -> Candidates:
    raw, first = without_batch(tensor, 2), _BEFORE_CLASSES[decoder]
    if raw.ndim != 2 or max(raw.shape) <= first:
        raise not_of(
            decoder, [tensor], "a table such as [1, 84, 8400] or [1, 25200, 85], or a map for each stride"
        )
    if _is_end_to_end(decoder, tensor, raw, context):
        return from_rows(
            tensor.dequantised(raw), context, "an end-to-end row is x0, y0, x1, y1, score, class"
        )
    if not raw.size:
        raise not_of(decoder, [tensor], "a table that is not empty")
    _refuse_other_family(decoder, raw.shape, context)
    table = _channels_first(decoder, tensor, raw, context)
    count = context.settings.classes or len(table) - first
    if first + count > len(table):
        raise CaseFailure(f"the output has room for {len(table) - first} classes; correct detect.classes")
    scores = table[4 : first + count]
    best = scores[0] if decoder == "yolov5" else scores.max(0)
    low, high = value_range(tensor, scores)
    logits = context.are_logits(low, high)
    if logits and context.settings.scores is None and count not in context.class_counts:
        raise ambiguous(
            f"the scores run from {low:.3g} to {high:.3g}: they may be logits, or partly masks",
            "scores or detect.classes",
        )
    kept = np.flatnonzero(tensor.dequantised(best) >= context.raw_threshold(logits))
    values = tensor.dequantised(table[: first + count, kept]).T
    chances = sigmoid(values[:, 4:]) if logits else values[:, 4:]
    if decoder == "yolov5":
        chances = chances[:, 1:] * chances[:, :1]
    corners = context.in_pixels(corners_of(values[:, :2], values[:, 2:4]), value_range(tensor, table[:2])[1])
    return Candidates(corners, chances.max(1), chances.argmax(1), count)


def _anchor_counts(decoder: str, context: Context) -> set[int]:
    """With the usual three heads, and with a finer or a coarser one added."""
    height, width = context.size
    choices = [(*_USUAL_STRIDES, *extra) for n in (0, 1, 2) for extra in combinations((4, 64), n)]
    cells = (sum(-(-height // stride) * -(-width // stride) for stride in strides) for strides in choices)
    return {count * _ANCHORS_A_CELL[decoder] for count in cells}


def _is_end_to_end(decoder: str, tensor: Tensor, raw: Array, context: Context) -> bool:
    """Six columns are a finished box, or else a box with the scores of one or two classes."""
    told = context.settings.end_to_end
    if told and raw.shape[1] != 6:
        raise not_of("end_to_end", [tensor], "a table [1, N, 6]")
    if told is not None or raw.shape[1] != 6 or len(raw) in _anchor_counts(decoder, context):
        return bool(told)
    values = tensor.dequantised(raw)
    if not (is_whole(values[:, 5]) and are_scores(values[:, 4])):
        return False
    counts = context.class_counts
    if values.size and values[:, 5].max() <= 1 and (not counts or 6 - _BEFORE_CLASSES[decoder] in counts):
        raise ambiguous("six columns could be finished boxes, or boxes with class scores", "end_to_end")
    return True


def _refuse_other_family(decoder: str, shape: tuple[int, ...], context: Context) -> None:
    """Read as the other family, every class would be off by one."""

    def evidence(name: str) -> int:
        counted = any(side - _BEFORE_CLASSES[name] in context.class_counts for side in shape)
        return counted + bool(_anchor_counts(name, context) & set(shape))

    other = next(name for name in _BEFORE_CLASSES if name != decoder)
    if not context.settings.classes and evidence(other) and not evidence(decoder):
        raise CaseFailure(
            f"an output of {list(shape)} looks like {other}'s, not {decoder}'s; "
            "correct detect.decoder, or confirm it with detect.classes"
        )


def _channels_first(decoder: str, tensor: Tensor, raw: Array, context: Context) -> Array:
    first, layout = _BEFORE_CLASSES[decoder], context.settings.layout
    if layout:
        table = raw if layout == "nchw" else raw.T
        if len(table) <= first:
            raise not_of(
                decoder, [tensor], f"more than {first} values for each box (is detect.layout right?)"
            )
        return table
    anchors = _anchor_counts(decoder, context)
    signs: list[Callable[[Array], bool]] = [
        lambda table: len(table) > first,
        lambda table: table.shape[1] in anchors,
        lambda table: len(table) - first in context.class_counts,
        lambda table: are_scores(tensor.dequantised(table[4:])),
        lambda table: len(table) * 10 <= table.shape[1],
    ]
    tables = [raw, raw.T]
    for sign in signs:
        tables = list(filter(sign, tables)) or tables
        if len(tables) == 1:
            return tables[0]
    raise ambiguous(
        f"in an output of {list(raw.shape)}, either side could count the boxes",
        "layout to nchw if the second does, else to nhwc",
    )
