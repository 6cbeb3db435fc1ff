"""Known boxes, encoded as each vendor's detector would give them."""

from dataclasses import replace

import numpy as np

from tests.tasks.support import tensor

HEIGHT, WIDTH, CLASSES = 96, 160, 7
STRIDES = (8, 16, 32)
ANCHORS = [
    [(10, 13), (16, 30), (33, 23)],
    [(30, 61), (62, 45), (59, 119)],
    [(116, 90), (156, 198), (373, 326)],
]
# Class, score and corners in the input's pixels. Each goes to the head of its position.
KNOWN = [(5, 0.9, (10, 30, 34, 62)), (0, 0.7, (50, 20, 110, 70)), (2, 0.5, (70, 12, 155, 84))]
SIDES = np.array([WIDTH, HEIGHT, WIDTH, HEIGHT])
QUIET = 1e-4


def logit(chance):
    return np.log(chance / (1 - np.asarray(chance, float)))


def centred(box):
    x0, y0, x1, y1 = box
    return np.array([(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0])


def fused(known, *, objectness, fractions=False):
    rows = sum(HEIGHT * WIDTH // stride**2 for stride in STRIDES) * (3 if objectness else 1)
    table = np.full((rows, 4 + objectness + CLASSES), QUIET)
    table[:, :4] = np.random.default_rng(0).uniform(0.05, 1, (rows, 4)) * SIDES
    for at, (index, score, box) in enumerate(known):
        for row, share in ((at * 9, 1), (at * 9 + 1, 0.8)):  # the weaker twin is for NMS to remove
            table[row, :4] = centred(box) + (share < 1)
            table[row, 4] = 0.95 if objectness else QUIET
            table[row, 4 + objectness + index] = score * share / (0.95 if objectness else 1)
    table[:, :4] /= SIDES if fractions else 1
    return table[None]


def v5_heads(known):
    heads = [np.full((HEIGHT // stride, WIDTH // stride, 3, 5 + CLASSES), QUIET) for stride in STRIDES]
    for head, stride, anchors, (index, score, box) in zip(heads, STRIDES, ANCHORS, known, strict=False):
        x, y, *size = centred(box)
        cell = head[int(y // stride), int(x // stride), 1]
        cell[:2] = (np.array([x, y]) / stride % 1 + 0.5) / 2
        cell[2:4] = np.sqrt(np.divide(size, anchors[1])) / 2
        cell[4], cell[5 + index] = 0.95, score / 0.95
    return [head.reshape(1, *head.shape[:2], -1) for head in heads]


def v8_heads(known, bins=True):
    """For each stride, boxes and class probabilities, channels last."""
    heads = []
    for at, stride in enumerate(STRIDES):
        grid = (1, HEIGHT // stride, WIDTH // stride)
        boxes, classes = np.full((*grid, 4, 16 if bins else 1), -8.0), np.full((*grid, CLASSES), QUIET)
        for index, score, box in known[at : at + 1]:
            column, row = (centred(box)[:2] // stride).astype(int)
            classes[0, row, column, index] = score
            for side, distance in enumerate(
                np.abs(np.divide(box, stride) - np.tile([column + 0.5, row + 0.5], 2))
            ):
                if bins:
                    whole, part = int(distance), np.clip(distance % 1, 1e-3, 1 - 1e-3)
                    boxes[0, row, column, side, whole : whole + 2] = np.log([1 - part, part]) + 4
                else:
                    boxes[0, row, column, side] = distance
        heads.append((boxes.reshape(*grid, -1), classes))
    return heads


def yolox_heads(known):
    heads = [np.full((1, HEIGHT // stride, WIDTH // stride, 5 + CLASSES), QUIET) for stride in STRIDES]
    for head, stride, (index, score, box) in zip(heads, STRIDES, known, strict=False):
        head[..., :4] = np.random.default_rng(0).uniform(-1, 2.5, (*head.shape[:3], 4))
        centre, size = np.split(centred(box) / stride, 2)
        cell = head[0, int(centre[1]), int(centre[0])]
        cell[:5], cell[5 + index] = (*centre % 1, *np.log(size), 0.95), score / 0.95
    return heads


def finished(known, more=0):
    """Corners, score and class, then `more` columns such as keypoints, in a table padded with zeros."""
    table = np.zeros((1, 20, 6 + more))
    for row, (index, score, box) in zip(table[0], known, strict=False):
        row[:] = *box, score, index, *[33.5] * more
    return table


def nchw(array):
    return array.transpose(0, 3, 1, 2)


def ssd(known):
    rows = [*known, (1, 0.99, (1, 1, 50, 50))]  # past the count, and so left over from another photo
    boxes = [(np.divide(box, SIDES))[[1, 0, 3, 2]] for *_, box in rows]
    return [
        np.array([boxes]),
        np.array([[r[0] for r in rows]]),
        np.array([[r[1] for r in rows]]),
        [len(known)],
    ]


def detr(known):
    chances, boxes = np.full((10, CLASSES + 1), QUIET), np.full((10, 4), 0.3)
    chances[:, -1] = 1
    for at, (index, score, box) in enumerate(known):
        chances[at, [index, -1]], boxes[at] = (score, 1 - score), centred(box) / SIDES
    return [np.log(chances)[None] + 3, boxes[None]]


def rows(known, unit=1):
    return np.array([[index, score, *np.divide(box, unit)] for index, score, box in known] + [[-1] * 6])


LAYOUTS = {
    "yolov5 fused, pixels": lambda known: [fused(known, objectness=True)],
    "yolov5 fused, fractions": lambda known: [fused(known, objectness=True, fractions=True)],
    "yolov5 AXera": lambda known: [logit(head) for head in v5_heads(known)],
    "yolov5 Rockchip": lambda known: [nchw(head) for head in v5_heads(known)],
    "yolov5 Rockchip, logits, coarsest first": lambda known: [nchw(logit(h)) for h in v5_heads(known)[::-1]],
    "yolov5 by anchor": lambda known: [
        logit(head).reshape(*head.shape[:3], 3, -1).transpose(0, 3, 1, 2, 4) for head in v5_heads(known)
    ],
    "yolov8 fused, pixels": lambda known: [fused(known, objectness=False).transpose(0, 2, 1)],
    "yolov8 fused, fractions": lambda known: [
        fused(known, objectness=False, fractions=True).transpose(0, 2, 1)
    ],
    "yolov8 fused, turned": lambda known: [fused(known, objectness=False, fractions=True)],
    "yolov8 end to end": lambda known: [rows(known, SIDES)[None, :-1][..., [2, 3, 4, 5, 1, 0]]],
    "yolov8 AXera": lambda known: [np.concatenate([b, logit(c)], -1) for b, c in v8_heads(known)],
    "yolov8 Rockchip": lambda known: [
        nchw(part) for b, c in v8_heads(known) for part in (b, c, c.sum(-1, keepdims=True).clip(0, 1))
    ],
    "yolov8 without bins": lambda known: [part for b, c in v8_heads(known, False) for part in (logit(c), b)],
    "yolov8 end to end, with keypoints": lambda known: [finished(known, 51)],
    "yolov5 end to end, as YOLOv7 has it": lambda known: [
        finished(known, 1)[0][:, [5, 0, 1, 2, 3, 5, 4]] * [0, *[1] * 6]
    ],
    "yolox fused": lambda known: [
        np.concatenate([h.reshape(1, -1, 5 + CLASSES) for h in yolox_heads(known)], 1)
    ],
    "yolox Rockchip": lambda known: [nchw(head) for head in yolox_heads(known)],
    "yolox in nine maps": lambda known: [
        part
        for head in yolox_heads(known)
        for part in (logit(head[..., 5:]), head[..., :4], logit(head[..., 4:5]))
    ],
    "rows with a count and more columns": lambda known: [
        finished(known, 3)[0][:, [5, 4, 0, 1, 2, 3, 6, 7, 8]],
        [3],
    ],
    "rows with a count, as OpenVINO has them": lambda known: [
        np.insert(rows(known, SIDES), 0, 0, 1),
        [len(known)],
    ],
    "ssd TF1": ssd,
    "ssd TF2": lambda known: [ssd(known)[at] for at in (2, 0, 3, 1)],
    "detr classes first": detr,
    "detr boxes first": lambda known: detr(known)[::-1],
    "rows pixels": lambda known: [rows(known)],
    "rows fractions, with a count": lambda known: [rows(known, SIDES), [len(known)]],
}


def quantised(array):
    """With a scale and a zero point of its own, as each output of a real model has."""
    low, high = min(np.min(array), 0), max(np.max(array), 0)
    scale = (high - low) / 255 or 1
    zero_point = round(-128 - low / scale)
    raw = np.clip(np.rint(np.divide(array, scale)) + zero_point, -128, 127)
    return replace(tensor(raw, "int8"), scale=float(scale), zero_point=zero_point)
