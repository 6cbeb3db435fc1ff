"""Recall and pair accuracy, from vectors of length 1."""

from typing import NamedTuple

import numpy as np

from farm.tasks.detect.decoding import Array

_BLOCK = 2**18  # cosines held at once
_TIE = 1e-6  # float32's rounding


class Neighbours(NamedTuple):
    """For each input. One that is alone in its group has an `own` of minus infinity."""

    ahead: Array  # how many of other groups are as near as the nearest of its own
    own: Array  # the cosine to the nearest of its own group
    other: Array  # and to the nearest of another group,
    other_at: Array  # which is this input

    def recall(self, k: int) -> float:
        return float((self.ahead[np.isfinite(self.own)] < k).mean())


def neighbours(vectors: Array, groups: Array) -> Neighbours:
    """A tie counts against the model, or one that gives every input the same vector would score."""
    parts, rows = [], max(1, _BLOCK // len(vectors))
    for start in range(0, len(vectors), rows):
        cosines = vectors[start : start + rows] @ vectors.T
        np.fill_diagonal(cosines[:, start:], -np.inf)
        alike = groups[start : start + rows, None] == groups
        own = np.where(alike, cosines, -np.inf).max(1)
        cosines[alike] = -np.inf
        parts.append(((cosines >= own[:, None] - _TIE).sum(1), own, cosines.max(1), cosines.argmax(1)))
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def fold_thresholds(cosines: Array, same: Array, folds: int) -> Array:
    """For each pair, the threshold chosen on the other folds. Choosing it on all pairs would flatter.

    Each fold takes its share of the matches and of the rest, in order, which gives LFW's own folds.
    """
    fold = np.empty(len(same), int)
    for kind in (same, ~same):
        fold[kind] = np.arange(kind.sum()) * folds // kind.sum()
    best = [_best_threshold(cosines[fold != number], same[fold != number]) for number in range(folds)]
    return np.asarray(np.array(best)[fold])


def _best_threshold(cosines: Array, same: Array) -> float:
    """Midway between two cosines. Pairs over it are taken for matches."""
    ordered = np.concatenate([[-1.5], np.sort(cosines), [1.5]])
    choices = ((ordered[:-1] + ordered[1:]) / 2)[np.diff(ordered) > _TIE]
    rejected, lost = (np.searchsorted(np.sort(cosines[kind]), choices) for kind in (~same, same))
    return float(choices[np.argmax(rejected - lost)])
