"""A tool's answer as labelled boxes in the photo's own pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from farm.config.answers import TaskSettings
from farm.config.detect import DECODERS, Detect
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Box
from farm.tasks.detection.boxes import Detections
from farm.tasks.detection.decoders import decode
from farm.tasks.detection.decoding import Candidates, Context
from farm.tasks.labels import Labels, printed_class
from farm.tasks.values import Answer
from farm.tensors.feeds import recipe
from farm.tensors.fit import Fit, fit_of
from farm.tensors.photo import photo_size
from farm.tensors.raw import Tensor
from farm.tensors.shapes import shape_for


@dataclass(frozen=True)
class BoxReader:
    settings: TaskSettings
    model: ModelInfo | None
    labels: Labels | None

    @property
    def detect(self) -> Detect:
        return self.settings.detect or Detect()

    def read(self, sample: Sample, answer: Answer) -> Detections:
        size = photo_size(sample.photo) if sample.photo else None
        if answer.boxes is not None and not (answer.outputs and self.detect.decoder):
            return self._printed(answer.boxes, size)
        # What a model makes of zeros is no answer, and a case that only times it need name no decoder.
        idle = not sample.files and not self.detect.decoder
        if idle or not answer.outputs or not all(tensor.is_finite() for tensor in answer.outputs):
            return Detections(None, lambda score, iou: [], self.detect.score, size)
        return self._decoded(sample, answer.outputs, size)

    def _printed(self, printed: Sequence[Box], size: tuple[int, int] | None) -> Detections:
        offset = self.settings.label_offset
        labels = self.labels and self.labels.for_classes(self.detect.classes, offset)
        boxes = []
        for box in sorted(printed, key=lambda box: -(box.score or 0)):
            index, label = printed_class(box.index, box.label and box.label.strip(), offset, labels)
            boxes.append(box.model_copy(update={"index": index, "label": label}))

        def over(score: float, _iou: float = 0) -> list[Box]:
            return [box for box in boxes if box.score is None or box.score >= score]

        return Detections(over(self.detect.score), over, self.detect.score, size, labels)

    def _decoded(self, sample: Sample, outputs: Sequence[Tensor], size: tuple[int, int] | None) -> Detections:
        declared = self._declared(outputs)
        outputs = [_with_shape(tensor, info) for tensor, info in zip(outputs, declared, strict=True)]
        roles = [info.role for info in declared]
        decoder = self.detect.decoder or ("ssd" if any(roles) else None)
        if decoder is None:
            raise CaseFailure(f"set detect.decoder to one of {', '.join(DECODERS)}, or to FILE.py:NAME")
        prepared = recipe(self.settings, self.model.inputs if self.model else (), {})
        if prepared.size is None:
            raise CaseFailure("boxes need the input's size, which the model file lacks; set preprocess.size")
        fit = fit_of(size, prepared) if size else Fit(prepared.size[::-1], prepared.size[::-1])
        if self.detect.coordinates == "photo" or (
            "scale_factor" in sample.files and not self.detect.coordinates
        ):
            fit = Fit(fit.photo, fit.photo)
        offset = self.settings.label_offset
        counts = {len(self.labels), len(self.labels.without_background)} if self.labels else set()
        context = Context(
            self.detect, prepared.size, self.detect.score, tuple(n + offset for n in counts), roles
        )
        found = decode(decoder, outputs, context, self.detect.iou)
        labels = self.labels and self.labels.for_classes(found.class_count, offset)
        if self.labels and decoder == "ssd" and not offset:
            labels = self.labels.without_background  # the operator leaves it out

        def again(score: float, iou: float) -> list[Box]:
            return _boxes(
                decode(decoder, outputs, replace(context, threshold=score), iou), fit, offset, labels
            )

        return Detections(
            _boxes(found, fit, offset, labels), again, self.detect.score, size, labels, found.class_count
        )

    def _declared(self, outputs: Sequence[Tensor]) -> list[TensorInfo]:
        """What the model file says of each output: by name, else by position."""
        declared = self.model.outputs if self.model else ()
        by_name = {name: info for info in declared for name in (info.name, info.alias) if name}
        if all(tensor.name in by_name for tensor in outputs):
            return [by_name[tensor.name] for tensor in outputs]
        return list(declared) if len(declared) == len(outputs) else [TensorInfo("")] * len(outputs)


def _with_shape(tensor: Tensor, info: TensorInfo) -> Tensor:
    if tensor.shape is not None or info.shape is None:
        return tensor
    return replace(tensor, shape=shape_for([tensor.raw().size], info.shape))


def _boxes(found: Candidates, fit: Fit, offset: int, labels: Labels | None) -> list[Box]:
    boxes = []
    for corners, score, raw_class in zip(
        found.corners.tolist(), found.scores.tolist(), found.classes.tolist(), strict=True
    ):
        x0, y0, x1, y1 = (round(value, 2) for value in fit.to_photo(corners))
        if x0 < x1 and y0 < y1:  # not wholly in the padding
            index = raw_class - offset
            boxes.append(
                Box(index=index, label=labels and labels.name(index), score=score, box=(x0, y0, x1, y1))
            )
    return boxes
