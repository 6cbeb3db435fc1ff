"""Pose estimation: each person's keypoints, and keypoint mAP."""

from typing import Annotated, Any, ClassVar, Literal

from farm.config.answers import Accuracy
from farm.config.fields import AnyCase, Count, Many, Positive, Section
from farm.config.inputs import Sample
from farm.results import InputResult
from farm.results.answers import Picture
from farm.tasks.decoded import saved_as
from farm.tasks.detect.sets import read_set
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import AnyYolo, Instances, Pairing
from farm.tasks.values import Answer, Keep, Outcome, Quality, Scorer


class PoseOptions(Section):
    decoder: Annotated[Literal["movenet", "heatmaps", "yolo"], AnyYolo, AnyCase] | None = None
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = None
    points: Count | None = None
    sigmas: Many[Positive] = ()


class Pose(InstanceTask):
    Options = PoseOptions
    metrics: ClassVar = {
        "keypoint_map": Quality("Keypoint mAP"),
        "keypoint_map50": Quality("Keypoint mAP50"),
        "oks": Quality("Mean OKS"),
    }

    def read(self, sample: Sample, answer: Answer) -> Any:
        from farm.tasks.pose.decoders import read_people

        return read_people(self, sample, answer)

    def details(self, outcome: Outcome[Any]) -> dict[str, Any]:
        if not outcome.result:
            return {}
        own = {"sigmas": list(self.options.sigmas)} if self.options.sigmas else {}
        return {"keypoints": [person.shape.stored() for person in outcome.result.objects], **own}

    @classmethod
    def saved(cls, stored: InputResult) -> Any:
        import numpy as np

        from farm.tasks.pose.skeleton import Skeleton

        people = saved_as(list[list[tuple[float, float, float]]], stored, "keypoints")
        sigmas = stored.details.get("sigmas", ())
        return Instances.restored(stored, [Skeleton(np.array(points), sigmas) for points in people])

    def scorer(self, accuracy: Accuracy) -> Scorer[Any]:
        self.require_evaluator()
        from farm.tasks.pose.scoring import KeypointScorer

        return KeypointScorer(self, read_set(accuracy, outlines=True), accuracy.dataset)

    def drawn(self, objects: Pairing[Any], size: tuple[int, int], other: str, keep: Keep) -> Picture:
        from farm.tasks.pose.skeleton import drawn_people

        return drawn_people(objects, other)
