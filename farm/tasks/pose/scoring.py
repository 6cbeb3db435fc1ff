"""Keypoint mAP and mean OKS over annotated photos."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from farm.errors import CaseFailure
from farm.results import Box
from farm.tasks.detect.coco import Annotation, Photo, PhotoSet
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instances
from farm.tasks.instances.precision import AveragePrecision, Entry, Matching
from farm.tasks.instances.scoring import InstanceScorer
from farm.tasks.pose.skeleton import COCO_POINTS, FILLED, Skeleton, usual_sigmas
from farm.tasks.values import Keep, Scores
from farm.text import shown


class KeypointScorer(InstanceScorer[Skeleton]):
    def __init__(self, task: InstanceTask, truth: PhotoSet, source: Path) -> None:
        self._source = shown(source)
        self._points = self._vetted(truth)
        posed = {item.category for photo in truth.photos for item in photo.objects if _is_posed(item)}
        self._only = next(iter(posed)) if len(posed) == 1 else None
        super().__init__(task, truth)
        self._sigmas = task.options.sigmas or usual_sigmas(self._points)
        if len(self._sigmas) != self._points:
            raise CaseFailure(
                f"{self._source}: has {self._points} points a person, for {len(self._sigmas)} sigmas",
                advice="give task_options.sigmas one for each point",
            )
        self._precision, self._oks = AveragePrecision("keypoints", self._sigmas), [0.0, 0.0]

    def _vetted(self, truth: PhotoSet) -> int:
        """How many points each person has."""
        count = 0
        for photo in truth.photos:
            for item in photo.objects:
                if not (written := item.more.get("keypoints")):
                    continue
                try:
                    count = len(np.asarray_chkfinite(written, float).reshape(count or -1, 3))
                except (ValueError, TypeError):
                    raise CaseFailure(
                        f"{self._source}: a person in {photo.path.name} has keypoints of another form",
                        advice=f"write x, y and visibility for each of the {count or 'labelled'} points",
                    ) from None
        if not any(_is_posed(item) for photo in truth.photos for item in photo.objects):
            raise CaseFailure(
                f"{self._source}: the photos used have no labelled keypoints",
                advice="name a set that has them, such as COCO's person_keypoints file",
            )
        return count

    def categories(self, found: Instances[Skeleton]) -> dict[int, int]:
        if self._only is not None and (found.detections.class_count or 1) == 1:
            return {0: self._only}
        return super().categories(found)

    def labelled_entry(self, item: Annotation, photo: Photo, size: tuple[int, int]) -> Entry:
        points = np.array(item.more.get("keypoints") or [0] * 3 * self._points, float).ravel()
        area = item.more.get("area")
        if not (isinstance(area, int | float) and 0 < area < np.inf):
            area = FILLED * item.bbox[2] * item.bbox[3]
        return {"keypoints": points, "num_keypoints": int((points[2::3] > 0).sum()), "area": area}

    def labelled_shape(self, entry: Entry, box: Box, scale: float) -> Skeleton:
        points = entry["keypoints"].reshape(-1, 3) / (scale, scale, 1)
        return Skeleton(points, self._sigmas, entry["area"] / scale**2)

    def found_entry(self, shape: Skeleton, size: tuple[int, int], scale: float) -> Entry:
        if len(shape.points) != self._points:
            raise CaseFailure(
                f"{self._source}: has {self._points} points a person, and the model {len(shape.points)}",
                advice="use a set with the model's points, or correct task_options.points",
            )
        return {"keypoints": (shape.points * (scale, scale, 1)).ravel()}

    def tally(self, size: tuple[int, int], labelled: Sequence[Entry], found: Sequence[Entry]) -> Matching:
        matching = self._precision.add(size, labelled, found)
        self._oks[0] += sum(matching.best.values())
        self._oks[1] += len(matching.best)
        return matching

    def figures(self) -> dict[str, float]:
        overall, at_half = self._precision.means()
        return {"keypoint_map": overall, "keypoint_map50": at_half, "oks": self._oks[0] / self._oks[1]}

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        if self._task.options.sigmas or self._points == len(COCO_POINTS):
            return scores
        note = f"each point's sigma is 1/{self._points}, as in Ultralytics; see task_options.sigmas"
        return replace(scores, notes=[*scores.notes, note])


def _is_posed(item: Annotation) -> bool:
    points = np.array(item.more.get("keypoints") or (), float).ravel()
    return not item.crowd and bool((points[2::3] > 0).any())
