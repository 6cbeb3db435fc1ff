"""The boxes found in one photo, and pairing them with others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from farm.results import Box
from farm.results.answers import Mark, Role
from farm.tasks.labels import Labels, same_label

SAME_OBJECT = 0.5  # IoU
MAX_BOXES = 10_000  # for one photo
FAINTEST_SCORE = 0.001  # the threshold for mAP, and for `expect.score`


@dataclass(frozen=True)
class Detections:
    """`boxes` is None where there was nothing to read them from. `again` decodes at another score and IoU."""

    boxes: list[Box] | None
    again: Callable[[float, float], list[Box]]
    threshold: float
    size: tuple[int, int] | None = None
    labels: Labels | None = None
    class_count: int | None = None
    shows_faint: bool = False  # `again` finds every weak box: neither the tool nor the model drops any


def iou(one: Sequence[float], other: Sequence[float]) -> float:
    across = min(one[2], other[2]) - max(one[0], other[0])
    down = min(one[3], other[3]) - max(one[1], other[1])
    shared = max(across, 0) * max(down, 0)
    whole = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - shared
    return shared / whole if whole > 0 else float(tuple(one) == tuple(other))


def same_class(one: Box, other: Box) -> bool:
    """Names come first: two models may number the same classes differently."""
    if one.label and other.label:
        return (
            one.label == other.label
            or same_label(one.label, other.label)
            or same_label(other.label, one.label)
        )
    if one.index is None and other.index is None:
        return not (one.label or other.label)
    return one.index == other.index


def partners(wanted: Sequence[Box], found: Sequence[Box], least_iou: float = SAME_OBJECT) -> list[Box | None]:
    """For each wanted box, a found one of its class and place. None is used twice; the closest go first."""
    chosen: list[Box | None] = [None] * len(wanted)
    if not (wanted and found):
        return chosen
    import numpy as np

    x0, y0, x1, y1 = np.array([box.box for box in found]).T.copy()
    areas, free = (x1 - x0) * (y1 - y0), np.ones(len(found), bool)
    kinds = {(box.index, box.label): box for box in found}
    numbers = {kind: number for number, kind in enumerate(kinds)}
    kind_of = np.array([numbers[box.index, box.label] for box in found])

    @cache
    def of_class(index: int | None, label: str | None) -> Any:
        box = Box(index=index, label=label, box=(0, 0, 0, 0))
        return np.array([same_class(box, other) for other in kinds.values()])[kind_of]

    def overlaps(box: Box) -> Any:
        left, top, right, bottom = box.box
        across = np.maximum(np.minimum(x1, right) - np.maximum(x0, left), 0)
        shared = across * np.maximum(np.minimum(y1, bottom) - np.maximum(y0, top), 0)
        whole = areas + (right - left) * (bottom - top) - shared
        # Two boxes with no area overlap only if they are the same.
        same = (x0 == left) & (y0 == top) & (x1 == right) & (y1 == bottom)
        return np.maximum(shared / np.maximum(whole, 1e-12), same) * of_class(box.index, box.label)

    for at in sorted(range(len(wanted)), key=lambda at: -overlaps(wanted[at]).max()):
        row = overlaps(wanted[at]) * free
        if row[best := int(row.argmax())] >= least_iou:
            chosen[at], free[best] = found[best], False
    return chosen


def unpaired(wanted: Sequence[Box], found: Sequence[Box]) -> tuple[list[Box], list[Box]]:
    """The wanted boxes that were missed, and the found ones that are false."""
    paired = partners(wanted, found)
    used = set(map(id, paired))
    missed = [box for box, partner in zip(wanted, paired, strict=True) if not partner]
    return missed, [box for box in found if id(box) not in used]


def mark(box: Box, role: Role) -> Mark:
    return Mark(at=list(box.box), role=role, name=class_name(box), score=box.score)


def class_name(box: Box) -> str:
    return box.label or ("an object" if box.index is None else f"class {box.index}")


def described(box: Box) -> str:
    score = "" if box.score is None else f" {box.score:.2f}"
    return f"{class_name(box)}{score} at {[round(value) for value in box.box]}"
