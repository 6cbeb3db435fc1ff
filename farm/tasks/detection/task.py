"""Detection: a photo's boxes, whether the expected objects are among them, and mAP."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from farm.config.answers import Accuracy, Reference
from farm.config.detect import DECODERS, Detect
from farm.config.inputs import Sample
from farm.config.preprocess import Function
from farm.errors import CaseFailure, LabError, UsageError
from farm.results import Check, InputResult
from farm.tasks.base import Answer, Concord, Finding, Outcome, SaveThumbnail, Scorer, Task
from farm.tasks.detection.agreement import Pairs, box_concord, boxes_changed, reference_check
from farm.tasks.detection.boxes import Detections
from farm.tasks.detection.coco import INSTALL, can_evaluate, read_coco
from farm.tasks.detection.objects import best_score, object_checks
from farm.tasks.vetting import class_mistakes, finding
from farm.tensors.hooks import load_function
from farm.tensors.raw import Tensor

_COARSEST_STEP = 0.1


class Detection(Task[Detections]):
    metrics = ("map", "map50")
    expects = ("objects", "accuracy", "min_map", "min_map50")
    compares_tensors = False
    thumbnail_side = 640

    @property
    def detect(self) -> Detect:
        return self.settings.detect or Detect()

    def check(self) -> Iterator[Finding]:
        yield from super().check()
        expect = self.settings.expect
        objects = (expect.objects or {}).items()
        yield from class_mistakes(
            self.settings,
            [(f"expect.objects.{name}", item.label) for name, items in objects for item in items],
        )
        if isinstance(self.detect.decoder, Function):
            yield from finding("detect.decoder", load_function, self.detect.decoder)
        if expect.accuracy:
            if not can_evaluate():
                yield "expect.accuracy", INSTALL
            yield from finding("expect.accuracy", self._unnamed_categories, expect.accuracy)

    def check_feeds(self) -> Iterator[Finding]:
        yield from super().check_feeds()
        says_roles = not self.model or any(output.role for output in self.model.outputs)
        if self.case.samples and not (self.detect.decoder or says_roles):
            yield "detect.decoder", f"is required; name one of {', '.join(DECODERS)}, or FILE.py:NAME"

    def doubts(self) -> Iterator[Finding]:
        expect = self.settings.expect
        if expect.reference and "min_cosine" in expect.reference.model_fields_set:
            yield "expect.reference.min_cosine", "does not apply to boxes; use min_match and max_error"
        try:
            unnamed = self._unnamed_categories(expect.accuracy) if expect.accuracy else []
        except (CaseFailure, UsageError):
            return  # `check` reports it
        if unnamed:
            names = ", ".join(unnamed[:8])
            yield "labels", f"no label names these categories, which lowers mAP: {names}; spell them alike"

    def _unnamed_categories(self, accuracy: Accuracy) -> list[str]:
        truth, labels = read_coco(accuracy), self.labels
        if labels and not truth.category_by_class(labels):
            names = ", ".join(list(truth.categories.values())[:5])
            raise CaseFailure(f"no label names any of the set's categories ({names}); spell them alike")
        return truth.unnamed(labels) if labels else []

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
        from farm.tasks.detection.reader import BoxReader

        return BoxReader(self.settings, self.model, self.labels).read(sample, answer)

    def must_vary(self, sample: Sample) -> bool:
        """A model that picks its own boxes gives only zeros for an empty photo."""
        return (
            self.detect.decoder in ("yolov5", "yolov8", "detr")
            and not self.detect.end_to_end
            and super().must_vary(sample)
        )

    def checks(self, outcome: Outcome[Detections]) -> Iterator[Check]:
        yield from super().checks(outcome)
        expected = outcome.sample.pick(self.settings.expect.objects)
        if expected is not None and outcome.result.boxes is not None:
            yield from (check for check, _ in object_checks(expected, outcome.result))

    def score(self, outcome: Outcome[Detections], label: str | None = None) -> float | None:
        """That of the best box, however weak, so that a `max` under the threshold means something."""
        found = outcome.result
        return None if found.boxes is None else best_score(found, label, self.detect.iou)

    def record(self, outcome: Outcome[Detections]) -> InputResult:
        found, plain = outcome.result, super().record(outcome)
        if found.boxes is None:
            return plain
        expected = outcome.sample.pick(self.settings.expect.objects) or ()
        missed = [box for _, box in object_checks(expected, found) if box]
        boxes = {"boxes": found.boxes, "missed": missed, "threshold": found.threshold, "size": found.size}
        return plain.model_copy(update=boxes)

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

    def scorer(self, accuracy: Accuracy, save_thumbnail: SaveThumbnail) -> Scorer[Detections]:
        if not can_evaluate():
            raise LabError(INSTALL)
        from farm.tasks.detection.scoring import MapScorer

        try:
            return MapScorer(accuracy, read_coco(accuracy), save_thumbnail)
        except UsageError as error:
            raise CaseFailure(str(error)) from None

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if old.threshold is None or new.threshold is None:
            return super().changed(old, new)
        return boxes_changed(old.boxes, new.boxes, max(old.threshold, new.threshold))

    def concord(self, other: Task[Any], pairs: Pairs) -> Concord:
        return box_concord(pairs)

    def reference_checks(self, reference: Reference, other: Task[Any], pairs: Pairs) -> list[Check]:
        return [reference_check(reference, pairs)]
