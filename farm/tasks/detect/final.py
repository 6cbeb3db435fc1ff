"""Decoders for models that choose their own boxes: SSD, DETR and tables of rows; and a user's function."""

from collections.abc import Sequence

import numpy as np

from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.tasks.detect.decoding import (
    OWN_DECODER,
    Array,
    Candidates,
    Context,
    ambiguous,
    are_scores,
    corners_of,
    is_whole,
    not_of,
    require_fine_step,
    sigmoid,
    softmax,
    without_batch,
)
from farm.tensors.hooks import call_function
from farm.tensors.raw import Tensor, by_name
from farm.text import shown

SSD_ROLES = ("boxes", "classes", "scores", "count")


def ssd(outputs: Sequence[Tensor], context: Context) -> Candidates:
    values = [tensor.real() for tensor in outputs]
    if len(values) != len(SSD_ROLES):
        raise not_of("ssd", outputs, "the four outputs of TensorFlow's detection post-process")
    if set(context.roles) == set(SSD_ROLES):
        values = [values[context.roles.index(role)] for role in SSD_ROLES]
    elif not context.settings.outputs:
        values = _ssd_order(values, context)
    boxes, classes, scores, count = (array.ravel() for array in values)
    if not (count.size == 1 and boxes.size == 4 * classes.size == 4 * scores.size):
        raise not_of("ssd", outputs, "boxes [1, N, 4], classes [1, N], scores [1, N] and a count")
    rows = np.column_stack([boxes.reshape(-1, 4)[:, [1, 0, 3, 2]], scores, classes])
    return from_rows(rows[: max(round(count[0]), 0)], context, "check detect.outputs", fractions=True)


def _ssd_order(values: list[Array], context: Context) -> list[Array]:
    """Exports differ in order, and classes and scores have one shape. Classes are whole numbers."""
    count, one, other, boxes = sorted(values, key=np.size)
    order = "outputs to the boxes, classes, scores and count, by name or position"
    if count.size != 1:
        return values
    if one.size == 1:
        raise ambiguous("with one box, the outputs cannot be told apart", order)
    used = [array.ravel()[: max(round(count.ravel()[0]), 0)] for array in (one, other)]
    forward, backward = (is_whole(a) and are_scores(b) for a, b in (used, used[::-1]))
    if forward and backward and not np.array_equal(used[0], used[1]):
        raise ambiguous("two outputs could each be the classes or the scores", order)
    return [boxes, one, other, count] if forward else [boxes, other, one, count]


def detr(outputs: Sequence[Tensor], context: Context) -> Candidates:
    tables = [tensor.dequantised(without_batch(tensor, 2)) for tensor in outputs]
    if len(tables) == 2 and not context.settings.outputs:
        could_be_boxes = [table.shape[-1:] == (4,) and are_scores(table) for table in tables]
        if all(could_be_boxes):
            raise ambiguous("either output could be the boxes", "outputs to the classes, then the boxes")
        tables = tables[::-1] if could_be_boxes[0] or tables[1].shape[-1:] != (4,) else tables
    if [table.ndim for table in tables] != [2, 2] or tables[1].shape != (len(tables[0]), 4):
        raise not_of("detr", outputs, "classes [1, Q, C] and boxes [1, Q, 4]")
    chances = _detr_chances(tables[0], context)
    scores = chances.max(1)
    kept = scores >= context.threshold
    corners = corners_of(tables[1][kept, :2], tables[1][kept, 2:])
    corners = context.in_pixels(corners, float(tables[1].max()))
    return Candidates(corners, scores[kept], chances[kept].argmax(1), chances.shape[1], final=True)


def _detr_chances(values: Array, context: Context) -> Array:
    """DETR's last class is "no object". Its successors have none, and score each class alone."""
    kind = context.settings.scores
    if (
        kind is None
        and values.shape[1] in context.class_counts
        and values.shape[1] - 1 not in context.class_counts
    ):
        raise ambiguous(
            "the output has as many classes as there are labels, so its last may not be 'no object'",
            "scores to softmax if it is, else to logits or probabilities",
        )
    if kind in ("logits", "probabilities"):
        return sigmoid(values) if kind == "logits" else values
    if values.shape[1] < 2:
        raise ambiguous("the output has one class, and none for 'no object'", "scores")
    applied = are_scores(values) and np.allclose(values.sum(1), 1, atol=0.1)
    return (values if applied else softmax(values))[:, :-1]


def rows(outputs: Sequence[Tensor], context: Context) -> Candidates:
    """Paddle's class, score, x0, y0, x1, y1. With nothing found, it gives a lone -1."""
    tables = [tensor for tensor in outputs if tensor.raw().size != 1]
    counts = [tensor.real().item() for tensor in outputs if tensor.raw().size == 1]
    values = tables[0].real() if tables else np.empty(0)
    width = values.shape[-1] if values.ndim > 1 and values.size else 6
    if len(tables) > 1 or width < 6 or values.size % width:
        raise not_of("rows", outputs, "one table with rows of class, score, x0, y0, x1, y1")
    table = values.reshape(-1, width)[: max(round(counts[0]), 0) if counts else None]
    table = table[table[:, 0] >= 0]
    if width == 7 and not table[:, 0].any() and is_whole(table[:, 1]):
        table = table[:, 1:]  # OpenVINO and Caffe start a row with the photo's place in the batch
    if tables:
        require_fine_step(tables[0], table[:, 1])
    order = [2, 3, 4, 5, 1, 0, *range(6, table.shape[1])]
    return from_rows(table[:, order], context, f"rows takes class, score, x0, y0, x1, y1; {OWN_DECODER}")


def by_function(function: Function, outputs: Sequence[Tensor], context: Context) -> Candidates:
    returned = call_function(function, "the outputs", by_name(outputs), context.size)
    form = f"{shown(function.file)}: {function.name} must return rows of x0, y0, x1, y1, score, class"
    try:
        table = np.asarray(returned, float)
    except (ValueError, TypeError):
        raise CaseFailure(form) from None
    if not np.isfinite(table).all() or (table.size and (table.ndim != 2 or table.shape[1] != 6)):
        raise CaseFailure(f"{form}, as finite numbers")
    found = from_rows(table.reshape(-1, 6), context, form)
    return Candidates(found.corners, found.scores, found.classes)


def from_rows(table: Array, context: Context, fix: str, *, fractions: bool = False) -> Candidates:
    """Rows of x0, y0, x1, y1, score, class and any more. `fractions` is the format's own unit."""
    if not are_scores(table[:, 4]) or np.abs(table[:, 5] - np.rint(table[:, 5])).max(initial=0) > 0.3:
        raise CaseFailure(f"the scores are not within 0 to 1, or the classes are not whole numbers; {fix}")
    kept = table[(table[:, 4] >= context.threshold) & (table[:, 4] > 0)]
    # A very weak box may lie far off the picture, so the best ones tell the unit.
    largest = float(np.median(kept[:, :4].max(1))) if len(kept) else None
    corners = context.in_pixels(kept[:, :4], 1 if fractions and (largest or 0) < 8 else largest)
    return Candidates(corners, kept[:, 4], np.rint(kept[:, 5]).astype(int), final=True, extras=kept[:, 6:])
