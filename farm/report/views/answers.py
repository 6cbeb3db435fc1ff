"""Lays out the pictures that tasks give of their answers: the order of the inputs, marks and labels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from farm.report.views.formatting import is_finite, number
from farm.results import CaseResult, Check, InputResult, Prediction
from farm.results.answers import Mark, Picture, Role
from farm.tasks.registry import stored_task

# Told apart by their lines, not by colour: dashed, crossed out and plain.
SWATCHES = {"missed": "M1 1H19V11H1Z", "false": "M1 1H19V11H1ZL19 11M19 1L1 11", "found": "M1 1H19V11H1Z"}
_PREFIXES = {"missed": "M", "false": "F", "found": ""}
_MOST_MARKS = {"missed": 1000, "false": 300, "found": 300}
_FEW = 6  # so many marks are labelled with their names, and more with their numbers alone
# In CSS pixels: a label's height and a letter's width, and the least width of a photo, small and enlarged.
_LINE, _LETTER, _WIDTHS = 13, 6.5, (260, 800)


class Numbered(NamedTuple):
    mark: Mark
    number: str  # empty for a mark with no name

    @property
    def name(self) -> str:
        return self.mark.name if self.mark.role == "found" else f"{self.mark.role} {self.mark.name}"

    @property
    def title(self) -> str:
        return self.name + (f" {self.mark.score:.2f}" if is_finite(self.mark.score) else "")

    @property
    def place(self) -> str:
        return (
            ", ".join(f"{side:.0f}" if is_finite(side) else number(side) for side in self.mark.at)
            or "anywhere"
        )

    @property
    def path(self) -> str:
        """For SVG, in the photo's pixels. Empty if it has no place."""
        at, shape = self.mark.at, self.mark.shape
        if len(at) != (2 if shape == "point" else 4) or not all(map(is_finite, at)):
            return ""
        x0, y0, x1, y1 = (f"{value:.1f}".removesuffix(".0") for value in (*at[:2], *at[-2:]))
        if shape != "box":
            return f"M{x0} {y0}L{x1} {y1}"
        cross = f"L{x1} {y1}M{x1} {y0}L{x0} {y1}" if self.mark.role == "false" else ""
        return f"M{x0} {y0}H{x1}V{y1}H{x0}Z{cross}"


@dataclass(frozen=True)
class ShownInput:
    result: InputResult
    task: str
    broken: Sequence[Check] = ()

    @cached_property
    def picture(self) -> Picture:
        return stored_task(self.task).draw(self.result) or Picture()

    @property
    def is_wrong(self) -> bool:
        return bool(self.broken or self.result.missed)

    @property
    def size(self) -> tuple[int, int] | None:
        return self.result.size if self.result.size and min(self.result.size) > 0 else None

    @property
    def is_small(self) -> bool:
        """Whether it is one plain photo with a few words, which fits a narrow column."""
        return bool(self.result.thumbnail) and not (self.size or self.picture.texts or self.picture.beside)

    @property
    def facts(self) -> dict[str, Any]:
        """With no summary from its task, an input shows what was stored of it."""
        score = {} if self.result.score is None else {"score": self.result.score}
        return (
            self.picture.facts if self.picture.summary else score | self.result.details | self.picture.facts
        )

    @cached_property
    def marks(self) -> list[Numbered]:
        """The missed ones, the false ones and then the found ones, each the best first."""
        shown = []
        for role, prefix in _PREFIXES.items():
            marks = [mark for mark in self.picture.marks if mark.role == role]
            named = sorted((mark for mark in marks if mark.name), key=_weakness)[: _MOST_MARKS[role]]
            shown += [Numbered(mark, f"{prefix}{at}") for at, mark in enumerate(named, 1)]
            shown += [Numbered(mark, "") for mark in marks if not mark.name]
        return shown

    @property
    def left_out(self) -> int:
        return len(self.picture.marks) - len(self.marks)

    @property
    def roles(self) -> dict[Role, str]:
        """The key to the marks, where some are not simply found."""
        counts = Counter(mark.role for mark in self.picture.marks if mark.name)
        roles = dict.fromkeys(item.mark.role for item in self.marks)
        return {role: f"{counts[role] or ''} {role}" for role in roles if roles.keys() != {"found"}}


