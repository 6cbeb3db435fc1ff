"""The outputs of MoveNet and of heatmap models, as keypoints in the input's pixels."""

from collections.abc import Sequence

import numpy as np

from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array, are_scores, sigmoid, without_batch
from farm.tasks.grids import channels_last
from farm.tensors.raw import Tensor

MULTIPOSE = (6, 56)  # people, each with 17 points, a box and a score
# A regressed heatmap dips only a little under 0.
_SURELY_LOGITS = -1


def movenet(tensor: Tensor, size: tuple[int, int]) -> tuple[Array, Array]:
    """Each person's x, y and score by point, and the people's scores. The model gives y before x."""
    rows = tensor.dequantised(without_batch(tensor, 2))
    if rows.shape == MULTIPOSE:
        people, scores = rows[:, :51].reshape(-1, 17, 3), rows[:, 55]
    elif rows.ndim == 2 and rows.shape[1] == 3 and are_scores(rows[:, 2]):
        people, scores = rows[None], rows[None, :, 2].mean(1)
    else:
        raise CaseFailure(
            f"movenet takes y, x and a score for each point, as in [1, 1, 17, 3] or [1, 6, 56], and the output "
            f"is {list(tensor.raw().shape)}; check task_options.decoder and output.tensor"
        )
    return people[..., [1, 0, 2]] * (size[1], size[0], 1), scores


def heatmaps(
    outputs: Sequence[Tensor], size: tuple[int, int], layout: str | None, points: int | None
) -> tuple[Array, Array]:
    """One person: each point is the peak of its map. PoseNet adds offsets, all in y and then all in x."""
    maps = list(zip(outputs, channels_last(outputs, size, layout, [points or 17]), strict=True))
    pairs = [
        (heat, offsets)
        for heat in maps
        for offsets in maps
        if offsets[1].shape == (*heat[1].shape[:2], 2 * heat[1].shape[2]) and points in (None, heat[1].shape[2])
    ]
    if len(maps) > 1 and len(pairs) != 1:
        shapes = ", ".join(str(list(tensor.raw().shape)) for tensor in outputs[:12])
        raise CaseFailure(
            f"of the outputs {shapes}, it is not clear which are the heatmaps and their offsets; "
            "set task_options.points, or name the heatmaps with output.tensor"
        )
    tensor, raw = pairs[0][0] if pairs else maps[0]
    heat = tensor.dequantised(raw)
    rows, columns, count = heat.shape
    y, x = np.divmod(heat.reshape(-1, count).argmax(0), columns)
    point = np.arange(count)
    if pairs:
        tensor, raw = pairs[0][1]
        shift = tensor.dequantised(raw[y, x].reshape(count, 2, count)[point, :, point])
        # The grid's corners lie on the input's: 353 pixels give 23 rows, 16 apart.
        strides = [round((side - 1) / max(cells - 1, 1)) if side % 2 else side / cells for side, cells in zip(size, heat.shape, strict=False)]
        places = np.column_stack([y, x]) * strides + shift
    else:
        # A quarter of a cell towards the higher neighbour, as these models are scored when published.
        edged = np.pad(heat, ((1, 1), (1, 1), (0, 0)), mode="reflect" if min(rows, columns) > 1 else "edge")
        down = np.sign(edged[y + 2, x + 1, point] - edged[y, x + 1, point])
        across = np.sign(edged[y + 1, x + 2, point] - edged[y + 1, x, point])
        places = np.column_stack([y + down / 4, x + across / 4]) * size / (rows, columns)
    peaks = heat[y, x, point]
    scores = sigmoid(peaks) if heat.min() < _SURELY_LOGITS else peaks.clip(0, 1)
    return np.column_stack([places[:, ::-1], scores])[None], scores.mean(keepdims=True)
