"""Segmentation: class maps with mIoU, and YOLO's instance masks with mask mAP."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from farm.config.answers import Accuracy, Reference
from farm.config.document import files_under
from farm.config.inputs import PHOTO_SUFFIXES, Sample
from farm.errors import CaseFailure, UsageError
from farm.results import Check, InputResult
from farm.results.answers import Picture
from farm.tasks.decoded import saved_as
from farm.tasks.detect.sets import read_set
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instances, Pairing
from farm.tasks.labels import Labels, class_of, index_in
from farm.tasks.segment.options import IGNORED, SegmentOptions, Value, mask_value
from farm.tasks.values import Answer, AnswerMatch, Finding, Keep, Outcome, Pairs, Quality, Scorer
from farm.text import shown

if TYPE_CHECKING:
    from farm.tasks.segment.class_map import ClassMap

_EXPORTS = ("data*.yaml", "**/*.coco.json", "result.json", "annotations/*.json")


class Segmentation(InstanceTask):
    """A result is a `ClassMap`, or `Instances` of masks."""

    Options = SegmentOptions
    metrics: ClassVar = {
        "miou": Quality("mIoU"),
        "pixel_accuracy": Quality("Pixel accuracy"),
        "mask_map": Quality("Mask mAP"),
        "mask_map50": Quality("Mask mAP50"),
        "map": Quality("mAP"),
        "map50": Quality("mAP50"),
    }

    def doubts(self) -> Iterator[Finding]:
        accuracy, labels = self.settings.expect.accuracy, self.labels
        if accuracy and labels and not (accuracy.function or _is_mask_folder(accuracy)):
            names = ", ".join(read_set(accuracy, outlines=True).unnamed(labels)[:8])
            if names:
                yield "labels", f"no label names these categories, so the model cannot find them: {names}"

    def _is_yolo(self, outputs: Sequence[Any]) -> bool:
        """By the outputs' shapes and types: a table beside the prototypes, or maps of several sizes."""
        if self.options.decoder or self.settings.output.tensor:
            return bool(self.options.decoder == "yolo")
        ranks = sorted(len(item.shape or ()) for item in outputs if item.dtype not in ("int32", "int64"))
        sizes = {item.shape[2] for item in outputs if len(item.shape or ()) == 4}
        return ranks == [3, 4] or (len(outputs) > 6 and len(sizes) > 3)

    def read(self, sample: Sample, answer: Answer) -> Any:
        if self._is_yolo(answer.outputs):
            from farm.tasks.segment.masks import yolo_masks

            return yolo_masks(self, sample, answer.outputs)
        from farm.tasks.grids import Extent
        from farm.tasks.segment.class_map import NO_CLASS, ClassMap, read_cells

        offset, labels, fit = self.settings.label_offset, self._map_labels, self.fit(sample)
        tensor = self.only_output(answer)
        cells, firm, count = read_cells(
            tensor, self.input_size, self.options, len(labels) + offset if labels else None
        )
        cells = cells - offset
        cells[cells < 0] = NO_CLASS
        return ClassMap(
            cells, firm, Extent.of_input(fit, self.input_size), fit.photo, count and count - offset, labels
        )

    @property
    def _map_labels(self) -> Labels | None:
        """One name is that of a mask's object."""
        return Labels(["background", *self.labels]) if self.labels and len(self.labels) == 1 else self.labels

    def flaw(self, outcome: Outcome[Any]) -> str | None:
        """A photo with nothing in it may give a class map or a mask of one value."""
        found, tensor = _as_map(outcome.result), self.main_tensor(outcome.answer)
        if found and tensor and tensor.raw().size == found.cells.size:
            return self.output_flaw(outcome.answer, must_vary=False)
        return super().flaw(outcome)

    def checks(self, outcome: Outcome[Any]) -> Iterator[Check]:
        yield from super().checks(outcome)
        if _as_map(outcome.result) and outcome.sample.pick(self.expected.objects) is not None:
            advice = "limit a class's share of the photo with expect.score"
            yield Check(name="objects", passed=False, detail="a class map has no objects", advice=advice)

    def score(self, outcome: Outcome[Any], label: str | None = None) -> float | None:
        """For a class map, the share of the photo that a class covers, or that all but class 0 do."""
        if not (found := _as_map(outcome.result)):
            return super().score(outcome, label)
        if label is None:
            return sum(share for index, share in found.cover().items() if index > 0)
        return found.cover().get(self._class(label, "expect.score", found.classes), 0.0)

    def _class(self, word: str, key: str, classes: int | None = None) -> int:
        labels = self._map_labels
        try:
            index = class_of(word, labels) if labels else index_in(word)
        except UsageError as error:
            raise CaseFailure(f"{key}: {error}") from None
        if index is None or not 0 <= index < (classes or index + 1):
            raise CaseFailure(f"{key}: the model has no class '{word}'", advice="check it, and give `labels`")
        return index

    def remarks(self, outcome: Outcome[Any]) -> tuple[list[str], list[str]]:
        found = outcome.result
        if isinstance(found, Instances):
            count, labels = found.detections.class_count, found.detections.labels
            count = count and count - self.settings.label_offset
        else:
            count, labels = (found.classes, found.labels) if found else (None, None)
        if labels and count and count != len(labels):
            said = f"the model has {count} classes and the label file {len(labels)} names"
            return [f"{said}; the names shown may be shifted"], []
        return [], []

    def match(self, pairs: Pairs, limits: Reference | None) -> AnswerMatch:
        kinds = {isinstance(side.result, Instances) for pair in pairs for side in pair}
        if len(kinds) > 1:
            return AnswerMatch(False, "one side gives a class map, and the other a mask for each object")
        from farm.tasks.segment.agreement import compare_maps

        return super().match(pairs, limits) if True in kinds else compare_maps(pairs, limits)

    def details(self, outcome: Outcome[Any]) -> dict[str, Any]:
        if found := _as_map(outcome.result):
            cover = {found.name(index): round(share, 4) for index, share in found.cover().items()}
            return {"cover": cover, "class_map": found.stored()}
        return {"masks": [item.shape.stored() for item in outcome.result.objects]} if outcome.result else {}

    @classmethod
    def saved(cls, stored: InputResult) -> Any:
        from farm.tasks.segment.class_map import ClassMap
        from farm.tasks.segment.masks import Mask

        if "masks" not in stored.details:
            return ClassMap.restored(saved_as(list[str], stored, "class_map"), stored.size or (1, 1))
        masks = map(Mask.restored, saved_as(list[str], stored, "masks"), (box.box for box in stored.boxes))
        return Instances.restored(stored, list(masks))

    @classmethod
    def changed(cls, old: InputResult, new: InputResult) -> str | None:
        if not ("class_map" in old.details and "class_map" in new.details):
            return super().changed(old, new)
        from farm.tasks.segment.agreement import LEAST_IOU, worst_class

        worst = worst_class(cls.saved(new), cls.saved(old))
        return f"the pixels of {worst.name} to an IoU of {worst.iou:.2f}" if worst.iou < LEAST_IOU else None

    def scorer(self, accuracy: Accuracy) -> Scorer[Any]:
        from farm.tasks.segment.mask_folder import MaskFolder
        from farm.tasks.segment.scoring import LabelledMaps, MiouScorer, ScorerByAnswer

        labels, is_yolo = self._map_labels, self._is_yolo(self.model.outputs if self.model else ())
        labelled: LabelledMaps
        if _is_mask_folder(accuracy):
            labelled = MaskFolder(accuracy, self._mask_values)
        else:
            self.require_evaluator()
            from farm.tasks.segment.outlines import Outlines

            labelled = Outlines(read_set(accuracy, outlines=True), accuracy.dataset, labels)

        def scorer_for(has_instances: bool) -> Scorer[Any]:
            if not has_instances:
                return MiouScorer(labelled)
            if isinstance(labelled, MaskFolder):
                raise CaseFailure(
                    f"{shown(accuracy.dataset)}: masks of classes cannot score a mask for each object",
                    advice="name COCO's .json file, or YOLO's data.yaml",
                )
            from farm.tasks.segment.outlines import MaskScorer

            return MaskScorer(self, labelled)

        if is_yolo:
            return scorer_for(True)
        if labels and isinstance(labelled, MaskFolder):
            labelled.reader(len(labels))  # so that `farm check` finds an unknown class
        return ScorerByAnswer(labelled, scorer_for)

    @property
    def _mask_values(self) -> dict[Value, int]:
        return {
            mask_value(value): IGNORED
            if word.lower() == "ignore"
            else self._class(word, "task_options.mask_values")
            for value, word in self.options.mask_values.items()
        }

    def picture(self, sample: Sample, ours: Any, theirs: Any, keep: Keep) -> Picture:
        if isinstance(ours, Instances):
            return super().picture(sample, ours, theirs, keep)
        from farm.tasks.grids import shrunk
        from farm.tasks.segment.drawing import SIDE, drawn_map

        other = _as_map(theirs)
        return drawn_map(ours, other.at(shrunk(ours.size, SIDE)) if other else None, "the reference", keep)

    def drawn(self, objects: Pairing[Any], size: tuple[int, int], other: str, keep: Keep) -> Picture:
        from farm.tasks.segment.drawing import drawn_masks

        return drawn_masks(objects, size, other, keep)


def _as_map(result: Any) -> "ClassMap | None":
    return None if isinstance(result, Instances) else result


def _is_mask_folder(accuracy: Accuracy) -> bool:
    """A folder of masks may have a note or two in it. YOLO's has a text file for each photo."""
    folder = accuracy.dataset
    if not folder.is_dir() or any(any(folder.glob(pattern)) for pattern in _EXPORTS):
        return False
    pictures, texts = (
        {file.stem for file in files_under(folder, kind)} for kind in (PHOTO_SUFFIXES, (".txt",))
    )
    return not (pictures & texts if pictures else texts)
