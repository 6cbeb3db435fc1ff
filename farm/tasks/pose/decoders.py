"""The outputs of MoveNet, heatmap models and YOLO, as people in the photo's pixels."""

from collections.abc import Sequence

import numpy as np

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import Box
from farm.tasks.detect.decoding import Array, are_scores, sigmoid, without_batch
from farm.tasks.detect.reader import require_scales
from farm.tasks.grids import Extent, channels_last
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.objects import Instance, Instances
from farm.tasks.instances.yolo import Extras, has_split_heads, is_map, read_yolo
from farm.tasks.labels import Labels
from farm.tasks.pose.skeleton import COCO_POINTS, Skeleton
from farm.tasks.values import Answer
from farm.tensors.raw import Tensor

_MULTIPOSE = (6, 56)  # people, each with 17 points, a box and a score
_SURELY_LOGITS = -1  # a regressed heatmap dips only a little under 0
_SURELY_FRACTIONS = 2
_PERSON = Labels(["person"])


def read_people(task: InstanceTask, sample: Sample, answer: Answer) -> Instances[Skeleton]:
    options, size, fit = task.options, task.input_size, task.fit(sample)
    outputs = [task.only_output(answer)] if task.settings.output.tensor else answer.outputs
    require_scales(outputs)
    extent, decoder = Extent.of_input(fit, size), options.decoder or _decoder(outputs)

    def skeletons(people: Array) -> list[Skeleton]:
        """From x and y in fractions of the input. Unlike a box, a point may lie outside the photo."""
        if options.sigmas and len(options.sigmas) != people.shape[1]:
            raise CaseFailure(
                f"the model has {people.shape[1]} points, and task_options.sigmas {len(options.sigmas)}",
                advice="give one for each point",
            )
        scale = extent.x1 - extent.x0, extent.y1 - extent.y0, 1
        return [Skeleton(points * scale + (extent.x0, extent.y0, 0), options.sigmas) for points in people]

    if decoder == "yolo":
        points = options.points or len(options.sigmas) or None
        is_person = not task.labels and (task.detect.classes or 1) == 1 and points in (None, len(COCO_POINTS))
        return read_yolo(
            task,
            sample,
            outputs,
            lambda extras, _: skeletons(_yolo_points(extras, size, points)),
            width=3 * (points or len(COCO_POINTS)),
            classes=len(task.labels or _PERSON),
            labels=_PERSON if is_person else task.labels,
        )
    if decoder == "movenet":
        people, scores, corners = _movenet(task.only_output(answer))
    else:
        people, corners = _heatmaps(outputs, size, options.layout, options.points), None
        scores = people[..., 2].mean(1)
    labels, found = task.labels or _PERSON, []
    for at, skeleton in enumerate(skeletons(people)):
        # A model for one person finds no box: it takes the whole photo for that person.
        box = (
            (0, 0, *fit.photo) if corners is None else fit.to_photo((corners[at] * (size[::-1] * 2)).tolist())
        )
        found.append(Instance(Box(index=0, label=labels.name(0), score=float(scores[at]), box=box), skeleton))
    found.sort(key=lambda person: -(person.box.score or 0))

    def over(score: float, _iou: float) -> list[Instance[Skeleton]]:
        return [person for person in found if (person.box.score or 0) >= score]

    known = {"labels": labels, "class_count": 1, "shows_faint": True}
    return Instances.of(over, task.detect.score, task.detect.iou, fit.photo, **known)


def _decoder(outputs: Sequence[Tensor]) -> str:
    shape, table = outputs[0].raw().shape, without_batch(outputs[0], 2).shape
    if len(outputs) == 1 and (table == _MULTIPOSE or (len(shape), len(table), shape[-1]) == (4, 2, 3)):
        return "movenet"
    if has_split_heads(outputs) or (len(outputs) == 1 and len(table) == 2 and min(table) > 3):
        return "yolo"
    if all(map(is_map, outputs)):
        return "heatmaps"
    shapes = ", ".join(str(list(tensor.raw().shape)) for tensor in outputs[:12])
    raise CaseFailure(
        f"outputs of {shapes} do not show how they hold a pose",
        advice="set task_options.decoder to movenet, heatmaps or yolo, or name one with output.tensor",
    )


