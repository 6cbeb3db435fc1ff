"""Writes the tutorial's four models into a folder. Each names a photo's average colour."""

import logging
import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from farm.demo.graph import Graph

SIDE = 64
# In the order of the starter workspace's colours.txt.
COLOURS = "000000 ffffff 808080 d21e1e 28a03c 2850c8 f0dc28 f58c14 8c6446 8232a0"


def network(widths: dict[str, int]) -> onnx.ModelProto:
    """Each convolution blurs the three colour channels, and fills its other channels with random features."""
    graph, random, tensor, channels = Graph(), np.random.default_rng(0), "image", 3
    for name, width in widths.items():
        kernel = random.normal(0, 0.3 / channels, (width, channels, 3, 3)).astype(np.float32)
        kernel[:3] = np.eye(3, channels)[..., None, None] / 9
        tensor = graph.add("Conv", tensor, graph.constant(kernel), output=name)
        channels = width
    centres = np.array([list(bytes.fromhex(colour)) for colour in COLOURS.split()], np.float32) / 255
    weights, bias = np.pad(2 * centres, ((0, 0), (0, channels - 3))), -(centres**2).sum(axis=1)
    average = graph.add("Flatten", graph.add("GlobalAveragePool", tensor))
    graph.add("Gemm", average, graph.constant(weights), graph.constant(bias), transB=1, output="scores")
    return graph.model("camera", SIDE, "scores", [1, len(centres)])


class Greys(quantization.CalibrationDataReader):
    """Calibration pictures, from black to white."""

    def __init__(self) -> None:
        self._levels = iter(np.linspace(0, 1, 5))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(
            ({"image": np.full((1, 3, SIDE, SIDE), level, np.float32)} for level in self._levels), None
        )


def quantised(model: onnx.ModelProto, target: Path, **ranges: tuple[float, float]) -> None:
    """`ranges` overrides what calibration found for some tensors."""
    overrides = {
        name: [{"rmin": np.float32(low), "rmax": np.float32(high)}] for name, (low, high) in ranges.items()
    }
    unsigned = quantization.QuantType.QUInt8
    options = {"activation_type": unsigned, "weight_type": unsigned, "per_channel": True}
    quantization.quantize_static(
        model, target, Greys(), extra_options={"TensorQuantOverrides": overrides}, **options
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # the quantiser advises on steps that these graphs do not need
    folder, usual = Path(sys.argv[1]), {"stem": 16, "middle": 16, "head": 16}
    onnx.save(network(usual), folder / "float.onnx")
    quantised(network(usual), folder / "good.onnx")
    quantised(network(usual | {"middle": 256}), folder / "slow.onnx")
    quantised(network(usual), folder / "clipped.onnx", middle=(-0.2, 0.2))
    print("wrote float.onnx, good.onnx, slow.onnx and clipped.onnx")
