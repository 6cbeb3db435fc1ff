"""COCO's average precision for masks and keypoints, by pycocotools, a photo at a time.

Its own loop holds every mask of the set. Here a found object leaves only its score and what it matched.
"""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from pycocotools import coco, cocoeval

# It reports on stdout, which may be carrying `--json -`; redirecting that would affect every thread.
for _module in (coco, cocoeval):
    vars(_module)["print"] = lambda *_, **__: None

_THRESHOLDS = 10  # from 0.5 to 0.95

Entry = dict[str, Any]  # an annotation or a result, with COCO's keys


class Matching(NamedTuple):
    """Of one photo, by position in the lists that were given. Crowds, and what lies on them, are left out."""

    partners: dict[int, int | None]  # each found object's labelled one, at the loosest threshold
    best: dict[int, float]  # each labelled object's highest IoU or OKS


@dataclass
class _Category:
    wanted: int = 0
    scores: "array[float]" = field(default_factory=lambda: array("f"))
    matched: bytearray = field(default_factory=bytearray)  # for each score, at each threshold
    ignored: bytearray = field(default_factory=bytearray)

    def as_one_photo(self, threshold: int) -> Entry:
        matched, ignored = (
            np.frombuffer(flags, bool)[None, threshold::_THRESHOLDS] for flags in (self.matched, self.ignored)
        )
        scores, wanted = np.array(self.scores), np.zeros(self.wanted)
        return {"dtScores": scores, "dtMatches": matched, "dtIgnore": ignored, "gtIgnore": wanted}


class AveragePrecision:
    def __init__(self, kind: Literal["bbox", "segm", "keypoints"], sigmas: Sequence[float] = ()) -> None:
        self._kind, self._sigmas = kind, np.array(sigmas)
        self._categories: defaultdict[int, _Category] = defaultdict(_Category)

    def add(self, size: tuple[int, int], labelled: Sequence[Entry], found: Sequence[Entry]) -> Matching:
        evaluation = self._evaluation(sorted({entry["category_id"] for entry in (*labelled, *found)}))
        evaluation.cocoGt, evaluation.cocoDt = _as_set(size, labelled), _as_set(size, found)
        evaluation.evaluate()
        matching = Matching({}, {})
        for result in filter(None, evaluation.evalImgs):
            category = self._categories[int(result["category_id"])]
            category.wanted += int((result["gtIgnore"] == 0).sum())
            category.scores.extend(result["dtScores"])
            category.matched += (result["dtMatches"].T > 0).tobytes()
            category.ignored += (result["dtIgnore"].T > 0).tobytes()
            for id_, partner, ignored in zip(
                result["dtIds"], result["dtMatches"][0], result["dtIgnore"][0], strict=True
            ):
                if not ignored:
                    matching.partners[id_ - 1] = int(partner) - 1 if partner else None
            likeness = evaluation.ious[0, result["category_id"]]
            for column, entry in enumerate(evaluation._gts[0, result["category_id"]]):
                if not entry["ignore"]:
                    matching.best[entry["id"] - 1] = (
                        float(likeness[:, column].max()) if len(likeness) else 0.0
                    )
        return matching

    def means(self) -> tuple[float, float]:
        """Over the thresholds from 0.5 to 0.95, and at 0.5."""
        tallies = [category for category in self._categories.values() if category.wanted]
        if not tallies:
            return 0.0, 0.0
        evaluation, means = self._evaluation(range(len(tallies))), []
        params = evaluation._paramsEval = evaluation.params
        params.maxDets, params.iouThrs = [max(len(one.scores) for one in tallies)], params.iouThrs[:1]
        for threshold in range(_THRESHOLDS):  # one at a time, for a tenth of the memory
            evaluation.evalImgs = [category.as_one_photo(threshold) for category in tallies]
            evaluation.accumulate()
            means.append(float(evaluation.eval["precision"].mean()))
        return sum(means) / len(means), means[0]

    def _evaluation(self, categories: Sequence[int]) -> Any:
        evaluation = cocoeval.COCOeval(iouType=self._kind)
        params = evaluation.params
        params.imgIds, params.catIds, params.kpt_oks_sigmas = [0], list(categories), self._sigmas
        params.areaRng, params.maxDets = params.areaRng[:1], params.maxDets[-1:]  # objects of any size
        return evaluation


def _as_set(size: tuple[int, int], entries: Sequence[Entry]) -> Any:
    photo = coco.COCO()
    photo.dataset = {
        "images": [{"id": 0, "width": size[0], "height": size[1]}],
        # Ids start at 1, since it takes 0 for "no match".
        "annotations": [
            {"area": 1, **entry, "id": id_, "image_id": 0} for id_, entry in enumerate(entries, 1)
        ],
    }
    photo.createIndex()
    return photo
