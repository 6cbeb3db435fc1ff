"""Top-1 and top-5 over a labelled set."""

import math
from collections.abc import Iterator

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.results import AccuracyResult, Check, Metric, Mistake, Prediction
from farm.results.checks import limit_check
from farm.tasks.base import Outcome, SaveThumbnail, Scorer, Scores
from farm.tasks.classification.dataset import read_dataset
from farm.tasks.classification.ranking import TOP_K, Ranking
from farm.tasks.labels import Labels

MISTAKES_SHOWN = 48
_Z_95 = 1.959964


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """95%. Unlike the normal approximation it stays honest at 0%, at 100% and on small sets."""
    spread = _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    centre, scale = right + _Z_95**2 / 2, total + _Z_95**2
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return (low if right else 0.0), (high if right < total else 1.0)


class TopKScorer(Scorer[Ranking]):
    def __init__(self, wanted: Accuracy, labels: Labels | None, save_thumbnail: SaveThumbnail) -> None:
        try:
            examples = read_dataset(wanted.dataset, labels)
        except UsageError as error:
            raise CaseFailure(str(error)) from None
        chosen = [examples[at] for at in wanted.positions(len(examples))]
        self.samples = [Sample(f"{one.path.parent.name}/{one.path.name}", {"": one.path}) for one in chosen]
        self._answers = iter([one.answer for one in chosen])
        self._wanted, self._save_thumbnail = wanted, save_thumbnail
        self._top1 = self._top5 = 0
        self._reference_top1: int | None = None
        self._saw_several = False
        self._mistakes: list[Mistake] = []

    def add(self, outcome: Outcome[Ranking], reference: Outcome[Ranking] | None) -> None:
        answer, ranking = next(self._answers), outcome.result
        self._saw_several |= len(ranking.ranked) > 1
        self._top5 += ranking.within(answer, TOP_K)
        if reference:
            self._reference_top1 = (self._reference_top1 or 0) + _is_right(answer, reference.result)
        if _is_right(answer, ranking):
            self._top1 += 1
        elif len(self._mistakes) < MISTAKES_SHOWN:
            index, photo = ranking.index_of(answer), outcome.sample.photo
            label = ranking.labels.name(index) if ranking.labels and index is not None else None
            self._mistakes.append(
                Mistake(
                    name=outcome.sample.name,
                    expected=Prediction(index=index, label=label),
                    got=next(iter(ranking.ranked), None),
                    thumbnail=self._save_thumbnail(photo) if photo else None,
                )
            )

    def scores(self) -> Scores:
        total, theirs = len(self.samples), self._reference_top1
        result = AccuracyResult(
            images=total,
            top1=self._top1 / total,
            top1_interval=wilson_interval(self._top1, total),
            top5=self._top5 / total if self._saw_several else None,
            top5_interval=wilson_interval(self._top5, total) if self._saw_several else None,
            reference_top1=None if theirs is None else theirs / total,
            drop=None if theirs is None else (theirs - self._top1) / total,
            wrong=total - self._top1,
            mistakes=self._mistakes,
        )
        top1 = Metric.built_in("top1", result.top1, resolution=1 / total, interval=result.top1_interval)
        return Scores([top1], list(accuracy_checks(self._wanted, result)), accuracy=result)


def _is_right(answer: str, ranking: Ranking) -> bool:
    """A tie goes to the lowest class, as argmax has it; counting every tied class would flatter int8."""
    tied = ranking.tied_best
    return ranking.within(answer, 1) and (not tied or tied[0] == ranking.index_of(answer))


def accuracy_checks(accuracy: Accuracy, result: AccuracyResult) -> Iterator[Check]:
    if accuracy.min_top1 is not None:
        yield limit_check("min_top1", result.top1, "min", accuracy.min_top1, "top-1 accuracy")
    if accuracy.min_top5 is not None:
        yield limit_check("min_top5", result.top5, "min", accuracy.min_top5, "top-5 accuracy")
    if accuracy.max_drop is not None:
        yield limit_check("max_drop", result.drop, "max", accuracy.max_drop, "the drop in top-1 accuracy")
