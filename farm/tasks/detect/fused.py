"""YOLO exports with one output: a table with a box and its class scores for every anchor."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import (
    OWN_DECODER,
    SURELY_FRACTIONS,
    SURELY_PIXELS,
    Array,
    Candidates,
    Context,
    ambiguous,
    are_scores,
    corners_of,
    grid_boxes,
    is_whole,
    not_of,
    require_fine_step,
    sigmoid,
    without_batch,
)
from farm.tasks.detect.final import from_rows
from farm.tensors.raw import Tensor

_BEFORE_CLASSES = {"yolov5": 5, "yolov8": 4, "yolox": 5}  # the fifth is an objectness
_ANCHORS_A_CELL = {"yolov5": 3, "yolov8": 1, "yolox": 1}
_USUAL_STRIDES = (8, 16, 32)


def fused(decoder: str, tensor: Tensor, context: Context) -> Candidates:
    raw, first = without_batch(tensor, 2), _BEFORE_CLASSES[decoder]
    if raw.ndim != 2 or max(raw.shape) <= first:
        raise not_of(
            decoder, [tensor], "a table such as [1, 84, 8400] or [1, 25200, 85], or a map for each stride"
        )
    if (rows := _finished_rows(decoder, tensor, raw, context)) is not None:
        require_fine_step(tensor, rows[:, 4])
        return from_rows(rows, context, "an end-to-end row starts with x0, y0, x1, y1, score, class")
    if not raw.size:
        raise not_of(decoder, [tensor], "a table that is not empty")
    table = _channels_first(decoder, tensor, raw, context)
    on_grid = _has_grid_offsets(decoder, tensor, table, context)
    if on_grid and decoder == "yolov8":
        raise CaseFailure("the boxes are offsets in a grid, like yolox's", advice="correct detect.decoder")
    if not on_grid:
        _refuse_other_family(decoder, raw.shape, context)
    count = context.settings.classes or len(table) - first
    if first + count > len(table):
        raise CaseFailure(f"the output has room for {len(table) - first} classes; correct detect.classes")
    scores = table[4 : first + count]
    best = scores[0] if first == 5 else scores.max(0)
    require_fine_step(tensor, best)
    low, high = tensor.extremes(scores)
    logits = context.are_logits(low, high)
    if logits and context.settings.scores is None and count not in context.class_counts:
        raise ambiguous(
            f"the scores run from {low:.3g} to {high:.3g}: they may be logits, or partly masks",
            "scores or detect.classes",
        )
    kept = np.flatnonzero(tensor.dequantised(best) >= context.raw_threshold(logits))
    values = tensor.dequantised(table[:, kept]).T
    chances = sigmoid(values[:, 4 : first + count]) if logits else values[:, 4 : first + count]
    if on_grid:
        grid = _grid(_stride_choices(context)[table.shape[1]], context)[kept]
        corners = grid_boxes(values, grid[:, :2], grid[:, 2:])
    else:
        corners = _in_pixels(values, tensor.extremes(table[:2])[1], context)
    found = Candidates.scored(corners, chances, objectness=first == 5)
    return replace(found, extras=values[:, first + count :])


def _in_pixels(values: Array, furthest: float, context: Context) -> Array:
    """The anchors' centres cover the input, so the furthest shows the unit, whatever the suite says."""
    told = context.settings.coordinates
    unit = "fractions" if furthest <= SURELY_FRACTIONS else "pixels" if furthest >= SURELY_PIXELS else None
    if len(values) and (unit is None or (told and (told == "fractions") != (unit == "fractions"))):
        what = f"the boxes' centres reach {furthest:.3g}, so they are not {told or 'pixels or fractions'}"
        raise CaseFailure(what, advice="remove detect.coordinates" if unit else OWN_DECODER)
    return context.in_pixels(corners_of(values[:, :2], values[:, 2:4]), furthest)


