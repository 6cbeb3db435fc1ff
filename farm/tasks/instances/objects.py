"""Objects that have a shape beside their box, and whether two sides found the same ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from pydantic import BeforeValidator

from farm.config.answers import Reference
from farm.results import Agreement, Box, InputResult
from farm.tasks.detect.agreement import boxes_changed, compare_boxes, match_boxes
from farm.tasks.detect.boxes import Detections, described, partners
from farm.tasks.values import AnswerMatch, Pairs

# Every YOLO's outputs show which it is, so `yolov8` and `yolo11` need no decoders of their own.
AnyYolo = BeforeValidator(lambda name: "yolo" if str(name).startswith("yolo") else name)


class Shape(Protocol):
    """A mask or a set of keypoints."""

    def difference(self, other: Self) -> str | None:
        """How this differs from the other side's, if by more than quantising explains."""

    def stored(self) -> Any: ...


S = TypeVar("S", bound=Shape)


class Instance(NamedTuple, Generic[S]):
    box: Box
    shape: S


@dataclass(frozen=True)
class Instances(Generic[S]):
    """`again` decodes at another score and IoU."""

    objects: Sequence[Instance[S]]
    detections: Detections  # the same objects' boxes
    again: Callable[[float, float], Sequence[Instance[S]]]
    size: tuple[int, int]  # the photo's width and height

    @classmethod
    def of(
        cls,
        again: Callable[[float, float], Sequence[Instance[S]]],
        threshold: float,
        iou: float,
        size: tuple[int, int],
        **known: Any,
    ) -> Self:
        """`known` are further fields of the `Detections`."""
        objects = again(threshold, iou)

        def boxes(score: float, overlap: float) -> list[Box]:
            return [item.box for item in again(score, overlap)]

        return cls(
            objects, Detections([item.box for item in objects], boxes, threshold, size, **known), again, size
        )

    @classmethod
    def restored(cls, saved: InputResult, shapes: Sequence[S]) -> Self:
        objects = list(map(Instance, saved.boxes, shapes))
        return cls.of(lambda score, iou: objects, saved.threshold or 0, 1, saved.size or (1, 1))

    def emptied(self) -> Self:
        nothing = replace(self.detections, boxes=[], again=lambda score, iou: [])
        return replace(self, objects=[], detections=nothing, again=lambda score, iou: [])

    def with_box(self, box: Box) -> Instance[S]:
        return next(item for item in self.objects if item.box is box)


class Pairing(NamedTuple, Generic[S]):
    """An answer against a label or a reference, for drawing."""

    paired: Sequence[tuple[Instance[S], Instance[S] | None]]  # ours, with theirs if there is one
    missed: Sequence[Instance[S]] = ()
    false: Sequence[Instance[S]] = ()


def pairing(ours: Instances[S], theirs: Instances[S] | None) -> Pairing[S]:
    if theirs is None:
        return Pairing([(item, None) for item in ours.objects])
    match = match_boxes(ours.detections, theirs.detections)
    others = {id(mine): theirs.with_box(other) for other, mine in match.paired}
    false = set(map(id, match.false))
    return Pairing(
        [(item, others.get(id(item.box))) for item in ours.objects if id(item.box) not in false],
        list(map(theirs.with_box, match.missed)),
        list(map(ours.with_box, match.false)),
    )


def compare_instances(pairs: Pairs, limits: Reference | None) -> AnswerMatch:
    """The boxes must match as a detector's do, and then each pair's shapes."""
    boxes = compare_boxes([(_as_boxes(ours), _as_boxes(theirs)) for ours, theirs in pairs], limits)
    if not boxes.agree:
        return boxes
    shapes = [
        (ours.sample.name, item.box, item.shape.difference(other.shape))
        for ours, theirs in pairs
        for item, other in pairing(ours.result, theirs.result).paired
        if other
    ]
    faults = [(name, f"{described(box)} in {name} {fault}") for name, box, fault in shapes if fault]
    if not faults:
        return replace(boxes, figures=Agreement(share=boxes.figures.box_match))
    share = (boxes.figures.box_match or 0) * (1 - len(faults) / len(shapes))
    other = "the reference's" if limits else "the other case's"
    why = f"{len(faults)} of {len(shapes)} objects differ from {other}: {faults[0][1]}"
    return AnswerMatch.of_share(share, limits.min_match if limits else 1, why, faults[0][0])


def _as_boxes(outcome: Any) -> Any:
    return replace(outcome, result=outcome.result.detections)


def instance_changes(old: Instances[S], new: Instances[S]) -> Iterator[str]:
    """Between two stored answers."""
    was, now = ([item.box for item in side.objects] for side in (old, new))
    if change := boxes_changed(was, now, max(old.detections.threshold, new.detections.threshold)):
        yield change
    for item, partner in zip(old.objects, partners(was, now), strict=True):
        if partner and (fault := new.with_box(partner).shape.difference(item.shape)):
            yield f"{described(partner)} {fault}"
