"""A tiny ONNX model that names a photo's average colour. It needs no download, and has a right answer.

`python -m farm.demo.tiny suites/models` writes the copy that the example suite uses.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

from farm.demo.graph import Graph

SIDE = 64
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
    return graph.model("colour", SIDE, "scores", [1, len(COLOURS)])


def write_tiny(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(tiny_model(), folder / "colour.onnx")
    (folder / "colours.txt").write_text("\n".join(COLOURS) + "\n")


if __name__ == "__main__":
    write_tiny(Path(sys.argv[1]))
