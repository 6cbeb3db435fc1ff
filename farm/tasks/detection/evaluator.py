"""mAP, by pycocotools."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.tasks.detection.coco import CocoSet


def mean_average_precision(truth: CocoSet, found: Sequence[NDArray[Any]]) -> tuple[float, float]:
    """mAP and mAP50. `found` has a table for each photo: x, y, width, height, score, category's position."""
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
