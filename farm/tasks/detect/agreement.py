"""Whether two detectors found the same objects. Boxes match one to one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from farm.config.answers import Reference
from farm.results import Agreement, Box
from farm.tasks.detect.boxes import Detections, described, partners
from farm.tasks.values import AnswerMatch, Pairs

# What quantising explains: a box this near the threshold may cross it, and a score may move this far.
NEAR_THRESHOLD = 0.1
SCORE_GAP = 0.25
_FAINT_OVERLAP = 0.25
_UNSURE = 0.65  # under this score, a box may have a second class that is as good
_FULL_LIST = 10  # SSD keeps so many boxes, and other models more
_KEEP_OVERLAPS = 0.9  # an IoU for NMS: of two rival boxes, each side may have kept the other


@dataclass(frozen=True)
class BoxMatch:
    """The boxes of one photo. Those that rounding explains are in none of the lists."""

    paired: list[tuple[Box, Box]]  # theirs, and ours
    missed: list[Box]
    false: list[Box]


def match_boxes(ours: Detections, theirs: Detections, gap: float = SCORE_GAP) -> BoxMatch:
    mine, others = ours.boxes or [], theirs.boxes or []
    chosen = partners(others, mine)
    used = set(map(id, chosen))
    paired = [(box, partner) for box, partner in zip(others, chosen, strict=True) if partner]
    missed = _unexplained(
        [box for box, partner in zip(others, chosen, strict=True) if not partner], ours, gap
    )
    false = _unexplained([box for box in mine if id(box) not in used], theirs, gap)
    # What cannot be seen in the outputs is forgiven only among many boxes that do match.
    if 0 < 4 * max(len(missed), len(false)) <= len(paired) + 2 and len(paired) > 2:
        floor = (
            min(box.score or 0 for box in (*mine, *others)) if len(mine) == len(others) >= _FULL_LIST else -1
        )
        missed, false = _not_tied(missed, false, floor), _not_tied(false, missed, floor)
    return BoxMatch(paired, missed, false)


def _not_tied(lone: list[Box], other_lone: list[Box], floor: float) -> list[Box]:
    """Less those that tied with another class at their place, or for the last place in a full list."""
    places = [
        [box.model_copy(update={"index": None, "label": None}) for box in side] for side in (lone, other_lone)
    ]
    return [
        box
        for box, twin in zip(lone, partners(places[0], places[1]), strict=True)
        if (score := box.score or 1) >= floor + NEAR_THRESHOLD
        and not (twin and score < _UNSURE and _gap(box, twin) < NEAR_THRESHOLD)
    ]


def _unexplained(lone: list[Box], other: Detections, gap: float) -> list[Box]:
    """Those of one side's unpaired boxes that the other side did not just fail to keep."""
    if not lone:
        return []
    kept = {(box.index, box.label, box.box) for box in other.boxes or ()}
    weaker = other.again(other.threshold / 2, _KEEP_OVERLAPS)
    spare = [box for box in weaker if (box.index, box.label, box.box) not in kept]

    def is_explained(box: Box, partner: Box | None) -> bool:
        is_near = _is_near(box, other)
        if partner is None:
            return is_near and bool(kept) and not other.shows_faint
        nearly_kept = (partner.score or 0) > other.threshold - NEAR_THRESHOLD
        return (is_near or nearly_kept) and _gap(box, partner) <= gap

    # The boxes that NMS removed come first: a faint one may lie nearer, and explain less.
    for is_strong in (True, False):
        candidates = [box for box in spare if ((box.score or 0) >= other.threshold) == is_strong]
        found = zip(lone, partners(lone, candidates), strict=True)
        lone = [box for box, partner in found if not is_explained(box, partner)]
    # One step of an int8 coordinate can halve the overlap of a small, faint box.
    twins = zip(lone, partners(lone, spare, _FAINT_OVERLAP), strict=True)
    return [box for box, twin in twins if not (twin and _is_near(box, other) and _is_near(twin, other))]


def _is_near(box: Box, side: Detections) -> bool:
    return box.score is not None and abs(box.score - side.threshold) < NEAR_THRESHOLD


def compare_boxes(pairs: Pairs, limits: Reference | None) -> AnswerMatch:
    if not all(side.result.boxes is not None for pair in pairs for side in pair):
        return AnswerMatch(None, "one side gave no boxes to compare")
    gap = limits.max_error if limits and "max_error" in limits.model_fields_set else SCORE_GAP
    matches = [match_boxes(ours.result, theirs.result, gap) for ours, theirs in pairs]
    if not any(match.paired for match in matches):  # with nothing in common, no box is forgiven
        matches = [BoxMatch([], theirs.result.boxes, ours.result.boxes) for ours, theirs in pairs]
    faults = [
        (box.score or 1, name, f"{described(box)}{f' in {name}' if len(pairs) > 1 else ''} {fault}")
        for match, name in zip(matches, (ours.sample.name for ours, _ in pairs), strict=True)
        for box, fault in _faults(match, gap, "the reference" if limits else "the other case")
    ]
    faults.sort(key=lambda fault: -fault[0])
    total = sum(len(match.paired) + len(match.missed) + len(match.false) for match in matches)
    share = 1 - len(faults) / total if total else 1.0
    why = f"{len(faults)} of {total} boxes have no match: {'; '.join(said for *_, said in faults[:2])}"
    match = AnswerMatch.of_share(
        share,
        limits.min_match if limits else 1.0,
        f"against the reference, {why}" if limits else why,
        faults[0][1] if faults else None,
    )
    inexact = next((ours for ours, theirs in pairs if ours.result.boxes != theirs.result.boxes), None)
    if limits and limits.exact and match.agree and inexact:
        return AnswerMatch(False, "the boxes are not exactly the reference's", inexact.sample.name)
    sides = [side.result for side in pairs[0]]
    other_classes = len({side.class_count for side in sides} - {None}) > 1
    if faults and not limits and other_classes and not all(side.labels for side in sides):
        match = replace(match, agree=None, why=f"{why}, but the two models' classes cannot be compared")
    return replace(match, figures=Agreement(box_match=share if total else None))


def _faults(match: BoxMatch, gap: float, other: str) -> Iterator[tuple[Box, str]]:
    yield from ((box, "was missed") for box in match.missed)
    yield from ((box, f"is not in {other}") for box in match.false)
    for theirs, ours in match.paired:
        if _gap(theirs, ours) > gap:
            yield ours, f"is {theirs.score:.2f} in {other}"


def _gap(one: Box, other: Box) -> float:
    return 0.0 if one.score is None or other.score is None else abs(one.score - other.score)


def boxes_changed(old: Sequence[Box], new: Sequence[Box], threshold: float) -> str | None:
    """For two stored answers, which hold no box under their threshold."""
    was, now = (Detections(list(boxes), lambda score, iou: [], threshold) for boxes in (old, new))
    match = match_boxes(now, was)
    for boxes, how in ((match.missed, "is gone"), (match.false, "has appeared")):
        if firm := [box for box in boxes if (box.score or 1) >= threshold + NEAR_THRESHOLD]:
            return f"{described(firm[0])} {how}"
    moved = (pair for pair in match.paired if _gap(*pair) > SCORE_GAP)
    return next((f"{described(one)} to {other.score:.2f}" for one, other in moved), None)
