"""mAP over an annotated set, and the photos on which a detector did worst."""

from collections.abc import Iterator

import numpy as np

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import Box, Check, DatasetResult, InputResult, Metric
from farm.results.checks import limit_check
from farm.tasks.detection import evaluator
from farm.tasks.detection.boxes import FAINTEST_SCORE, Detections, partners
from farm.tasks.detection.coco import CocoSet, Photo
from farm.tasks.detection.decoding import Array
from farm.tasks.values import Outcome, SaveThumbnail, Scorer, Scores
from farm.text import shown

MAP_IOU = 0.65
WORST_SHOWN = 12


class MapScorer(Scorer[Detections]):
    def __init__(self, wanted: Accuracy, truth: CocoSet, save_thumbnail: SaveThumbnail) -> None:
        self.samples = [Sample.of(photo.path) for photo in truth.photos]
        self._wanted, self._truth, self._save_thumbnail = wanted, truth, save_thumbnail
        self._positions = {id_: position for position, id_ in enumerate(truth.categories)}
        self._ours: list[Array] = []
        self._theirs: list[Array] = []
        self._worst: list[tuple[tuple[float, int], Photo, InputResult]] = []

    def add(self, outcome: Outcome[Detections], reference: Outcome[Detections] | None) -> None:
        photo, found = self._truth.photos[len(self._ours)], outcome.result
        if found.boxes is None:
            raise CaseFailure(f"{photo.path.name}: the tool gave no boxes, nor finite outputs to decode")
        self._ours.append(self._table(photo, found))
        if reference:
            self._theirs.append(self._table(photo, reference.result))
        self._note_mistakes(photo, found)

    def _categorised(self, boxes: list[Box], found: Detections) -> Iterator[tuple[Box, int]]:
        """A box of a class that the set does not annotate is neither right nor wrong."""
        by_class = self._truth.category_by_class(found.labels)
        by_name = {name.casefold(): id_ for id_, name in self._truth.categories.items()}
        for box in boxes:
            category = by_class.get(-1 if box.index is None else box.index)
            if box.label and not found.labels:  # a name that the tool printed
                category = by_name.get(box.label.casefold(), category)
            if category is not None:
                yield box, category

    def _table(self, photo: Photo, found: Detections) -> Array:
        scale = _annotated_scale(photo, found)
        rows = [
            (*box.box, 1 if box.score is None else box.score, self._positions[category])
            for box, category in self._categorised(found.again(FAINTEST_SCORE, MAP_IOU), found)
        ]
        table = np.array(rows, np.float32).reshape(-1, 6)
        table[:, 2:4] -= table[:, :2]
        table[:, :4] *= scale
        return table

    def _note_mistakes(self, photo: Photo, found: Detections) -> None:
        """At the suite's own threshold. The worst photo has the largest share of missed and false boxes."""
        scale, names = _annotated_scale(photo, found), self._truth.categories
        wanted = [
            Box(label=names[item.category], box=(x / scale, y / scale, (x + w) / scale, (y + h) / scale))
            for item in photo.objects
            if not item.crowd
            for x, y, w, h in [item.bbox]
        ]
        boxes = found.boxes or []
        named = [Box(label=names[category], box=box.box) for box, category in self._categorised(boxes, found)]
        missed = [box for box, partner in zip(wanted, partners(wanted, named), strict=True) if not partner]
        mistakes = len(missed) + len(named) - (len(wanted) - len(missed))
        if mistakes:
            result = InputResult(name=photo.path.name, size=found.size, boxes=boxes, missed=missed)
            self._worst.append(((mistakes / (len(wanted) + len(named)), mistakes), photo, result))
            self._worst = sorted(self._worst, key=lambda item: item[0], reverse=True)[:WORST_SHOWN]

    def scores(self) -> Scores:
        overall, at_half = evaluator.mean_average_precision(self._truth, self._ours)
        theirs = evaluator.mean_average_precision(self._truth, self._theirs)[0] if self._theirs else None
        worst = [
            result.model_copy(update={"thumbnail": self._save_thumbnail(photo.path)})
            for _, photo, result in self._worst
        ]
        return Scores(
            [Metric.built_in("map", overall), Metric.built_in("map50", at_half)],
            list(self._checks(overall, at_half, None if theirs is None else theirs - overall)),
            dataset=DatasetResult(samples=len(self.samples), worst=worst, reference_map=theirs),
        )

    def _checks(self, overall: float, at_half: float, drop: float | None) -> Iterator[Check]:
        wanted = self._wanted
        if wanted.min_map is not None:
            yield limit_check("min_map", overall, "min", wanted.min_map, "mAP")
        if wanted.min_map50 is not None:
            yield limit_check("min_map50", at_half, "min", wanted.min_map50, "mAP50")
        if wanted.max_drop is not None:
            yield limit_check("max_drop", drop, "max", wanted.max_drop, "the drop in mAP")


def _annotated_scale(photo: Photo, found: Detections) -> float:
    """Photos are often scaled down after they were annotated."""
    if not (photo.size and found.size):
        return 1.0
    across, down = (annotated / real for annotated, real in zip(photo.size, found.size, strict=True))
    if abs(across / down - 1) > 0.02:
        raise CaseFailure(
            f"{shown(photo.path)} is {found.size[0]}x{found.size[1]} when upright, and its annotations "
            f"are for {photo.size[0]:g}x{photo.size[1]:g}; correct the one that is wrong"
        )
    return across
