"""The example suite's two tiny models: one finds coloured blocks, and one names a photo's average colour.

`python -m tests.support.starter_models suites` writes the copies that ship.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw

from farm.demo.graph import Graph

SIDE = 160
CLASSES = ("red block", "green block", "blue block")
BLOCKS = {
    "red block": (30, 110, 130, 180),
    "green block": (150, 40, 210, 180),
    "blue block": (230, 90, 300, 180),
}
_PAINT = {"red block": (210, 40, 40), "green block": (40, 170, 60), "blue block": (40, 80, 210)}


def detector() -> onnx.ModelProto:
    """One box for each colour, round the pixels where that channel leads, in YOLOv8's layout."""
    graph = Graph()

    def constant(values: object) -> str:
        return graph.constant(np.array(values, np.float32))

    lead = graph.add(
        "Conv", "image", constant((1.5 * np.eye(3) - 0.5)[..., None, None]), constant([-0.25] * 3)
    )
    mask = graph.add("Relu", graph.add("Sign", lead))
    counting = np.arange(1, SIDE + 1)
    centres, sizes = [], []
    for other_axis in (2, 3):
        seen = graph.add("ReduceMax", mask, axes=[other_axis], keepdims=0)
        end, from_end = (
            graph.add("ReduceMax", graph.add("Mul", seen, constant(ruler)), axes=[2])
            for ruler in (counting, counting[::-1])
        )
        start = graph.add("Sub", constant(SIDE), from_end)
        centres.append(graph.add("Mul", graph.add("Add", start, end), constant(0.5)))
        sizes.append(graph.add("Relu", graph.add("Sub", end, start)))
    strength = graph.add("ReduceMax", graph.add("ReduceMax", lead, axes=[2], keepdims=0), axes=[2])
    scores = graph.add(
        "Mul", graph.add("Sigmoid", graph.add("Mul", strength, constant(12))), constant(np.eye(3))
    )
    graph.add(
        "Transpose", graph.add("Concat", *centres, *sizes, scores, axis=2), perm=[0, 2, 1], output="boxes"
    )
    return graph.model("blocks", SIDE, "boxes", [1, 4 + len(CLASSES), len(CLASSES)])


def picture(blocks: dict[str, tuple[int, int, int, int]], size: tuple[int, int] = (320, 200)) -> Image.Image:
    image = Image.new("RGB", size, (235, 235, 230))
    for name, (x0, y0, x1, y1) in blocks.items():
        ImageDraw.Draw(image).rectangle((x0, y0, x1 - 1, y1 - 1), _PAINT[name])
    return image


_COLOUR_SIDE = 64
COLOURS = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "grey": (128, 128, 128),
    "red": (210, 30, 30),
    "green": (40, 160, 60),
    "blue": (40, 80, 200),
    "yellow": (240, 220, 40),
    "orange": (245, 140, 20),
    "brown": (140, 100, 70),
    "purple": (130, 50, 160),
}
_SHARPNESS = 40


def tiny_model() -> onnx.ModelProto:
    """Softmax over minus the squared distance to each colour, which is linear in the average pixel."""
    centres = np.array(list(COLOURS.values()), np.float32) / 255
    graph = Graph()
    average = graph.add("Flatten", graph.add("GlobalAveragePool", "image"))
    weights = graph.constant(2 * _SHARPNESS * centres)
    bias = graph.constant(-_SHARPNESS * (centres**2).sum(axis=1))
    graph.add("Softmax", graph.add("Gemm", average, weights, bias, transB=1), output="scores")
    return graph.model("colour", _COLOUR_SIDE, "scores", [1, len(COLOURS)])


if __name__ == "__main__":
    suites = Path(sys.argv[1])
    for model, labels, stems in (
        (detector(), CLASSES, ("blocks", "blocks")),
        (tiny_model(), COLOURS, ("colour", "colours")),
    ):
        onnx.save(model, suites / f"models/{stems[0]}.onnx")
        (suites / f"models/{stems[1]}.txt").write_text("\n".join(labels) + "\n")
    picture(BLOCKS).save(suites / "images/blocks.png")