def _stride_choices(context: Context) -> dict[int, list[int]]:
    """The usual three heads, and those with a finer or a coarser one added, by their number of cells."""
    height, width = context.size
    choices = [sorted((*_USUAL_STRIDES, *extra)) for n in (2, 1, 0) for extra in combinations((4, 64), n)]
    return {sum(-(-height // one) * -(-width // one) for one in strides): strides for strides in choices}


def _anchor_counts(decoder: str, context: Context) -> set[int]:
    return {count * _ANCHORS_A_CELL[decoder] for count in _stride_choices(context)}


def _grid(strides: list[int], context: Context) -> Array:
    """The column, row and stride of every cell."""
    cells = (np.indices([-(-side // stride) for side in context.size]).reshape(2, -1) for stride in strides)
    return np.concatenate(
        [np.c_[x, y, np.full(len(x), one)] for (y, x), one in zip(cells, strides, strict=True)]
    )


def _has_grid_offsets(decoder: str, tensor: Tensor, table: Array, context: Context) -> bool:
    """Whether the boxes are YOLOX's raw ones: too small for pixels, and outside the range of fractions."""
    (low, high), (least, most) = tensor.extremes(table[:2]), tensor.extremes(table[2:4])
    if high >= 2 * SURELY_PIXELS:
        return False
    is_asked = decoder == "yolox" and context.settings.coordinates != "fractions"
    if table.shape[1] not in _stride_choices(context):
        if is_asked:
            raise not_of(decoder, [tensor], "a row for each cell of its input at the strides 8, 16 and 32")
        return False
    too_large = decoder != "yolov8" and most > SURELY_FRACTIONS
    if not (is_asked or too_large or min(low, least) < -0.5):
        return False
    # A centre, in whatever unit, follows its cell across the input. An offset does not.
    column, _, stride = _grid(_stride_choices(context)[table.shape[1]], context).T
    return bool(table[0].min() == table[0].max() or np.corrcoef(table[0], column * stride)[0, 1] < 0.8)


def _finished_rows(decoder: str, tensor: Tensor, raw: Array, context: Context) -> Array | None:
    """The table as rows of x0, y0, x1, y1, score, class and any more, if the model chose its own boxes."""
    told, anchors = context.settings.end_to_end, _anchor_counts("yolov5", context)
    raw = raw.T if context.settings.layout == "nchw" else raw
    if told and raw.shape[1] < 6:
        raise not_of("end_to_end", [tensor], "a table of six columns or more")
    if not told and (
        told is False or raw.shape[1] < 6 or {*anchors, *_stride_choices(context)} & {*raw.shape}
    ):
        return None
    rows = tensor.dequantised(raw)
    if rows.shape[1] == 7 and not rows[:, 0].any() and is_whole(rows[:, 5]) and not are_scores(rows[:, 4]):
        rows = rows[:, [1, 2, 3, 4, 6, 5]]  # YOLOv7 starts with the photo's place in the batch
    if told:
        return rows
    if not (is_whole(rows[:, 5]) and are_scores(rows[:, 4])):
        return None
    if rows.shape[1] > 6:  # corners, where a centre and a size would often be the other way round
        filled = rows[rows[:, :4].any(1)]
        return rows if (filled[:, 2:4] > filled[:, :2]).sum() >= 0.9 * 2 * len(filled) else None
    counts = context.class_counts
    if rows.size and rows[:, 5].max() <= 1 and (not counts or 6 - _BEFORE_CLASSES[decoder] in counts):
        raise ambiguous("six columns could be finished boxes, or boxes with class scores", "end_to_end")
    return rows


def _refuse_other_family(decoder: str, shape: tuple[int, ...], context: Context) -> None:
    """Read as the other family, every class would be off by one."""

    def evidence(name: str) -> int:
        counted = any(side - _BEFORE_CLASSES[name] in (context.class_counts or [80]) for side in shape)
        is_turned = name == "yolox" and shape[0] < shape[1]  # its rows always come first
        return counted + bool(_anchor_counts(name, context) & set(shape)) - is_turned

    other = max(("yolov5", "yolox") if decoder == "yolov8" else ("yolov8",), key=evidence)
    if not context.settings.classes and evidence(other) > evidence(decoder):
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
    anchors = _anchor_counts(decoder, context) | {*_stride_choices(context)}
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
