"""One person's keypoints: how near they are to another's, and drawing them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from farm.results.answers import Mark, Picture, Role
from farm.tasks.detect.boxes import mark
from farm.tasks.detect.decoding import Array
from farm.tasks.instances.objects import Instance, Pairing

# COCO's points, each with how far annotators scatter on it, as a share of the person's size.
_PAIRED = {"eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062}
_PAIRED |= {"hip": 0.107, "knee": 0.087, "ankle": 0.089}
COCO_POINTS = {"nose": 0.026} | {
    f"{side} {part}": sigma for part, sigma in _PAIRED.items() for side in ("left", "right")
}
_COCO_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))

LEAST_OKS = 0.75  # that quantising explains, between two answers for one person
_ROUNDING = 0.07  # as a sigma: an int8 model places an eye no more finely than an elbow
SEEN = 0.3  # the score from which a point counts
FILLED = 0.53  # the share of its box that a person fills
_MISPLACED = 0.5  # a point's own similarity


def usual_sigmas(points: int) -> list[float]:
    """COCO's fit only its 17 points. For others, this is what Ultralytics takes."""
    return list(COCO_POINTS.values()) if points == len(COCO_POINTS) else [1 / points] * points


@dataclass(frozen=True)
class Skeleton:
    points: Array  # x and y in the photo's pixels, and a score
    sigmas: Sequence[float] = ()
    area: float | None = None

    @property
    def seen(self) -> Array:
        """The points that count. If none is sure, all do."""
        sure = self.points[:, 2] >= SEEN
        return np.asarray(sure if sure.any() else ~sure)

    def similarities(self, other: Self, least_sigma: float = 0) -> Array:
        """Each point's share of OKS, with the other side as the label."""
        sides = np.ptp(other.points[other.seen, :2], axis=0)
        area = other.area or max(FILLED * sides.prod(), (sides.max() / 3) ** 2, 32**2)
        spread = 2 * np.maximum(self.sigmas or usual_sigmas(len(self.points)), least_sigma)
        distances = np.square(self.points[:, :2] - other.points[:, :2]).sum(1)
        return np.asarray(np.exp(-distances / (2 * area * spread**2)))

    def difference(self, other: Self) -> str | None:
        if len(self.points) != len(other.points):
            return f"has {len(self.points)} points for {len(other.points)}"
        alike, sureness = self.similarities(other, _ROUNDING), other.points[:, 2].clip(1e-3) * other.seen
        if (oks := np.average(alike, weights=sureness)) >= LEAST_OKS:
            return None
        worst = int(np.argmin(np.where(other.seen, alike, 1)))
        off = np.hypot(*(self.points[worst, :2] - other.points[worst, :2]))
        return f"has an OKS of {oks:.2f}, with its {self.name(worst)} {off:.0f} pixels off"

    def name(self, point: int) -> str:
        return list(COCO_POINTS)[point] if len(self.points) == len(COCO_POINTS) else f"point {point}"

    def stored(self) -> list[list[float]]:
        return [[round(x, 1), round(y, 1), round(score, 3)] for x, y, score in self.points.tolist()]

    def marks(self, role: Role) -> Iterator[Mark]:
        at, seen = self.points[:, :2].round(1).tolist(), self.seen
        for limb in _COCO_LIMBS if len(at) == len(COCO_POINTS) else ():
            for one, other in pairwise(limb):
                if seen[one] and seen[other]:
                    yield Mark(shape="line", at=at[one] + at[other], role=role)
        yield from (Mark(shape="point", at=at[point], role=role) for point in np.flatnonzero(seen))


def drawn_people(people: Pairing[Skeleton], other: str) -> Picture:
    """A misplaced point is joined by a line to where the other side has it."""
    marks: list[Mark] = []
    facts: dict[str, str] = {}

    def draw(person: Instance[Skeleton], role: Role) -> None:
        marks.extend([mark(person.box, role), *person.shape.marks(role)])

    for person in people.missed:
        draw(person, "missed")
    for person in people.false:
        draw(person, "false")
    misplaced = []
    for person, partner in people.paired:
        draw(person, "found")
        ours = person.shape
        if partner and len(partner.shape.points) == len(ours.points):
            for point in np.flatnonzero((ours.similarities(partner.shape) < _MISPLACED) & partner.shape.seen):
                here, there = (side.points[point, :2].round(1).tolist() for side in (ours, partner.shape))
                marks += [
                    Mark(shape="line", at=here + there, role="missed"),
                    Mark(shape="point", at=here, role="false"),
                    Mark(shape="point", at=there, role="missed"),
                ]
                misplaced.append(ours.name(int(point)))
    if misplaced:
        facts[f"Far from {other}"] = ", ".join(dict.fromkeys(misplaced))
    count = len(people.paired) + len(people.false)
    return Picture(summary=f"{count or 'no'} pose{'s' * (count != 1)} found", facts=facts, marks=marks)
