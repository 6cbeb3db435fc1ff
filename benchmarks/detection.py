"""Decoding and NMS of a 640-pixel YOLOv8 output, beside YOLOv8n's inference on one core.

The network has YOLOv8n's layers and random weights, which cost the same to run.
The output is that of a busy photo.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.figure import Figure, conclude
from farm.config.inputs import Sample
from farm.demo.graph import Graph
from tests.tasks.support import outcome_of, task_of, tensor

SIDE, CLASSES, ANCHORS = 640, 80, 8400
OBJECTS, BOXES_EACH = 30, 10


class YoloV8n:
    """A feature map is its name and its number of channels."""

    def __init__(self) -> None:
        self.graph, self.random = Graph(), np.random.default_rng(0)

    def conv(self, source, channels, kernel=1, stride=1, *, plain=False):
        name, before = source
        weights = self.random.normal(0, (2 / (before * kernel**2)) ** 0.5, (channels, before, kernel, kernel))
        constant = self.graph.constant(weights.astype(np.float32))
        out = self.graph.add("Conv", name, constant, strides=[stride] * 2, pads=[kernel // 2] * 4)
        return (out if plain else self.graph.add("Mul", out, self.graph.add("Sigmoid", out))), channels

    def joined(self, *maps):
        names, channels = zip(*maps, strict=True)
        return self.graph.add("Concat", *names, axis=1), sum(channels)

    def c2f(self, source, channels, depth=1, *, shortcut=False):
        half = channels // 2
        parts = [self.conv(source, half), self.conv(source, half)]
        for _ in range(depth):
            name, _ = self.conv(self.conv(parts[-1], half, 3), half, 3)
            parts.append((self.graph.add("Add", name, parts[-1][0]) if shortcut else name, half))
        return self.conv(self.joined(*parts), channels)

    def doubled(self, source):
        scales = self.graph.constant(np.float32([1, 1, 2, 2]))
        return self.graph.add("Resize", source[0], "", scales), source[1]

    def head(self, source):
        branches = [
            self.conv(self.conv(self.conv(source, width, 3), width, 3), width, plain=True)
            for width in (64, CLASSES)
        ]
        flat = self.graph.constant(np.int64([1, 64 + CLASSES, -1]))
        return self.graph.add("Reshape", self.joined(*branches)[0], flat)

    def model(self) -> bytes:
        levels = [self.conv(("image", 3), 16, 3, 2)]
        for channels, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
            levels.append(self.c2f(self.conv(levels[-1], channels, 3, 2), channels, depth, shortcut=True))
        pooled = [self.conv(levels[-1], 128)]
        for _ in range(3):
            pooled.append((self.graph.add("MaxPool", pooled[-1][0], kernel_shape=[5, 5], pads=[2] * 4), 128))
        top = self.conv(self.joined(*pooled), 256)
        between = self.c2f(self.joined(self.doubled(top), levels[3]), 128)
        fine = self.c2f(self.joined(self.doubled(between), levels[2]), 64)
        middle = self.c2f(self.joined(self.conv(fine, 64, 3, 2), between), 128)
        coarse = self.c2f(self.joined(self.conv(middle, 128, 3, 2), top), 256)
        self.graph.add("Concat", *map(self.head, (fine, middle, coarse)), axis=2, output="heads")
        return self.graph.model("yolov8n", SIDE, "heads", [1, 64 + CLASSES, ANCHORS]).SerializeToString()


def busy_output() -> np.ndarray:
    random = np.random.default_rng(0)
    table = np.vstack([random.uniform(10, SIDE, (4, ANCHORS)), random.uniform(0, 0.01, (CLASSES, ANCHORS))])
    for number, anchors in enumerate(random.choice(ANCHORS, (OBJECTS, BOXES_EACH), replace=False)):
        box = [*random.uniform(150, SIDE - 150, 2), *random.uniform(60, 150, 2)]
        table[:4, anchors] = random.normal(box, 1, (BOXES_EACH, 4)).T
        table[4 + number, anchors] = random.uniform(0.3, 0.9, BOXES_EACH)
    return table[None]


def median_ms(work: Callable[[], object], times: int) -> float:
    work()
    spans = []
    for _ in range(times):
        start = time.perf_counter()
        work()
        spans.append((time.perf_counter() - start) * 1000)
    return statistics.median(spans)


def figures(tmp: Path, times: int = 15) -> list[Figure]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(YoloV8n().model(), options)
    image = np.random.default_rng(0).random((1, 3, SIDE, SIDE), np.float32)
    inference = median_ms(lambda: session.run(None, {"image": image}), times)
    task = task_of(detect={"decoder": "yolov8"}, preprocess={"size": SIDE, "letterbox": 114})
    output = tensor(busy_output())

    Image.new("RGB", (SIDE, SIDE)).save(tmp / "photo.jpg")
    sample = Sample.of(tmp / "photo.jpg")

    def decode():
        assert len(outcome_of(task, output, sample=sample).result.boxes) == OBJECTS

    decoding = median_ms(decode, times)
    return [
        Figure("ms for YOLOv8n's inference", inference),
        Figure(f"ms to decode {OBJECTS} objects", decoding),
        Figure("decoding, as a share of inference", decoding / inference, most=0.1),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
