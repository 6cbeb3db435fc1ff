"""The boxes found in one photo, and pairing them with others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from farm.results import Box
from farm.results.answers import Mark, Role
from farm.tasks.labels import Labels, same_label, synonyms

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


def overlaps(box: Sequence[float], corners: Any) -> Any:
    """The IoU of a box with each row of an array. Boxes with no area overlap only if they are the same."""
    x0, y0, x1, y1 = corners.T
    shared = (x1.clip(max=box[2]) - x0.clip(box[0])).clip(0) * (y1.clip(max=box[3]) - y0.clip(box[1])).clip(0)
    area = (box[2] - box[0]) * (box[3] - box[1])
    whole = (x1 - x0) * (y1 - y0) + area - shared
    return shared / whole.clip(1e-12) if area > 0 else (corners == box).all(1) * 1.0


def iou(one: Sequence[float], other: Sequence[float]) -> float:
    import numpy as np

    return float(overlaps(one, np.array([other]))[0])


def same_class(one: Box, other: Box) -> bool:
    """Names come first: two models may number the same classes differently."""
    if one.label and other.label:
        return same_label(one.label, other.label) or same_label(other.label, one.label)
    if one.index is None and other.index is None:
        return not (one.label or other.label)
    return one.index == other.index


def _class_keys(box: Box) -> set[object]:
    """Two boxes of one class share at least one of these."""
    return {*synonyms(box.label), *([] if box.index is None else [box.index])} if box.label else {box.index}


def partners(wanted: Sequence[Box], found: Sequence[Box], least_iou: float = SAME_OBJECT) -> list[Box | None]:
    """For each wanted box, a found one of its class and place. None is used twice; the closest go first."""
    chosen: list[Box | None] = [None] * len(wanted)
    if not (wanted and found):
        return chosen
    import numpy as np

    corners, free = np.array([box.box for box in found]), np.ones(len(found), bool)
    by_key: dict[object, dict[tuple[int | None, str | None], list[int]]] = {}
    for at, box in enumerate(found):
        for key in _class_keys(box):
            by_key.setdefault(key, {}).setdefault((box.index, box.label), []).append(at)

    @cache
    def of_class(index: int | None, label: str | None) -> Any:
        box, mask = Box(index=index, label=label, box=(0, 0, 0, 0)), np.zeros(len(found), bool)
        for places in (places for key in _class_keys(box) for places in by_key.get(key, {}).values()):
            mask[places] = same_class(box, found[places[0]])
        return mask

    def fits(box: Box) -> Any:
        return overlaps(box.box, corners) * of_class(box.index, box.label)

    for at in sorted(range(len(wanted)), key=lambda at: -fits(wanted[at]).max()):
        row = fits(wanted[at]) * free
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
    return Mark(at=list(box.box) if any(box.box) else [], role=role, name=class_name(box), score=box.score)


def class_name(box: Box) -> str:
    return box.label or ("an object" if box.index is None else f"class {box.index}")


def described(box: Box) -> str:
    score = "" if box.score is None else f" {box.score:.2f}"
    return f"{class_name(box)}{score} at {[round(value) for value in box.box]}"