def _weakness(mark: Mark) -> float:
    return -mark.score if is_finite(mark.score) else 0


def wrong_first(case: CaseResult) -> list[ShownInput]:
    broken = [check for check in case.checks if check.passed is False]
    inputs = case.inputs or ([InputResult(name="", topk=case.topk)] if case.topk else [])
    shown = [
        ShownInput(one, case.task, [check for check in broken if check.input == one.name]) for one in inputs
    ]
    return sorted(shown, key=lambda item: not item.is_wrong)


def labelled_set(case: CaseResult) -> tuple[dict[str, tuple[str, str]], list[ShownInput]]:
    facts, inputs = stored_task(case.task).draw_set(case)
    return facts, [ShownInput(item, case.task) for item in inputs]


def worst(case: CaseResult) -> list[ShownInput]:
    """The one input that best shows why the answer is wrong, if any does."""
    wrong = [item for item in wrong_first(case)[:1] if item.is_wrong]
    is_poor = any(check.passed is False and check.kind == "quality" for check in case.checks)
    return wrong or (labelled_set(case)[1][:1] if is_poor else [])


class Label(NamedTuple):
    text: str
    style: str
    look: str


class _Spot(NamedTuple):
    """A label hangs on a point of the photo, and lies right and below it unless `left` or `up`."""

    x: float
    y: float
    left: bool
    up: bool
    letters: int

    def area(self, scale: float) -> tuple[float, float, float, float]:
        """In the photo's pixels, when `scale` of them make one of the page's."""
        across, down = (self.letters + 1) * _LETTER * scale, _LINE * scale
        x, y = self.x - across * self.left, self.y - down * self.up
        return x, y, x + across, y + down


def labels(shown: ShownInput) -> Iterator[Label]:
    """Each goes at a free corner of its mark. One with no room waits for the photo to be enlarged."""
    assert shown.size
    width, height = shown.size
    named = [item for item in shown.marks if item.number and item.path]
    waiting = [(item.mark, item.title[:28] if len(named) <= _FEW else item.number) for item in named]
    spots: list[_Spot] = []
    for page_width in _WIDTHS:
        scale = max(width, height / 0.9) / page_width
        taken = [spot.area(scale) for spot in spots]
        for mark, text in waiting.copy():
            for spot in _corners(mark, len(text)):
                x0, y0, x1, y1 = area = spot.area(scale)
                is_inside = min(x0, y0) >= 0 and x1 <= width and y1 <= height
                if is_inside and not any(x0 < o[2] and x1 > o[0] and y0 < o[3] and y1 > o[1] for o in taken):
                    spots.append(spot)
                    taken.append(area)
                    waiting.remove((mark, text))
                    look = (
                        mark.role
                        + " left" * spot.left
                        + " up" * spot.up
                        + " fine" * (page_width > _WIDTHS[0])
                    )
                    yield Label(text, f"left:{spot.x / width:.2%};top:{spot.y / height:.2%}", look)
                    break


def _corners(mark: Mark, letters: int) -> Iterator[_Spot]:
    """Those inside the mark come first."""
    (x0, y0), (x1, y1) = (max(side, 0) for side in mark.at[:2]), mark.at[-2:]
    for y, up in ((y0, False), (y1, True), (y0, True), (y1, False)):
        yield from (_Spot(x, y, left, up, letters) for x, left in ((x0, False), (x1, True)))


def legend(picture: Picture) -> list[tuple[str, str]]:
    """Only what is surely a colour may go into a style."""
    return [
        (name, colour) for name, colour in picture.legend.items() if re.fullmatch(r"#[0-9a-fA-F]{6}", colour)
    ]


def score_scale(ranked: Sequence[Prediction]) -> float:
    """The score of a full bar: 1, or the best of some logits."""
    return max([1.0, *(guess.score for guess in ranked if is_finite(guess.score))])
