"""Recall over groups and accuracy over pairs, with the inputs that lie worst."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from farm.config.inputs import Sample, is_photo
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.results.answers import Picture
from farm.tasks.decoded import result_of
from farm.tasks.detect.decoding import Array
from farm.tasks.embed.sets import Groups, Member, Pairs, stacked_arrays
from farm.tasks.embed.similarity import Neighbours, fold_thresholds, neighbours
from farm.tasks.values import Keep, Outcome, Scorer, Scores

WORST_SHOWN = 12


class _Collector(Scorer[Sequence[float] | None]):
    """Keeps each input's direction, since nothing can be scored until all are known."""

    def __init__(self, count: int) -> None:
        self._count, self._added = count, 0
        self.vectors: Array = np.empty(0)

    def add(self, outcome: Outcome[Sequence[float] | None]) -> None:
        vector = np.array(result_of(outcome))
        if not self._added:
            self.vectors = np.zeros((self._count, len(vector)), np.float32)
        if len(vector) != self.vectors.shape[1]:
            raise CaseFailure(
                f"{outcome.sample.name} gives {len(vector)} values, and others {self.vectors.shape[1]}",
                advice="check output.tensor and task_options.pooling",
            )
        self.vectors[self._added] = vector / (np.linalg.norm(vector) or 1)
        self._added += 1


class GroupScorer(_Collector):
    def __init__(self, labelled: Groups) -> None:
        super().__init__(len(labelled.members))
        self._members = labelled.members

    @cached_property
    def samples(self) -> list[Sample]:  # type: ignore[override]
        """A row of stacked arrays becomes a file of its own, which every runtime can feed."""
        if self._members[0].row is None:
            return [Sample(_name(member.path), {"": member.path}) for member in self._members]
        folder, arrays = Path(tempfile.mkdtemp(prefix="farm-rows-")), stacked_arrays(self._members[0].path)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        files = [folder / f"{member.path.stem}-{member.row}.npz" for member in self._members]
        for file, member in zip(files, self._members, strict=True):
            np.savez(file, **{name: array[member.row][None] for name, array in arrays.items()})  # type: ignore[arg-type]
        return list(map(Sample.of, files))

    @cached_property
    def _neighbours(self) -> Neighbours:
        return neighbours(
            self.vectors, np.unique([one.group for one in self._members], return_inverse=True)[1]
        )

    def figures(self) -> dict[str, float]:
        return {f"recall_at_{k}": self._neighbours.recall(k) for k in (1, 5)}

    def worst(self, keep: Keep) -> list[InputResult]:
        near = self._neighbours
        wrong = np.flatnonzero((near.ahead > 0) & np.isfinite(near.own)).tolist()
        results = []
        for at in sorted(wrong, key=lambda at: near.own[at] - near.other[at])[:WORST_SHOWN]:
            member, nearest = self._members[at], self._members[near.other_at[at]]
            picture = Picture(
                summary=f"is in group {member.group}, but nearest to group {nearest.group}",
                facts={
                    "Nearest": _title(nearest),
                    "Cosine to it": f"{near.other[at]:.3f}",
                    "Cosine to its own group": f"{near.own[at]:.3f}",
                },
                beside=_kept(nearest.path, keep),
            )
            results.append(
                InputResult(name=_title(member), thumbnail=_kept(member.path, keep), picture=picture)
            )
        return results


class PairScorer(_Collector):
    def __init__(self, labelled: Pairs) -> None:
        self._at = {path: at for at, path in enumerate(labelled.paths)}
        super().__init__(len(self._at))
        self.samples = [Sample(_name(path), {"": path}) for path in self._at]
        self._pairs, self._folds = labelled.pairs, labelled.folds
        self._same = np.array([pair.same for pair in self._pairs])

    @cached_property
    def _judged(self) -> tuple[Array, Array, Array]:
        """For each pair: its cosine, its fold's threshold, and whether it is on the wrong side of that."""
        vectors, at = self.vectors, self._at
        cosines = np.array([vectors[at[pair.one]] @ vectors[at[pair.other]] for pair in self._pairs], float)
        thresholds = fold_thresholds(cosines, self._same, self._folds)
        return cosines, thresholds, (cosines > thresholds) != self._same

    def figures(self) -> dict[str, float]:
        return {"pair_accuracy": float(1 - self._judged[2].mean())}

    def worst(self, keep: Keep) -> list[InputResult]:
        cosines, thresholds, wrong = self._judged
        order = sorted(np.flatnonzero(wrong).tolist(), key=lambda at: -abs(cosines[at] - thresholds[at]))
        return [
            InputResult(
                name=f"{_name(pair.one)} and {_name(pair.other)}",
                thumbnail=_kept(pair.one, keep),
                picture=Picture(
                    summary="a match that was rejected" if pair.same else "taken for a match, and is none",
                    facts={"Cosine": f"{cosines[at]:.3f}", "Threshold": f"{thresholds[at]:.3f}"},
                    beside=_kept(pair.other, keep),
                ),
            )
            for at in order[:WORST_SHOWN]
            for pair in [self._pairs[at]]
        ]

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        note = (
            f"pair accuracy is over {len(self._pairs)} pairs in {self._folds} folds, "
            f"at a cosine of about {np.median(self._judged[1]):.2f}"
        )
        return replace(scores, notes=[*scores.notes, note])


def _name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def _title(member: Member) -> str:
    return member.title[:200] or (_name(member.path) if member.row is None else f"row {member.row}")


def _kept(path: Path, keep: Keep) -> str | None:
    return keep(path) if is_photo(path) else None
