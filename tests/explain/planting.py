"""Small networks, quantised copies of them, and faults to plant in those."""

import logging
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from farm.demo.graph import Graph

SIDE = 16
WEIGHTED = ("Conv", "Gemm")
COMPUTING = (*WEIGHTED, "Add", "GlobalAveragePool")


def residual_network(seed=0, width=8):
    random, graph = np.random.default_rng(seed), Graph()

    def constants(*shape):
        kernel = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        return [graph.constant(each.astype("float32")) for each in (kernel, random.normal(0, 0.1, shape[0]))]

    def conv(source, channels):
        return graph.add("Conv", source, *constants(width, channels, 3, 3), pads=[1] * 4)

    x = graph.add("MaxPool", graph.add("Relu", conv("image", 3)), kernel_shape=[2, 2], strides=[2, 2])
    for _ in range(2):
        x = graph.add("Relu", graph.add("Add", conv(graph.add("Relu", conv(x, width)), width), x))
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Gemm", x, *constants(10, width), transB=1, output="scores")
    return graph.model("residual", SIDE, "scores", [1, 10])


def noise(count, seed=0):
    return list(np.random.default_rng(seed).uniform(-1, 1, (count, 1, 3, SIDE, SIDE)).astype("float32"))


def reader(images):
    from onnxruntime.quantization import CalibrationDataReader

    class Reader(CalibrationDataReader):
        left = iter(images)

        def get_next(self):
            return next(({"image": image} for image in self.left), None)

    return Reader()


def quantise(source: Path, target: Path, images, **options):
    from onnxruntime.quantization import quantize_static

    logging.disable(logging.WARNING)
    try:
        quantize_static(source, target, reader(images), **{"per_channel": True} | options)
    finally:
        logging.disable(logging.NOTSET)
    return target


class Planter:
    """Spoils one layer of a model with Quantize/Dequantize pairs. FAULTS are its methods for that."""

    FAULTS = (
        "narrow_range",
        "wide_range",
        "shifted_zero",
        "dead_channel",
        "swapped_channels",
        "other_activation",
    )

    def __init__(self, path):
        self.model = onnx.load(path)
        self.graph = self.model.graph
        self.constants = {item.name: item for item in self.graph.initializer}

    def places(self, fault):
        kinds = WEIGHTED if "channel" in fault else COMPUTING
        nodes = [node for node in self.graph.node if node.op_type in kinds]
        return [node.name for node in nodes if fault != "other_activation" or self._has_relu(node)]

    def plant(self, fault, layer, target):
        getattr(self, fault)(next(node for node in self.graph.node if node.name == layer))
        onnx.save(self.model, target)
        return target

    def narrow_range(self, node):
        self._rescale(node, 1 / 8)

    def wide_range(self, node):
        self._rescale(node, 30)

    def shifted_zero(self, node):
        _, dequantize = self._pair(node)
        zero = self._value(dequantize.input[2])
        dequantize.input[2] = self._added(zero + 16 if zero < 100 else zero - 16)

    def dead_channel(self, node):
        raw, zero, (first, _) = self._kernel(node)
        raw[first] = zero[first]
        self._replace_kernel(node, raw)

    def swapped_channels(self, node):
        raw, _, channels = self._kernel(node)
        raw[channels] = raw[channels[::-1]]
        self._replace_kernel(node, raw)

    def other_activation(self, node):
        """Half the slope of the Relu, which the quantiser folded into the range."""
        quantize, _ = self._pair(node)
        node.output[0] = f"{node.name}_linear"
        wrong = helper.make_node(
            "HardSigmoid", node.output, quantize.input[:1], "planted", alpha=0.5, beta=0.0
        )
        self.graph.node.insert(list(self.graph.node).index(quantize), wrong)

    def _has_relu(self, node):
        zero = self._value(self._pair(node)[0].input[2])
        return node.op_type != "GlobalAveragePool" and zero == np.iinfo(zero.dtype).min

    def _pair(self, node):
        quantize = self._reader(node)
        return quantize, self._reader(quantize)

    def _reader(self, node):
        return next(other for other in self.graph.node if other.input[0] == node.output[0])

    def _value(self, name):
        return numpy_helper.to_array(self.constants[name]).copy()

    def _added(self, value):
        """A constant of its own, since layers may share one."""
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), "planted_value"))
        return "planted_value"

    def _rescale(self, node, factor):
        quantize, dequantize = self._pair(node)
        quantize.input[1] = dequantize.input[1] = self._added(
            self._value(quantize.input[1]) * np.float32(factor)
        )

    def _weights(self, node):
        return next(other for other in self.graph.node if other.output[0] == node.input[1])

    def _kernel(self, node):
        """Its integers, their zero points, and two channels that are in use."""
        raw, scale, zero = map(self._value, self._weights(node).input)
        return raw, zero, np.argsort(scale)[[-1, -2]]

    def _replace_kernel(self, node, raw):
        self._weights(node).input[0] = self._added(raw)
