"""ResNet-18 as ONNX, in float and in int8, built from timm's weights without torch."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from farm.config.preprocess import Preprocess
from farm.demo.graph import Graph
from farm.tensors.preprocess import photo_array

Weights = Mapping[str, NDArray[Any]]

# As the weights were trained: a 95% centre crop, and ImageNet's mean and deviation.
PREPROCESS = {
    "resize": 235,
    "size": 224,
    "interpolation": "bicubic",
    "order": "rgb",
    "mean": [123.675, 116.28, 103.53],
    "std": [58.395, 57.12, 57.375],
}
_BATCH_NORM_EPSILON = 1e-5


def float_model(weights: Weights) -> onnx.ModelProto:
    graph = Graph()

    def conv(source: str, name: str, norm: str, stride: int) -> str:
        """A convolution with its batch norm folded in."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        constants = graph.constant(kernel), graph.constant(bias)
        return graph.add("Conv", source, *constants, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    x = graph.add("Relu", conv("image", "conv1", "bn1", 2))
    x = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in (1, 2, 3, 4) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = graph.add("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        shortcut = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = graph.add("Relu", graph.add("Add", y, shortcut))
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    head = graph.constant(weights["fc.weight"]), graph.constant(weights["fc.bias"])
    graph.add("Gemm", x, *head, transB=1, output="scores")
    return graph.model("resnet18", 224, "scores", [1, len(weights["fc.bias"])])


def quantise(source: Path, target: Path, photo: Path) -> None:
    """Static int8, calibrated on views of one photo: enough for a demo, too little for a product."""
    from onnxruntime import quantization

    class Views(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self._views = _views(photo)

        def get_next(self) -> dict[str, NDArray[Any]] | None:
            return next(({"image": view} for view in self._views), None)

    logging.disable(logging.WARNING)  # it advises on steps that this graph does not need
    try:
        quantization.quantize_static(
            source,
            target,
            Views(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            # Signed weights would overflow the 16-bit sums of x86 processors without VNNI.
            weight_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def _views(photo: Path) -> Iterator[NDArray[Any]]:
    for resize in (235, 320):
        view = photo_array(photo, Preprocess.model_validate(PREPROCESS | {"resize": resize}))
        yield view
        yield np.ascontiguousarray(view[..., ::-1])
