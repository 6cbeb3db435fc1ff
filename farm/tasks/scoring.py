"""Scores a labelled set for any task: its metrics and their limits, and the drop from a reference."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from farm.config.answers import Accuracy
from farm.digests import file_digest
from farm.errors import CaseFailure
from farm.results import Check, DatasetResult, Metric
from farm.results.checks import limit_check
from farm.tasks.base import Task
from farm.tasks.own_score import scorer_for
from farm.tasks.repeats import Repeats
from farm.tasks.values import Keep, Outcome, Quality, Scorer, Scores


class SetScoring:
    """Tallies the board's answers, the reference's if there is one, and a dead model's."""

    def __init__(self, task: Task[Any], wanted: Accuracy, reference: Task[Any] | None = None) -> None:
        self._task, self._wanted = task, wanted
        self._ours = scorer_for(task, wanted)
        self._theirs = scorer_for(reference, wanted) if reference else None
        self._dead = scorer_for(task, wanted) if reference and wanted.max_drop is not None else None
        self._repeats = Repeats(task)
        self.samples = self._ours.samples

    def add(self, outcome: Outcome[Any], reference: Outcome[Any] | None = None) -> None:
        self._ours.add(outcome)
        self._repeats.add(outcome)
        if self._theirs and reference:
            self._theirs.add(reference)
        if self._dead:
            try:
                self._dead.add(self._task.dead(outcome))
            except CaseFailure:  # a dead model would fail the case outright
                self._dead = None

    def scores(self, keep: Keep) -> Scores:
        ours, theirs = self._ours.figures(), self._theirs.figures() if self._theirs else {}
        qualities = {name: self._ours.qualities.get(name) or self._task.metrics[name] for name in ours}
        metrics = [
            Metric(name=name, value=ours[name], better=quality.better, kind="quality")
            for name, quality in qualities.items()
            if quality.tracked
        ]
        # A large set may well hold a few inputs that are nearly the same.
        checks = [*self._limit_checks(ours), *filter(None, [self._repeats.check(least_share=0.5)])]
        if self._wanted.max_drop is not None:
            name = next(iter(ours))
            checks.append(self._drop_check(name, qualities[name], ours[name], theirs.get(name)))
        dataset = DatasetResult(
            samples=len(self.samples),
            worst=self._ours.worst(keep),
            reference=theirs,
            content_hash=_content_hash(self._ours, self._wanted),
        )
        return self._ours.amended(Scores(metrics, checks, dataset), keep)

    def _limit_checks(self, figures: dict[str, float]) -> Iterator[Check]:
        for key, limit in self._wanted.limits.items():
            if quality := self._task.metrics.get(name := key.removeprefix("min_")):
                yield limit_check(key, figures.get(name), "min", limit, quality.title, percent=True)

    def _drop_check(self, name: str, quality: Quality, ours: float, theirs: float | None) -> Check:
        limit, sign = self._wanted.max_drop or 0, 1 if quality.better == "higher" else -1

        def drop_to(value: float) -> float | None:
            return None if theirs is None else round(sign * (theirs - value), 12)

        what = f"the {'drop' if sign > 0 else 'rise'} in {quality.title}"
        check = limit_check("max_drop", drop_to(ours), "max", limit, what, percent=name in self._task.metrics)
        dead = None
        with suppress(CaseFailure):  # a user's function may refuse a dead model's answers
            dead = self._dead.figures().get(name) if check.passed and self._dead else None
        if dead is not None and (drop_to(dead) or 0) <= limit:
            told = {
                "detail": f"the reference proves nothing: its {quality.title} is {theirs:.3g}",
                "evidence": ["a dead model would pass max_drop too"],
                "advice": "check the labels, the set and the reference's preprocess",
            }
            return check.model_copy(update={"passed": False, **told})
        return check


def _content_hash(scorer: Scorer[Any], wanted: Accuracy) -> str:
    """Of the inputs that were used, their names, and the files that label them."""
    whole = hashlib.sha256()
    for sample in scorer.samples:
        whole.update(repr((sample.name, *map(file_digest, sample.files.values()))).encode())
    for file in (wanted.dataset, *scorer.files):
        whole.update(file_digest(file).encode() if file.is_file() else b"")
    return whole.hexdigest()[:16]
