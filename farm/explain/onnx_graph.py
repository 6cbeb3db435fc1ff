"""An ONNX file as a graph: in float, with Quantize/Dequantize pairs, or with integer operators."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from farm.explain.graph import Array, Graph, Grid, Layer, Node, Values, Weight

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
# Where an operator that gives integers takes their scale. The zero point comes next.
_OUTPUT_SCALE = {
    _QUANTIZE: 1, "QLinearConcat": 0, "QLinearConv": 6, "QLinearMatMul": 6, "QLinearAdd": 6, "QLinearMul": 6,
    "QGemm": 7, "QLinearAveragePool": 3, "QLinearGlobalAveragePool": 3, "QLinearLeakyRelu": 3,
    "QLinearSigmoid": 3, "QLinearSoftmax": 3,
}  # fmt: skip
_KEEP_THE_GRID = (
    "MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Resize", "Split", "Pad", "Gather",
)  # fmt: skip
_INTEGER_WEIGHTS = ("QLinearConv", "QLinearMatMul", "QGemm")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_LARGEST_SHAPE_CONSTANT = 64  # values; shape inference needs none that is larger


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A branch or a loop also reads whatever the nodes within it do."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


class OnnxGraph(Graph):
    format = "onnx"
    CONVERSIONS = (_QUANTIZE, _DEQUANTIZE)
    CLAMPS = ("Relu", "Clip")
    PROBABILITIES = ("Sigmoid", "Softmax", "QLinearSigmoid", "QLinearSoftmax")
    ACTIVATIONS = (*CLAMPS, "Sigmoid", "HardSigmoid", "HardSwish", "LeakyRelu", "Tanh", "Gelu", "Identity")

    def __init__(self, path: Path) -> None:
        self._model = onnx.load(path, format="protobuf")
        graph = self._model.graph
        self._constants = {item.name: item for item in graph.initializer}
        self._protos: dict[Node, onnx.NodeProto] = {}
        for proto in graph.node:
            outputs = tuple(filter(None, proto.output))
            name = proto.name.removesuffix("_quant" if proto.op_type in _OUTPUT_SCALE else "") or outputs[0]
            self._protos[Node(name, proto.op_type, tuple(_reads(proto)), outputs)] = proto
        inputs = [item.name for item in graph.input if item.name not in self._constants]
        super().__init__(path, list(self._protos), inputs, [item.name for item in graph.output])

    def _constant(self, name: str) -> Array | None:
        if name in self._constants:
            return numpy_helper.to_array(self._constants[name])
        writer = self.writers.get(name)
        if writer and writer.op == "Constant" and (value := self._protos[writer].attribute[0]).HasField("t"):
            return numpy_helper.to_array(value.t)
        return None

    def _scale_and_zero(self, node: Node, at: int) -> tuple[Array, Array] | None:
        scale, zero = map(self._constant, [*node.inputs[at : at + 2], "", ""][:2])
        return None if scale is None else (scale, np.zeros((), np.uint8) if zero is None else zero)

    @cached_property
    def _grids(self) -> dict[str, Grid]:
        grids: dict[str, Grid] = {}
        for node in self.nodes:
            if node.op in _KEEP_THE_GRID and node.inputs[0] in grids:
                grids[node.outputs[0]] = grids[node.inputs[0]]
            elif node.op in _OUTPUT_SCALE and (found := self._scale_and_zero(node, _OUTPUT_SCALE[node.op])):
                scale, zero = found
                if scale.size == 1 and scale.item() > 0 and zero.dtype.kind in "iu":
                    grids[node.outputs[0]] = Grid(float(scale.item()), int(zero.item()), zero.dtype)
        return grids

    def grid(self, tensor: str) -> Grid | None:
        return self._grids.get(tensor)

    def weights(self, node: Node) -> list[Weight]:
        if node.op in _INTEGER_WEIGHTS:
            transposed = node.op == "QLinearConv" or self._attribute(node, "transB", 0)
            found = [self._dequantised(node, 3, 0 if transposed else -1)]
        elif node.op in (*_OUTPUT_SCALE, _DEQUANTIZE):
            found = []
        else:
            found = [self._weight(name) for name in node.inputs if name not in self.live]
        return [weight for weight in found if weight and weight.values.size > 1]

    def _weight(self, name: str) -> Weight | None:
        writer = self.writers.get(name)
        if writer and writer.op == _DEQUANTIZE:
            return self._dequantised(writer, 0, self._attribute(writer, "axis", 1))
        values = self._constant(name)
        return Weight(values) if values is not None and values.dtype.kind == "f" else None

    def _dequantised(self, node: Node, at: int, axis: int) -> Weight | None:
        raw, found = self._constant(node.inputs[at]), self._scale_and_zero(node, at + 1)
        if raw is None or not raw.ndim or not found or found[0].ndim > 1:  # scaled by blocks
            return None
        return Weight.quantised(raw, *found, axis)

    def _attribute(self, node: Node, name: str, default: int) -> int:
        return next((item.i for item in self._protos[node].attribute if item.name == name), default)

    def names(self) -> dict[str, str]:
        """ONNX Runtime's quantiser calls the integers of a tensor NAME_quantized."""
        tensors = [tensor for node in self.nodes for tensor in node.outputs]
        return {
            tensor.removesuffix("_quantized") if self.grid(tensor) else tensor: tensor for tensor in tensors
        }

    def exposable(self) -> list[str]:
        """A provider takes Dequantize, operator, clamp and Quantize as one integer kernel."""

        def is_within_a_kernel(tensor: str) -> bool:
            if self.is_read_only_by(tensor, self.CLAMPS):
                tensor = self.readers[tensor][0].outputs[0]
            return self.is_read_only_by(tensor, (_QUANTIZE,))

        written = (tensor for node in self.nodes if node.op != _DEQUANTIZE for tensor in node.outputs)
        return [tensor for tensor in written if not is_within_a_kernel(tensor)]

    def sizes(self, feed: Values) -> dict[str, int]:
        graph = self._model.graph
        large = [item for item in graph.initializer if math.prod(item.dims) > _LARGEST_SHAPE_CONSTANT]
        inputs = [helper.make_tensor_value_info(item.name, item.data_type, item.dims) for item in large]
        inputs += [_described(name, array, array.shape) for name, array in feed.items()]
        outline = self._assembled(graph.node, inputs, [])
        inferred = onnx.shape_inference.infer_shapes(outline, data_prop=True).graph
        types = {item.name: item.type.tensor_type for item in (*inferred.value_info, *inferred.input)}
        known: dict[str, int] = {}
        unknown = []
        for tensor in self.live:
            kind, grid = types.get(tensor), self.grid(tensor)
            if kind is not None and kind.elem_type not in _FLOATS and not grid:
                continue
            sides = [side.dim_value for side in kind.shape.dim] if kind and kind.HasField("shape") else [0]
            if all(sides):
                known[tensor] = math.prod(sides) * (grid.dtype.itemsize if grid else 4)
            else:
                unknown.append(tensor)
        return known | dict.fromkeys(unknown, sum(known.values()) // max(len(known), 1))

    def exposing(self, tensors: Sequence[str]) -> bytes:
        graph = self._model.graph
        inputs = [item for item in graph.input if item.name in self.inputs]
        declared = {item.name: item for item in graph.output}
        outputs = [declared.get(tensor) or onnx.ValueInfoProto(name=tensor) for tensor in tensors]
        model = self._assembled(graph.node, inputs, outputs)
        model.graph.value_info.extend(item for item in graph.value_info if item.name not in tensors)
        return bytes(model.SerializeToString())

    def isolating(self, layers: Sequence[Layer], feed: Values) -> bytes:
        """The readers of a fed tensor keep its name, and its writer gets another."""
        needed = {node for layer in layers for node in layer.nodes}
        needed.update(set(self._protos).difference(self.nodes))  # those that make constants

        def renamed(tensor: str) -> str:
            return f"{tensor} (alone)" if tensor in feed else tensor

        protos = []
        for node, original in self._protos.items():
            if node in needed:
                protos.append(onnx.NodeProto())
                protos[-1].CopyFrom(original)
                protos[-1].output[:] = map(renamed, original.output)
        inputs = [_described(name, array, [None] * array.ndim) for name, array in feed.items()]
        outputs = [onnx.ValueInfoProto(name=renamed(layer.tensor)) for layer in layers]
        return bytes(self._assembled(protos, inputs, outputs).SerializeToString())

    def _assembled(
        self,
        nodes: Iterable[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        source = self._model
        # Before version 4, every constant had to be listed as an input too.
        model = onnx.ModelProto(ir_version=max(source.ir_version, 4), opset_import=source.opset_import)
        model.functions.extend(source.functions)
        graph = model.graph
        graph.name = source.graph.name
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(outputs)
        used = {name for node in graph.node for name in _reads(node)} | {item.name for item in outputs}
        used -= {item.name for item in inputs}
        graph.initializer.extend(item for item in source.graph.initializer if item.name in used)
        return model


def _described(name: str, array: Array, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
