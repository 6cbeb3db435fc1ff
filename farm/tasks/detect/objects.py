"""`expect.objects` and `expect.score`: looking for a class among a photo's boxes."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from farm.config.answers import ForOneOrEveryInput
from farm.config.fields import Count, Fraction, Many, Section, ShortForm, Text
from farm.config.inputs import EVERY_INPUT
from farm.errors import CaseFailure, UsageError
from farm.results import Box, Check, Reason
from farm.tasks.detect.boxes import (
    FAINTEST_SCORE,
    Detections,
    class_name,
    described,
    iou,
    partners,
    same_class,
)
from farm.tasks.labels import Labels, class_of, index_in


class ExpectedObject(ShortForm):
    """At least `count` boxes of a class; with `box`, at that place in the photo."""

    label: Text
    box: tuple[float, float, float, float] | None = None
    count: Count = 1
    iou: Annotated[Fraction, Field(gt=0)] = 0.5

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"label": text}

    @field_validator("box", mode="before")
    @classmethod
    def _four_numbers(cls, box: object) -> object:
        if box is not None and not (isinstance(box, list | tuple) and len(box) == 4):
            raise ValueError("write [x0, y0, x1, y1], in the photo's pixels")
        return box

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if self.box and not (self.box[0] < self.box[2] and self.box[1] < self.box[3]):
            raise ValueError("write the box as two corners, [x0, y0, x1, y1], not with a width and a height")
        if self.box and max(self.box) <= 1:
            raise ValueError("write the box in the photo's pixels, not in fractions of its size")
        return self


def _by_input(value: object) -> object:
    by_input = isinstance(value, dict) and not any(
        key in ExpectedObject.model_fields and not isinstance(item, dict) for key, item in value.items()
    )
    return value if by_input else {EVERY_INPUT: value}


class ExpectedObjects(Section):
    objects: (
        Annotated[dict[str, Many[ExpectedObject]], BeforeValidator(_by_input), ForOneOrEveryInput] | None
    ) = None


def object_checks(
    expected: Sequence[ExpectedObject], found: Detections
) -> Iterator[tuple[Check, Box | None]]:
    """A check for each, with its box if that was missed. An empty list expects an empty photo."""
    boxes = found.boxes or []
    if not expected:
        detail = f"expected nothing, and found {described(boxes[0])}" if boxes else None
        yield (
            Check(name="objects", value=len(boxes), limit=0, bound="max", passed=not boxes, detail=detail),
            None,
        )
    wanted = [_as_box(item, found.labels) for item in expected]
    placed = [
        box
        for item, box in zip(expected, wanted, strict=True)
        if item.box
        for _ in range(min(item.count, 1000))
    ]
    paired = list(
        zip(placed, partners(placed, boxes, min((item.iou for item in expected), default=1)), strict=True)
    )
    for item, box in zip(expected, wanted, strict=True):
        alike = [other for other in boxes if same_class(box, other)]
        count = len(alike)
        if item.box:
            count = sum(one is box and bool(two and iou(box.box, two.box) >= item.iou) for one, two in paired)
        passed = count >= item.count
        why = None if passed else _why(item, box, alike, boxes)
        what = described(box) if item.box else class_name(box)
        check = Check(
            name="objects",
            value=f"{count} x {what}",
            limit=f"{item.count} or more",
            passed=passed,
            detail=why.what if why else None,
            evidence=why.evidence if why else [],
            advice=why.advice if why else None,
        )
        yield check, box if item.box and not passed else None


def best_score(found: Detections, word: str | None, nms_iou: float) -> float | None:
    """Of a class, or of any. 0 means that it was looked for, and not found."""
    wanted = None if word is None else _as_box(ExpectedObject(label=word), found.labels)

    def of_class(boxes: Sequence[Box]) -> list[Box]:
        return [box for box in boxes if wanted is None or same_class(wanted, box)]

    if boxes := of_class(found.boxes or ()):
        return boxes[0].score
    faint = found.again(FAINTEST_SCORE, nms_iou)
    if boxes := of_class(faint):
        return boxes[0].score
    if wanted:
        _require_findable(wanted, faint, found.class_count)
    return 0.0


def _require_findable(wanted: Box, boxes: Sequence[Box], class_count: int | None) -> None:
    """A class that no box could have would pass any `max`."""
    word = wanted.label or wanted.index
    if class_count and wanted.index is not None and not 0 <= wanted.index < class_count:
        raise CaseFailure(f"expect.score: the model has {class_count} classes, and none is '{word}'")
    by_name = wanted.label and any(box.label for box in boxes)
    by_index = wanted.index is not None and any(box.index is not None for box in boxes)
    if boxes and not (by_name or by_index):
        raise CaseFailure(f"expect.score: nothing says which boxes are of class '{word}'; give `labels`")


def _as_box(item: ExpectedObject, labels: Labels | None) -> Box:
    try:
        index = class_of(item.label, labels) if labels else index_in(item.label)
    except UsageError as error:
        raise CaseFailure(f"expect: {error}") from None
    label = item.label if index is None else labels and labels.name(index)
    return Box(index=index, label=label, box=item.box or (0, 0, 0, 0))


def _why(item: ExpectedObject, wanted: Box, alike: Sequence[Box], boxes: Sequence[Box]) -> Reason:
    name, advice = (
        class_name(wanted),
        "check `preprocess` and `labels`, or lower detect.score to see weaker boxes",
    )
    if not boxes:
        return Reason(what=f"expected {name}, and no box was found", advice=advice)
    if wanted.index is None and not any(box.label for box in boxes):
        return Reason(what=f"expected {name}, and the boxes have no names", advice="give `labels`")
    if not item.box:
        others = ", ".join(list(dict.fromkeys(map(class_name, boxes)))[:5])
        what, seen = (
            f"expected at least {item.count} x {name}, and found {len(alike)}",
            f"the boxes are of {others}",
        )
    else:
        nearest = max(alike or boxes, key=lambda box: iou(box.box, wanted.box))
        what = f"{described(wanted)} was missed"
        seen = f"the nearest is {described(nearest)}, at an IoU of {iou(nearest.box, wanted.box):.2f}"
    return Reason(what=what, evidence=[seen], advice=advice)
