"""What a model answered for each input: the order to show them in, and where boxes lie on a photo."""

from typing import NamedTuple

from farm.report.views.formatting import count, is_finite, number
from farm.report.views.plots import share
from farm.results import Box, CaseResult, Check, InputResult

DRAWN_TASKS = ("classify", "detect", "tensor")
MAX_BOXES = 30
_COLOURS = 6


def template(case: CaseResult) -> str:
    return f"tasks/{case.task if case.task in DRAWN_TASKS else 'other'}.html"


class Answered(NamedTuple):
    result: InputResult
    broken: list[Check]

    @property
    def is_wrong(self) -> bool:
        return bool(self.broken or self.result.missed)


def wrong_first(case: CaseResult) -> list[Answered]:
    broken = [check for check in case.checks if check.passed is False]
    found = [Answered(item, [check for check in broken if check.input == item.name]) for item in case.inputs]
    return sorted(found, key=lambda answered: not answered.is_wrong)


class Frame(NamedTuple):
    """A box as CSS: its place on the photo, and a colour for its class."""

    text: str
    style: str
    look: str


def box_name(box: Box) -> str:
    return box.label or ("object" if box.index is None else f"class {box.index}")


def found(result: InputResult) -> str:
    if result.threshold is None and not result.boxes:
        return "the tool gave no boxes to read"
    return f"{count(len(result.boxes), 'object')} found"


def best_boxes(result: InputResult) -> list[Box]:
    return sorted(result.boxes, key=lambda box: -box.score if is_finite(box.score) else 0)[:MAX_BOXES]


def corners(box: Box) -> str:
    return ", ".join(f"{side:.0f}" if is_finite(side) else number(side) for side in box.box)


def has_area(box: Box) -> bool:
    """An object that was expected by its label alone has no place on the photo."""
    x0, y0, x1, y1 = box.box
    return all(map(is_finite, box.box)) and x1 > x0 and y1 > y0


def frames(result: InputResult) -> list[Frame]:
    """In the order of drawing: the best boxes over the others, and missed ones over all."""
    if not result.size or min(result.size) <= 0:
        return []
    size, boxes = result.size, best_boxes(result)
    classes = list(dict.fromkeys(map(box_name, boxes)))
    drawn = [
        (
            box,
            box_name(box) + (f" {box.score:.2f}" if is_finite(box.score) else ""),
            f"c{classes.index(box_name(box)) % _COLOURS}",
        )
        for box in reversed(boxes)
    ]
    drawn += [(box, f"missed {box_name(box)}", "missed") for box in result.missed[:MAX_BOXES]]
    return [
        # A label that started so far to the right would be cut off by the photo's edge.
        Frame(text, _inset(box, *size), look + " leftward" * (box.box[0] > 0.7 * size[0]))
        for box, text, look in drawn
        if has_area(box)
    ]


def _inset(box: Box, width: int, height: int) -> str:
    x0, y0, x1, y1 = box.box
    gaps = share(y0, height), share(width - x1, width), share(height - y1, height), share(x0, width)
    return "inset:" + " ".join(gaps)
