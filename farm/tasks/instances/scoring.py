"""Average precision over photos whose objects are annotated with shapes, and the photos that went worst."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic

from farm.config.inputs import Sample
from farm.results import Box, InputResult
from farm.tasks.decoded import result_of
from farm.tasks.detect.boxes import FAINTEST_SCORE
from farm.tasks.detect.coco import Annotation, Photo, PhotoSet
from farm.tasks.detect.scoring import MAP_IOU, annotated_scale
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instance, Instances, Pairing, S
from farm.tasks.instances.precision import Entry, Matching
from farm.tasks.values import Keep, Outcome, Scorer, Worst


class InstanceScorer(Scorer[Any], Generic[S]):
    """Shapes are compared in the annotations' pixels, which are `scale` times the photo's."""

    def __init__(self, task: InstanceTask, truth: PhotoSet) -> None:
        self.samples, self.files = [Sample.of(photo.path) for photo in truth.photos], truth.files
        self._task, self._truth, self._photos = task, truth, iter(truth.photos)
        self._worst: Worst[tuple[Path, tuple[int, int], Pairing[S]]] = Worst()

    @abstractmethod
    def labelled_entry(self, item: Annotation, photo: Photo, size: tuple[int, int]) -> Entry: ...

    @abstractmethod
    def labelled_shape(self, entry: Entry, box: Box, scale: float) -> S: ...

    @abstractmethod
    def found_entry(self, shape: S, size: tuple[int, int], scale: float) -> Entry: ...

    @abstractmethod
    def tally(self, size: tuple[int, int], labelled: Sequence[Entry], found: Sequence[Entry]) -> Matching: ...

    def categories(self, found: Instances[S]) -> dict[int, int]:
        """By the model's class. An object of a class that the set lacks is neither right nor wrong."""
        count, offset = (
            found.detections.class_count or self._task.detect.classes,
            self._task.settings.label_offset,
        )
        return self._truth.category_by_class(found.detections.labels, count and count - offset)

    def add(self, outcome: Outcome[Any]) -> None:
        photo, found = next(self._photos), result_of(outcome)
        scale = annotated_scale(photo, found.size)
        size = (round(photo.size[0]), round(photo.size[1])) if photo.size else found.size
        by_class = self.categories(found)
        objects = [item for item in found.again(FAINTEST_SCORE, MAP_IOU) if item.box.index in by_class]
        labelled = [
            {"category_id": item.category, "bbox": list(item.bbox), "iscrowd": int(item.crowd)}
            | self.labelled_entry(item, photo, size)
            for item in photo.objects
        ]
        entries = [
            {"category_id": by_class[box.index], "score": box.score, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            | self.found_entry(shape, size, scale)
            for box, shape in objects
            for x0, y0, x1, y1 in [[side * scale for side in box.box]]
        ]
        matching = self.tally(size, labelled, entries)
        kept = {
            at: to
            for at, to in matching.partners.items()
            if objects[at].box.score >= found.detections.threshold
        }
        alike = sum(matching.best[at] for at in kept.values() if at is not None)
        if not (total := len(kept) + len(matching.best)) or 2 * alike >= total:
            return
        classes = {category: index for index, category in by_class.items()}

        def as_labelled(at: int) -> Instance[S]:
            category, (x, y, width, height) = photo.objects[at][:2]
            corners = x / scale, y / scale, (x + width) / scale, (y + height) / scale
            box = Box(
                index=classes.get(category), label=self._truth.categories[category] or None, box=corners
            )
            return Instance(box, self.labelled_shape(labelled[at], box, scale))

        drawn = Pairing(
            [(objects[at], as_labelled(to)) for at, to in kept.items() if to is not None],
            [as_labelled(at) for at in matching.best if at not in kept.values()],
            [objects[at] for at, to in kept.items() if to is None],
        )
        self._worst.offer((1 - 2 * alike / total, total), (photo.path, found.size, drawn))

    def worst(self, keep: Keep) -> list[InputResult]:
        return [
            InputResult(
                name=path.name,
                size=size,
                thumbnail=keep(path),
                picture=self._task.drawn(objects, size, "the label", keep),
            )
            for path, size, objects in self._worst.items
        ]
