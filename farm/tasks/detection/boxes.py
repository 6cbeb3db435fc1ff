"""The boxes found in one photo, and pairing them with others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from farm.results import Box
from farm.tasks.labels import Labels, same_label

SAME_OBJECT = 0.5  # IoU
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
    """For each wanted box, a found one of its class and place. None is used twice; the closest pair first."""
    overlaps = [
        (-overlap, at, other)
        for at, box in enumerate(wanted)
        for other, candidate in enumerate(found)
        if (overlap := iou(box.box, candidate.box)) >= least_iou and same_class(box, candidate)
    ]
    chosen: dict[int, int] = {}
    for _, at, other in sorted(overlaps):
        if at not in chosen and other not in chosen.values():
            chosen[at] = other
    return [found[chosen[at]] if at in chosen else None for at in range(len(wanted))]


def class_name(box: Box) -> str:
    return box.label or ("an object" if box.index is None else f"class {box.index}")


def described(box: Box) -> str:
    score = "" if box.score is None else f" {box.score:.2f}"
    return f"{class_name(box)}{score} at {[round(value) for value in box.box]}"