def _movenet(tensor: Tensor) -> tuple[Array, Array, Array | None]:
    """The people's points, their scores, and any boxes. The model gives y before x, in fractions."""
    rows = tensor.dequantised(without_batch(tensor, 2))
    if rows.shape == _MULTIPOSE:
        return rows[:, :51].reshape(-1, 17, 3)[..., [1, 0, 2]], rows[:, 55], rows[:, [52, 51, 54, 53]]
    if rows.ndim != 2 or rows.shape[1] != 3 or not are_scores(rows[:, 2]) or rows.max() > _SURELY_FRACTIONS:
        raise CaseFailure(
            "movenet takes y, x and a score for each point, from 0 to 1, as in [1, 1, 17, 3] or [1, 6, 56]",
            evidence=[f"the output is {list(tensor.raw().shape)}, and reaches {tensor.extremes()[1]:.3g}"],
            advice="check task_options.decoder and output.tensor",
        )
    return rows[None, :, [1, 0, 2]], rows[None, :, 2].mean(1), None


def _yolo_points(extras: Extras, size: tuple[int, int], points: int | None) -> Array:
    """Each point is x, y and a score, or in some exports only x and y."""
    width = extras.values.shape[1]
    each = 2 if points and width == 2 * points else 3
    if not width or width % each or (points and width != each * points):
        raise _not_points(width)
    people = np.ones((len(extras.values), width // each, 3))
    people[..., :each] = extras.values.reshape(len(people), -1, each)
    if extras.places is not None:  # split heads give logits, and half the distance from the cell, in cells
        people[..., :2] = (2 * people[..., :2] + extras.places[:, None, :2]) * extras.places[:, None, 2:]
        people[..., 2] = sigmoid(people[..., 2])
    elif not are_scores(people[..., 2]):
        raise _not_points(width)
    if extras.places is not None or np.median(np.abs(people[..., :2]).max((1, 2))) > _SURELY_FRACTIONS:
        people[..., :2] /= size[::-1]
    return people


def _not_points(width: int) -> CaseFailure:
    return CaseFailure(
        f"the {width} values after each box are not x, y and a score for each point",
        advice="set task_options.points, and for several classes give `labels` or detect.classes",
    )


def _heatmaps(
    outputs: Sequence[Tensor], size: tuple[int, int], layout: str | None, points: int | None
) -> Array:
    """One person: each point is the peak of its map. PoseNet adds offsets, all in y and then all in x."""
    if not all(map(is_map, outputs)):
        raise CaseFailure("heatmaps takes maps such as [1, 23, 31, 17]", advice="check task_options.decoder")
    maps = list(zip(outputs, channels_last(outputs, size, layout, [points or 17]), strict=True))
    pairs = [
        (heat, offsets)
        for heat in maps
        for offsets in maps
        if offsets[1].shape == (*heat[1].shape[:2], 2 * heat[1].shape[2])
        and points in (None, heat[1].shape[2])
    ]
    if len(maps) > 1 and len(pairs) != 1:
        shapes = ", ".join(str(list(tensor.raw().shape)) for tensor in outputs[:12])
        raise CaseFailure(
            f"of the outputs {shapes}, it is not clear which are the heatmaps and their offsets",
            advice="set task_options.points, or name the heatmaps with output.tensor",
        )
    tensor, raw = pairs[0][0] if pairs else maps[0]
    heat = tensor.dequantised(raw)
    rows, columns, count = heat.shape
    y, x = np.divmod(heat.reshape(-1, count).argmax(0), columns)
    point = np.arange(count)
    if pairs:
        tensor, raw = pairs[0][1]
        shift = tensor.dequantised(raw[y, x].reshape(count, 2, count)[point, :, point])
        # 353 pixels give 23 rows, which are 16 apart.
        stride = 2 ** round(np.log2(size[0] / rows))
        places = np.column_stack([y, x]) * stride + shift
    else:
        # A quarter of a cell towards the higher neighbour, as these models are scored when published.
        edged = np.pad(heat, ((1, 1), (1, 1), (0, 0)), mode="reflect" if min(rows, columns) > 1 else "edge")
        down = np.sign(edged[y + 2, x + 1, point] - edged[y, x + 1, point])
        across = np.sign(edged[y + 1, x + 2, point] - edged[y + 1, x, point])
        places = np.column_stack([y + down / 4, x + across / 4]) * size / (rows, columns)
    peaks = heat[y, x, point]
    scores = sigmoid(peaks) if heat.min() < _SURELY_LOGITS else peaks.clip(0, 1)
    return np.column_stack([(places / size)[:, ::-1], scores])[None]
