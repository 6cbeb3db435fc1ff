"""Whether two detectors found the same objects. A box that is near the threshold is forgiven."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from farm.config.answers import Reference
from farm.results import Agreement, Box, Check
from farm.tasks.detection.boxes import SAME_OBJECT, Detections, described, iou, partners, same_class
from farm.tasks.values import Concord, Outcome

Pairs = Sequence[tuple[Outcome[Detections], Outcome[Any]]]

_PLAINLY_APART = 0.6  # the share of boxes that match, under which two models disagree
NEAR_THRESHOLD = 0.1
SCORE_GAP = 0.25
_KEEP_OVERLAPS = 0.9  # an IoU for NMS: of two rival boxes, each side may have kept the other


@dataclass(frozen=True)
class BoxMatch:
    total: int
    unmatched: list[str]  # what is wrong with each, the surest box first

    @property
    def share(self) -> float | None:
        return 1 - len(self.unmatched) / self.total if self.total else None

    def __str__(self) -> str:
        return f"{len(self.unmatched)} of {self.total} boxes have no match: {'; '.join(self.unmatched[:2])}"


def reference_check(reference: Reference, pairs: Pairs) -> Check:
    if not _have_boxes(pairs):
        return Check(
            name="reference", passed=False, detail="the tool or the reference gave no boxes to compare"
        )
    if not any(theirs.result.boxes for _, theirs in pairs):
        detail = "the reference found no box in any input, so it proves nothing; add a photo with objects"
        return Check(name="reference", passed=False, detail=detail)
    gap = reference.max_error if "max_error" in reference.model_fields_set else SCORE_GAP
    match = match_boxes(pairs, "the reference", gap)
    share, why = 1.0 if match.share is None else match.share, None
    if share < reference.min_match:
        why = f"against the reference, {match}"
    elif reference.exact and any(ours.result.boxes != theirs.result.boxes for ours, theirs in pairs):
        why = "the boxes are not exactly the reference's"
    return Check(
        name="reference", value=share, limit=reference.min_match, bound="min", passed=not why, detail=why
    )


def box_concord(pairs: Pairs) -> Concord:
    if not (pairs and _have_boxes(pairs)):
        return Concord(Agreement())
    match = match_boxes(pairs, "the other case", SCORE_GAP)
    agreement = Agreement(box_match=match.share)
    if not match.unmatched:
        return Concord(agreement)
    sides = [outcome.result for outcome in pairs[0]]
    if len({side.class_count for side in sides} - {None}) > 1 and not all(side.labels for side in sides):
        return Concord(agreement, doubt=f"{match}, but the two models' classes cannot be compared")
    if (match.share or 0) < _PLAINLY_APART:
        return Concord(agreement, differs=str(match))
    return Concord(agreement, doubt=str(match))


def _have_boxes(pairs: Pairs) -> bool:
    results = (outcome.result for pair in pairs for outcome in pair)
    return all(isinstance(result, Detections) and result.boxes is not None for result in results)


def match_boxes(pairs: Pairs, other: str, score_gap: float) -> BoxMatch:
    """Each side's boxes are looked for among the other's."""
    total, unmatched = 0, []
    for mine, other_side in pairs:
        name, ours, theirs = mine.sample.name, mine.result, other_side.result
        for one, second, missing in ((theirs, ours, "was missed"), (ours, theirs, f"is not in {other}")):
            for box, partner in _counted(one, second):
                total += 1
                said = f"{described(box)}{f' in {name}' if len(pairs) > 1 else ''}"
                if partner is None:
                    unmatched.append((box.score or 1, f"{said} {missing}"))
                elif _gap(box, partner) > score_gap:
                    unmatched.append((box.score or 1, f"{said} is {partner.score:.2f} on the other side"))
    return BoxMatch(total, [said for _, said in sorted(unmatched, key=lambda item: -item[0])])


def _counted(one: Detections, other: Detections) -> Iterator[tuple[Box, Box | None]]:
    """One side's boxes, each with its like on the other side. A weak box with none is left out."""
    threshold, boxes = max(one.threshold, other.threshold), one.boxes or []
    weaker = other.again(threshold / 2, _KEEP_OVERLAPS)
    for box in boxes:
        alike = [item for item in weaker if iou(box.box, item.box) >= SAME_OBJECT and same_class(box, item)]
        partner = min(alike, key=lambda item: _gap(box, item), default=None)
        if partner or not weaker or _is_firm(box, threshold):
            yield box, partner


def _gap(one: Box, other: Box) -> float:
    return 0.0 if one.score is None or other.score is None else abs(one.score - other.score)


def _is_firm(box: Box, threshold: float) -> bool:
    return box.score is None or box.score >= threshold + NEAR_THRESHOLD


def boxes_changed(old: Sequence[Box], new: Sequence[Box], threshold: float) -> str | None:
    for ones, others, verb in ((old, new, "is gone"), (new, old, "has appeared")):
        for box, partner in zip(ones, partners(ones, others), strict=True):
            if partner is None and _is_firm(box, threshold):
                return f"{described(box)} {verb}"
            if partner and _gap(box, partner) > SCORE_GAP:
                return f"{described(box)} to {partner.score:.2f}"
    return None
