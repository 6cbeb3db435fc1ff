"""Whether two classifiers, given the same inputs, chose the same classes."""

import statistics
from collections.abc import Sequence

from farm.config.inputs import Sample
from farm.results import Agreement, Prediction
from farm.tasks.classification.ranking import TOP_K, Ranking, named
from farm.tasks.labels import same_label
from farm.tasks.values import Concord

# As shares of a side's best score: a rival this close is a near tie, and one this low is ruled out.
_NEAR_TIE = 0.1
_RULED_OUT = 0.25


def class_concord(
    ranked: Sequence[tuple[Sample, Ranking, Ranking]], raw: Agreement, *, made_up: bool
) -> Concord:
    apart = [(sample, a, b) for sample, a, b in ranked if not _agree(a, b)]
    overlap = statistics.mean(_overlap(a, b) for _, a, b in ranked)
    agreement = raw.model_copy(update={"top1_same": not apart, "topk_overlap": overlap})
    if not apart:
        return Concord(agreement)
    sample, ours, theirs = min(apart, key=lambda item: _excuse(*item[1:]) is not None)
    about = f" for {sample.name}" if len(ranked) > 1 else ""
    said = f"top-1{about} is {named(ours.ranked[0])} against {named(theirs.ranked[0])}"
    if ours.is_flat or theirs.is_flat:
        said = f"one side{about} gives every class the same score"
    if excuse := _excuse(ours, theirs) or (made_up and "on a made-up input"):
        return Concord(agreement, doubt=f"{said}, {excuse}")
    return Concord(agreement, differs=said)


def _counterpart(item: Prediction, ranking: Ranking) -> Prediction | None:
    def same(other: Prediction) -> bool:
        if item.index is not None and other.index is not None:
            return item.index == other.index
        return same_label(item.label or "", other.label) or same_label(other.label or "", item.label)

    return next(filter(same, ranking.ranked), None)


def _agree(one: Ranking, other: Ranking) -> bool:
    """Either side's first class leads the other's too, or ties for the lead there."""
    if one.is_flat or other.is_flat:
        return one.is_flat and other.is_flat
    first = _counterpart(one.ranked[0], other)
    return (
        first is other.ranked[0]
        or other.places(first, 1)
        or one.places(_counterpart(other.ranked[0], one), 1)
    )


def _overlap(one: Ranking, other: Ranking) -> float:
    depth = min(len(one.topk), len(other.topk))
    return sum(_counterpart(item, other) in other.topk[:depth] for item in one.topk[:depth]) / depth


def _excuse(one: Ranking, other: Ranking) -> str | None:
    """Why two different top-1 classes need not mean that either side is wrong."""
    if not _same_classes(one, other):
        return "but the two models' classes cannot be compared"
    mine, theirs = one.ranked[0].index, other.ranked[0].index
    if one.classes and other.classes and mine is not None and theirs is not None:
        extra = (one.classes - one.offset) - (other.classes - other.offset)
        if extra and mine - theirs == extra:
            return "and one model has one more class; if that is a background, set its label_offset to 1"
    if one.is_flat or other.is_flat:
        return None
    shares = [_share(other.ranked[0], one), _share(one.ranked[0], other)]
    known = [share for share in shares if share is not None]
    return "in a near tie" if known and max(known) >= 1 - _NEAR_TIE and min(known) >= _RULED_OUT else None


def _same_classes(one: Ranking, other: Ranking) -> bool:
    """Whether an index or a name means the same on both sides. One more class is a background."""
    if (one.ranked[0].index is None) != (other.ranked[0].index is None):
        return bool(one.ranked[0].label and other.ranked[0].label)
    if one.labels and other.labels and one.labels not in (other.labels, other.labels[1:]):
        return one.labels[1:] == other.labels
    return not (one.classes and other.classes) or abs(one.classes - other.classes) <= 1


def _share(rival: Prediction, ranking: Ranking) -> float | None:
    """How high a side scores the other's first class, beside its own. None where it shows too little."""
    best, found = ranking.ranked[0].score, _counterpart(rival, ranking)
    if found is None:
        return 0.0 if len(ranking.ranked) >= TOP_K else None
    return 1 - (best - found.score) / abs(best) if best and found.score is not None else None
