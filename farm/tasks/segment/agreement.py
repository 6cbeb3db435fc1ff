"""Whether two class maps agree. Each class counts alone, since the background would hide a lost object."""

from typing import NamedTuple

import numpy as np

from farm.config.answers import Reference
from farm.tasks.segment.class_map import NO_CLASS, ClassMap
from farm.tasks.values import AnswerMatch, Pairs

LEAST_IOU = 0.8  # that quantising explains
_SPECK = 0.01  # a class with less of the photo is judged as if it had this much


class WorstClass(NamedTuple):
    iou: float
    name: str


def worst_class(ours: ClassMap, theirs: ClassMap) -> WorstClass:
    """On the coarser grid. A pixel that is a close call on both sides counts as agreeing."""
    size = np.minimum(ours.resolution, theirs.resolution).tolist()
    one, other = ours.at(size), theirs.at(size)
    seen = (one != NO_CLASS) | (other != NO_CLASS)
    wrong = (one != other) & (ours.firm_at(size) | theirs.firm_at(size))
    worst = WorstClass(1.0, "")
    for index in np.union1d(one[wrong], other[wrong]).tolist():
        either = (one == index) | (other == index)
        iou = 1 - (either & wrong).sum() / max(either.sum(), _SPECK * seen.sum())
        worst = min(worst, WorstClass(float(iou), ours.name(index)))
    return worst


def compare_maps(pairs: Pairs, limits: Reference | None) -> AnswerMatch:
    worst, name = min((worst_class(ours.result, theirs.result), ours.sample.name) for ours, theirs in pairs)
    least = limits.min_match if limits and "min_match" in limits.model_fields_set else LEAST_IOU
    other = "the reference's" if limits else "the other case's"
    why = f"in {name}, the pixels of {worst.name} have an IoU of {worst.iou:.2f} with {other}"
    return AnswerMatch.of_share(worst.iou, least, why, name)
