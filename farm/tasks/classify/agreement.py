"""Whether two classifiers, given the same inputs, chose the same classes."""

import math
import statistics
from dataclasses import replace

from farm.results import InputResult, Prediction
from farm.tasks.classify.ranking import TOP_K, Ranking, named
from farm.tasks.labels import same_label
from farm.tasks.values import AnswerMatch, Pairs

# As shares of a side's best score: a rival this close is a near tie, and one this low is ruled out.
_NEAR_TIE = 0.1
_RULED_OUT = 0.25
_SCORE_GAP = 0.25  # between two probabilities of one class, the most that quantising explains
_FLOAT_TIE = 1e-3


def compare_classes(pairs: Pairs, raw: AnswerMatch) -> AnswerMatch:
    """`raw` is how the outputs compare as tensors."""
    overlap = statistics.mean(_overlap(ours.result, theirs.result) for ours, theirs in pairs)
    same = all(_agree(ours.result, theirs.result) for ours, theirs in pairs)
    figures = raw.figures.model_copy(update={"top1_same": same, "topk_overlap": overlap})
    found = []
    for ours, theirs in pairs:
        about = f" for {ours.sample.name}" if len(pairs) > 1 else ""
        found.append(
            replace(_compare(ours.result, theirs.result, about, bool(raw.agree)), input=ours.sample.name)
        )
    # Probabilities were compared above. Logits must also be near each other, unless only one side has them.
    sides = [side.result for pair in pairs for side in pair]
    alike = len({side.classes - side.offset for side in sides if side.classes}) == 1
    if raw.agree is False and alike and not any(side.are_probabilities for side in sides):
        found.append(raw)
    worst = min(found, key=lambda match: ((False, None, True).index(match.agree), not match.why))
    return replace(worst, figures=figures)


def _compare(ours: Ranking, theirs: Ranking, about: str, are_near: bool) -> AnswerMatch:
    """`are_near` says that the raw outputs differ by no more than quantising explains."""
    best, other = ours.ranked[0], theirs.ranked[0]
    extra = (
        (ours.classes - ours.offset) - (theirs.classes - theirs.offset)
        if ours.classes and theirs.classes
        else 0
    )
    if abs(extra) > 1:
        return AnswerMatch(False, f"the output has {ours.classes} classes against {theirs.classes}")
    if _agree(ours, theirs):
        scores = best.score or 0, other.score or 0
        both = ours.are_probabilities and theirs.are_probabilities
        if both and abs(scores[0] - scores[1]) > _SCORE_GAP:
            return AnswerMatch(False, f"{named(best)}{about} scores {scores[0]:.3g} against {scores[1]:.3g}")
        return AnswerMatch(True)
    if ours.is_flat or theirs.is_flat:
        return AnswerMatch(False, f"one side{about} gives every class the same score")
    said = f"top-1{about} is {named(best)} against {named(other)}"
    if not _same_classes(ours, theirs):
        return AnswerMatch(None, f"{said}, but the two models' classes cannot be compared")
    if extra and best.index is not None and other.index is not None and best.index - other.index == extra:
        advice = "if that is a background, set its label_offset to 1"
        return AnswerMatch(None, f"{said}, and one model has one more class; {advice}")
    shares = [share for share in (_share(other, ours), _share(best, theirs)) if share is not None]
    is_tie = shares and max(shares) >= 1 - _NEAR_TIE and min(shares) >= _RULED_OUT
    if is_tie or (are_near and shares and min(shares) >= 0.5):
        return AnswerMatch(True, f"{said}, in a near tie")
    return AnswerMatch(False, said)


def top1_changed(old: InputResult, new: InputResult) -> str | None:
    was, now = old.topk[0], new.topk[0]
    again = _counterpart(was, Ranking(new.topk, None, None))
    is_tie = again and math.isclose(again.score or math.nan, now.score or 0, rel_tol=_FLOAT_TIE)
    is_same = again is now or is_tie or was.index in new.tied_top1
    return None if is_same else f"top-1 from {named(was)} to {named(now)}"


def score_changed(was: Prediction, now: Prediction) -> str | None:
    """A printed score must move by a quarter, and by 0.05."""
    if (
        was.score is None
        or now.score is None
        or math.isclose(was.score, now.score, rel_tol=0.25, abs_tol=0.05)
    ):
        return None
    return f"the score of {named(now)} from {was.score:.3g} to {now.score:.3g}"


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


def _same_classes(one: Ranking, other: Ranking) -> bool:
    """Whether an index or a name means the same on both sides."""
    if (one.ranked[0].index is None) != (other.ranked[0].index is None):
        return bool(one.ranked[0].label and other.ranked[0].label)
    if one.labels and other.labels and one.labels not in (other.labels, other.labels[1:]):
        return one.labels[1:] == other.labels
    return True


def _share(rival: Prediction, ranking: Ranking) -> float | None:
    """How high a side scores the other's first class, beside its own. None where it shows too little."""
    best, found = ranking.ranked[0].score, _counterpart(rival, ranking)
    if found is None:
        return 0.0 if len(ranking.ranked) >= TOP_K else None
    return 1 - (best - found.score) / abs(best) if best and found.score is not None else None
