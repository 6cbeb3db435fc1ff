"""The checks and records of a task whose answers may be objects with shapes."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from farm.config.answers import Reference
from farm.config.detect import Detect
from farm.config.inputs import Sample
from farm.errors import CaseFailure, LabError
from farm.results import Check, InputResult
from farm.results.answers import Picture
from farm.tasks.decoded import DecodedTask
from farm.tasks.detect.boxes import mark
from farm.tasks.detect.objects import ExpectedObjects, best_score, object_checks
from farm.tasks.instances.objects import Instances, Pairing, compare_instances, instance_changes, pairing
from farm.tasks.values import Answer, AnswerMatch, Keep, Outcome, Pairs, keep_nothing


class InstanceTask(DecodedTask[Any]):
    """The suite's `detect` says how the boxes are read, as it does for a detector."""

    Expect = ExpectedObjects

    @property
    def detect(self) -> Detect:
        return self.settings.detect or Detect()

    @property
    def input_size(self) -> tuple[int, int]:
        if self.recipe.size is None:
            raise CaseFailure("the model file does not give its input's size", advice="set preprocess.size")
        return self.recipe.size

    def named_classes(self) -> Iterator[tuple[str, str]]:
        yield from super().named_classes()
        for name, items in (self.expected.objects or {}).items():
            yield from ((f"expect.objects.{name}", item.label) for item in items)

    def require_evaluator(self) -> None:
        if not find_spec("pycocotools"):
            raise LabError("this set needs pycocotools", advice="install it with `pip install pycocotools`")

    def checks(self, outcome: Outcome[Any]) -> Iterator[Check]:
        yield from super().checks(outcome)
        expected = outcome.sample.pick(self.expected.objects)
        if expected is not None and isinstance(outcome.result, Instances):
            yield from (check for check, _ in object_checks(expected, outcome.result.detections))

    def score(self, outcome: Outcome[Any], label: str | None = None) -> float | None:
        return best_score(outcome.result.detections, label, self.detect.iou) if outcome.result else None

    def raw_limits(self, result: Any) -> set[str]:
        return {"min_cosine"} if isinstance(result, Instances) else super().raw_limits(result)

    def match(self, pairs: Pairs, limits: Reference | None) -> AnswerMatch:
        return compare_instances(pairs, limits)

    @classmethod
    @abstractmethod
    def saved(cls, stored: InputResult) -> Any:
        """The result that `record` stored."""

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if old.threshold is None or new.threshold is None:
            return super().changed(old, new)
        return next(instance_changes(cls.saved(old), cls.saved(new)), None)

    def dead(self, outcome: Outcome[Any]) -> Outcome[Any]:
        zeros = Answer([tensor.zeroed() for tensor in outcome.answer.outputs])
        return replace(outcome, answer=zeros, result=outcome.result and outcome.result.emptied())

    def restored(self, sample: Sample, saved: InputResult) -> Outcome[Any]:
        return Outcome(sample, Answer(), self.saved(saved))

    def record(
        self, outcome: Outcome[Any], reference: Outcome[Any] | None = None, keep: Keep = keep_nothing
    ) -> InputResult:
        plain, found = super().record(outcome, reference, keep), outcome.result
        if not isinstance(found, Instances):
            return plain
        own = {"boxes": found.detections.boxes, "threshold": found.detections.threshold, "size": found.size}
        return plain.model_copy(update=own)

    def picture(self, sample: Sample, ours: Any, theirs: Any, keep: Keep) -> Picture:
        against = theirs if isinstance(theirs, Instances) else None
        drawn = self.drawn(pairing(ours, against), ours.size, "the reference", keep)
        expected = sample.pick(self.expected.objects) or ()
        missed = [mark(box, "missed") for _, box in object_checks(expected, ours.detections) if box]
        return drawn.model_copy(update={"marks": [*missed, *drawn.marks]})

    @abstractmethod
    def drawn(self, objects: Pairing[Any], size: tuple[int, int], other: str, keep: Keep) -> Picture:
        """`other` is what they were held against: the label or the reference."""
