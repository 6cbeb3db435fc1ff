"""Notices a model that gives different inputs the same output, and so is not reading them."""

from collections import Counter
from contextlib import suppress
from typing import Any

from farm.config.inputs import Sample
from farm.digests import file_digest
from farm.errors import CaseFailure
from farm.results import Check
from farm.tasks.base import Task
from farm.tasks.values import Answer, Outcome

_RICH = 8  # an output with so many distinct values does not come twice by chance
_SATURATED = 0.01
_PRINTED = 4  # printed numbers are rounded, so they count only where every input gives them


class Repeats:
    """A saturated score or an empty mask may repeat. So may any output, for inputs that feed the same."""

    def __init__(self, task: Task[Any]) -> None:
        self._task = task
        self._first: dict[str, Sample] = {}
        self._counts: Counter[str] = Counter()
        self._twins: dict[str, tuple[Sample, bool]] = {}  # a second input, and whether the output is rich

    def add(self, outcome: Outcome[Any]) -> None:
        if outcome.answer.is_empty or not outcome.sample.files:
            return
        digest = outcome.answer.digest
        first = self._first.setdefault(digest, outcome.sample)
        self._counts[digest] += 1
        if first is not outcome.sample and digest not in self._twins:
            rich, unsaturated = self._variety(outcome.answer)
            if (rich or unsaturated) and self._feed_differently(first, outcome.sample):
                self._twins[digest] = outcome.sample, rich

    def check(self, least_share: float = 0) -> Check | None:
        """`least_share` of the inputs must have the output. A plain one must be that of them all."""
        for digest, (twin, rich) in self._twins.items():
            if self._counts[digest] / self._counts.total() >= (least_share if rich else 1):
                return Check(
                    name="output",
                    passed=False,
                    kind="answer",
                    input=twin.name,
                    detail="the model is not reading its input",
                    evidence=[
                        f"{self._first[digest].name} and {twin.name} gave the same output, byte for byte"
                    ],
                    advice="check that the tool loads each input, and writes its output afresh",
                )
        return None

    def _variety(self, answer: Answer) -> tuple[bool, bool]:
        """Whether it is too varied to come twice by chance, and whether too varied to come every time."""
        if not answer.outputs:
            numbers = {entry.score for entry in answer.topk}
            numbers |= {number for box in answer.boxes or () for number in (box.score, *box.box)}
            return False, len(numbers - {None}) >= _PRINTED
        import numpy as np

        rich, floats = False, 0
        is_quantised = "int" in ((self._task.model and self._task.model.precision) or "")
        for tensor in answer.outputs:
            values = np.unique(tensor.raw())
            rich |= len(values) >= _RICH and bool(np.isfinite(values).all())
            if values.dtype.kind == "f" and not is_quantised:
                floats += int((np.abs(values - np.rint(values)) > _SATURATED).sum())
        return rich, floats > 1

    def _feed_differently(self, one: Sample, other: Sample) -> bool:
        if set(map(file_digest, one.files.values())) & set(map(file_digest, other.files.values())):
            return False
        with suppress(CaseFailure):  # a tool that loads the files itself may need no recipe
            feeds = [
                [tensor.data for tensor in self._task.feed(it) if not tensor.made_up] for it in (one, other)
            ]
            return all(mine != theirs for mine, theirs in zip(*feeds, strict=False))
        return True
