"""Detection: a photo's boxes, whether the expected objects are among them, and mAP."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, ClassVar

from farm.config.answers import Accuracy, Reference
from farm.config.detect import DECODERS, Detect
from farm.config.inputs import Sample
from farm.config.preprocess import Function
from farm.errors import CaseFailure, LabError
from farm.results import Box, CaseResult, Check, InputResult
from farm.results.answers import Picture
from farm.tasks.base import Task
from farm.tasks.detect.agreement import boxes_changed, compare_boxes, match_boxes
from farm.tasks.detect.boxes import Detections, mark, unpaired
from farm.tasks.detect.objects import ExpectedObjects, best_score, object_checks
from farm.tasks.detect.sets import read_set
from farm.tasks.values import (
    Answer,
    AnswerMatch,
    Finding,
    Keep,
    Outcome,
    Pairs,
    Quality,
    Scorer,
    keep_nothing,
)
from farm.tasks.vetting import finding
from farm.tensors.hooks import load_function
from farm.tensors.raw import Tensor

_COARSEST_STEP = 0.1


class Detection(Task[Detections]):
    Expect = ExpectedObjects
    metrics: ClassVar = {"map": Quality("mAP"), "map50": Quality("mAP50")}

    @property
    def detect(self) -> Detect:
        return self.settings.detect or Detect()

    def named_classes(self) -> Iterator[tuple[str, str]]:
        yield from super().named_classes()
        for name, items in (self.expected.objects or {}).items():
            yield from ((f"expect.objects.{name}", item.label) for item in items)

    def mistakes(self, *, fed: bool = False) -> Iterator[Finding]:
        if isinstance(self.detect.decoder, Function):
            yield from finding("detect.decoder", load_function, self.detect.decoder)
        says_roles = not self.model or any(output.role for output in self.model.outputs)
        if fed and self.case.samples and not (self.detect.decoder or says_roles):
            yield "detect.decoder", f"is required; name one of {', '.join(DECODERS)}, or FILE.py:NAME"

    def doubts(self) -> Iterator[Finding]:
        expect = self.settings.expect
        if expect.reference and "min_cosine" in expect.reference.model_fields_set:
            yield "expect.reference.min_cosine", "does not apply to boxes; use min_match and max_error"
        accuracy, labels = expect.accuracy, self.labels
        if accuracy and labels and not accuracy.function and (unnamed := read_set(accuracy).unnamed(labels)):
            names = ", ".join(unnamed[:8])
            yield "labels", f"no label names these categories, which lowers mAP: {names}; spell them alike"

    def feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        """Paddle's detectors also take a size and a scale. These keep the boxes in the input's pixels."""
        tensors = super().feed(sample, **defaults)
        if not any(tensor.made_up and tensor.name in ("im_shape", "scale_factor") for tensor in tensors):
            return tensors
        import numpy as np

        from farm.tensors.feeds import recipe

        size = recipe(self.settings, self.model.inputs if self.model else (), defaults).size
        known = {"scale_factor": (1, 1), "im_shape": size}
        return [
            replace(tensor, data=np.array(values, tensor.dtype).tobytes(), made_up=not sample.files)
            if tensor.made_up and (values := known.get(tensor.name)) and tensor.raw().size == 2
            else tensor
            for tensor in tensors
        ]

    def decode(self, sample: Sample, answer: Answer) -> Detections:
        from farm.tasks.detect.reader import read_boxes

        return read_boxes(self, self.detect, sample, answer)

    def flaw(self, outcome: Outcome[Detections]) -> str | None:
        """A model that picks its own boxes gives only zeros, or no row at all, for an empty photo."""
        is_dense = self.detect.decoder in ("yolov5", "yolov8", "yolox", "detr") and not self.detect.end_to_end
        must_vary = is_dense and outcome.sample.photo is not None
        return self.output_flaw(outcome.answer, must_vary=must_vary, may_be_empty=bool(self.detect.decoder))

    def checks(self, outcome: Outcome[Detections]) -> Iterator[Check]:
        yield from super().checks(outcome)
        expected = outcome.sample.pick(self.expected.objects)
        if expected is not None and outcome.result.boxes is not None:
            yield from (check for check, _ in object_checks(expected, outcome.result))

    def score(self, outcome: Outcome[Detections], label: str | None = None) -> float | None:
        """That of the best box, however weak, so that a `max` under the threshold means something."""
        found = outcome.result
        return None if found.boxes is None else best_score(found, label, self.detect.iou)

    def record(
        self,
        outcome: Outcome[Detections],
        reference: Outcome[Detections] | None = None,
        keep: Keep = keep_nothing,
    ) -> InputResult:
        found, plain = outcome.result, super().record(outcome, reference, keep)
        if found.boxes is None:
            return plain
        expected = outcome.sample.pick(self.expected.objects)
        missed = [box for _, box in object_checks(expected or (), found) if box]
        false = found.boxes if expected == () else []
        if reference and reference.result.boxes is not None:
            match = match_boxes(found, reference.result)
            missed, false = missed + unpaired(match.missed, missed)[0], false or match.false
        own = {"boxes": found.boxes, "missed": missed, "threshold": found.threshold, "size": found.size}
        picture = Picture(marks=[mark(box, "false") for box in false]) if false else None
        return plain.model_copy(update=own | {"picture": picture})

    @classmethod
    def draw(cls, result: InputResult) -> Picture:
        if result.threshold is None and not (result.boxes or result.missed):
            return Picture(
                summary="its outputs were not decoded" if result.outputs else "the tool gave no boxes"
            )
        false = result.picture.marks if result.picture else []
        places, count = {(*item.at, item.score) for item in false}, len(result.boxes)
        found = [mark(box, "found") for box in result.boxes if (*box.box, box.score) not in places]
        return Picture(
            summary=f"{count} object{'s' * (count != 1)}" if count else "no objects found",
            marks=[*(mark(box, "missed") for box in result.missed), *false, *found],
        )

    @classmethod
    def draw_set(cls, case: CaseResult) -> tuple[dict[str, tuple[str, str]], list[InputResult]]:
        facts, worst = super().draw_set(case)
        theirs = case.dataset.reference_map if case.dataset else None
        # Every photo of a set was decoded, but earlier releases stored no threshold with it.
        decoded = [item.model_copy(update={"threshold": item.threshold or 0.0}) for item in worst]
        return facts or ({} if theirs is None else {"Reference mAP": (f"{theirs:.1%}", "")}), decoded

    def remarks(self, outcome: Outcome[Detections]) -> tuple[list[str], list[str]]:
        found, outputs = outcome.result, outcome.answer.outputs
        warnings, notes = [], []
        classes = found.class_count and found.class_count - self.settings.label_offset
        beyond = any(
            box.index is not None and box.index >= len(found.labels or ()) for box in found.boxes or ()
        )
        if found.labels and (classes != len(found.labels) if classes else beyond):
            warnings.append(
                f"the model has {classes or 'more'} classes and the label file {len(found.labels)} names; "
                "the names shown may be shifted"
            )
        if len(outputs) == 1 and (outputs[0].scale or 0) > _COARSEST_STEP and found.class_count:
            warnings.append(
                f"boxes and scores share a quantisation step of {outputs[0].scale:.3g}, which leaves little "
                "of a score; export the model with split heads, or with boxes as fractions"
            )
        if self.settings.expect.accuracy and outcome.answer.boxes is not None and not outputs:
            notes.append(
                "the tool prints only the boxes over its own threshold, so its mAP is below the model's"
            )
        return warnings, notes

    def scorer(self, accuracy: Accuracy) -> Scorer[Detections]:
        if not find_spec("pycocotools"):
            raise LabError("mAP needs pycocotools", advice="install it with `pip install pycocotools`")
        from farm.tasks.detect.scoring import MapScorer

        truth, labels = read_set(accuracy), self.labels
        if labels and not truth.category_by_class(labels):
            names = ", ".join(list(truth.categories.values())[:5])
            raise CaseFailure(f"no label names any of the set's categories ({names}); spell them alike")
        return MapScorer(truth, self.detect.classes, self.settings.label_offset)

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if old.threshold is None or new.threshold is None:
            return super().changed(old, new)
        return boxes_changed(old.boxes, new.boxes, max(old.threshold, new.threshold))

    def compare(self, other: Task[Any], pairs: Pairs, limits: Reference | None = None) -> AnswerMatch:
        return compare_boxes(pairs, limits)

    def dead(self, outcome: Outcome[Detections]) -> Outcome[Detections]:
        nothing = replace(outcome.result, boxes=[], again=lambda score, iou: [])
        return Outcome(outcome.sample, Answer(boxes=[]), nothing)

    def restored(self, sample: Sample, saved: InputResult) -> Outcome[Detections]:
        """Every saved box counts, whatever `detect.score` is now."""

        def as_printed(box: Box) -> Box:
            index = None if box.index is None else box.index + self.settings.label_offset
            return box.model_copy(update={"index": index})

        answer = Answer(boxes=list(map(as_printed, saved.boxes)))
        found = self.decode(sample, answer)
        threshold = found.threshold if saved.threshold is None else saved.threshold
        return Outcome(sample, answer, replace(found, boxes=found.again(0, 1), threshold=threshold))
