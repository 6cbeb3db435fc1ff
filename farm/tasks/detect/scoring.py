"""mAP over an annotated set, and the photos on which a detector did worst."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import Box, InputResult
from farm.results.answers import Picture
from farm.tasks.detect.boxes import FAINTEST_SCORE, Detections, mark, unpaired
from farm.tasks.detect.coco import Photo, PhotoSet
from farm.tasks.values import Keep, Outcome, Scorer, Scores, Worst
from farm.text import shown

MAP_IOU = 0.65


class MapScorer(Scorer[Detections]):
    def __init__(self, truth: PhotoSet, classes: int | None, offset: int) -> None:
        """`classes` is how many the suite says that the model has, and `offset` its `label_offset`."""
        self.samples = [Sample.of(photo.path) for photo in truth.photos]
        self._truth, self.files, self._classes, self._offset = truth, truth.files, classes, offset
        self._positions = {id_: position for position, id_ in enumerate(truth.categories)}
        self._tables: list[Any] = []
        self._worst: Worst[tuple[Photo, InputResult]] = Worst()

    def add(self, outcome: Outcome[Detections]) -> None:
        photo, found = self._truth.photos[len(self._tables)], outcome.result
        if found.boxes is None:
            raise CaseFailure(f"{photo.path.name}: the tool gave no boxes, nor finite outputs to decode")
        self._tables.append(self._table(photo, found))
        self._note_mistakes(photo, found)

    def _categorised(self, boxes: list[Box], found: Detections) -> Iterator[tuple[Box, int]]:
        """A box of a class that the set does not annotate is neither right nor wrong."""
        by_name = {name.casefold(): id_ for id_, name in self._truth.categories.items()}
        by_class = None
        for box in boxes:
            if box.label and not found.labels and box.label.casefold() in by_name:  # as the tool printed it
                category: int | None = by_name[box.label.casefold()]
            elif box.index is None:
                continue
            else:
                classes = found.class_count or self._classes
                by_class = by_class or self._truth.category_by_class(
                    found.labels, classes and classes - self._offset
                )
                category = by_class.get(box.index)
            if category is not None:
                yield box, category

    def _table(self, photo: Photo, found: Detections) -> Any:
        import numpy as np

        scale = annotated_scale(photo, found.size)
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
        scale, labels = annotated_scale(photo, found.size), found.labels
        names = {
            id_: name or (labels and labels.name(id_)) or f"class {id_}"
            for id_, name in self._truth.categories.items()
        }
        labelled: dict[bool, list[Box]] = {False: [], True: []}  # by whether it is a crowd
        for category, (x, y, w, h), crowd, _ in photo.objects:
            corners = (x / scale, y / scale, (x + w) / scale, (y + h) / scale)
            labelled[crowd].append(Box(label=names[category], box=corners))
        wanted, boxes = labelled[False], found.boxes or []
        named = [box.model_copy(update={"label": names[id_]}) for box, id_ in self._categorised(boxes, found)]
        missed, false = unpaired(wanted, named)
        false = [box for box in false if not any(_is_within(box, crowd) for crowd in labelled[True])]
        if mistakes := len(missed) + len(false):
            result = InputResult(
                name=photo.path.name,
                size=found.size,
                boxes=boxes,
                threshold=found.threshold,
                missed=missed,
                picture=Picture(marks=[mark(box, "false") for box in false]),
            )
            self._worst.offer((mistakes / (len(wanted) + len(named)), mistakes), (photo, result))

    def figures(self) -> dict[str, float]:
        return dict(zip(("map", "map50"), mean_average_precision(self._truth, self._tables), strict=True))

    def worst(self, keep: Keep) -> list[InputResult]:
        return [
            result.model_copy(update={"thumbnail": keep(photo.path)}) for photo, result in self._worst.items
        ]

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        theirs = scores.dataset.reference.get("map")
        return replace(scores, dataset=scores.dataset.model_copy(update={"reference_map": theirs}))


def _is_within(box: Box, crowd: Box) -> bool:
    inside = (crowd.box[at] <= (box.box[at] + box.box[at + 2]) / 2 <= crowd.box[at + 2] for at in (0, 1))
    return box.label == crowd.label and all(inside)


def annotated_scale(photo: Photo, size: tuple[int, int] | None) -> float:
    """Photos are often scaled down after they were annotated."""
    if not (photo.size and size):
        return 1.0
    across, down = (annotated / real for annotated, real in zip(photo.size, size, strict=True))
    if abs(across / down - 1) > 0.02:
        raise CaseFailure(
            f"{shown(photo.path)} is {size[0]}x{size[1]} when upright, and its annotations "
            f"are for {photo.size[0]:g}x{photo.size[1]:g}; correct the one that is wrong"
        )
    return across


def mean_average_precision(truth: PhotoSet, found: Sequence[Any]) -> tuple[float, float]:
    """mAP and mAP50. `found` has a table for each photo: x, y, width, height, score, category's position."""
    import numpy as np
    from pycocotools import coco, cocoeval

    # It reports on stdout, which may be carrying `--json -`; redirecting that would affect every thread.
    for module in (coco, cocoeval):
        vars(module)["print"] = lambda *_, **__: None
    rows = np.concatenate([np.insert(table, 0, number, axis=1) for number, table in enumerate(found)])
    if not len(rows):
        return 0.0, 0.0
    positions = {id_: position for position, id_ in enumerate(truth.categories)}
    objects = [(number, item) for number, photo in enumerate(truth.photos) for item in photo.objects]
    annotated = coco.COCO()
    annotated.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(truth.photos))],
        "categories": [{"id": position} for position in positions.values()],
        "annotations": [
            {
                "id": id_,  # from 1: it takes 0 for "no match"
                "image_id": number,
                "category_id": positions[item.category],
                "bbox": list(item.bbox),
                "area": item.bbox[2] * item.bbox[3],
                "iscrowd": int(item.crowd),
            }
            for id_, (number, item) in enumerate(objects, 1)
        ],
    }
    annotated.createIndex()
    evaluation = cocoeval.COCOeval(annotated, annotated.loadRes(rows.astype(float)), "bbox")
    # The figures by object size are not reported, and are three quarters of the work.
    evaluation.params.areaRng, evaluation.params.areaRngLbl = evaluation.params.areaRng[:1], ["all"]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])
