"""A TensorFlow Lite file as a graph. An operator goes by the name of its first output."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from farm.explain.graph import CannotLook, Graph, Grid, Layer, Node, Values, Weight

_OPS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_DTYPES = {
    getattr(schema.TensorType, name.upper()): np.dtype(name)
    for name in ("float32", "float16", "float64", "int8", "uint8", "int16", "int32", "int64")
}


class LiteGraph(Graph):
    format = "tflite"
    CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
    CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")
    PROBABILITIES = ("LOGISTIC", "SOFTMAX")
    ACTIVATIONS = (*CLAMPS, "LOGISTIC", "HARD_SWISH", "LEAKY_RELU", "TANH", "GELU")

    def __init__(self, path: Path) -> None:
        self._model = flatbuffer_utils.read_model_from_bytearray(bytearray(path.read_bytes()))
        graph = self._model.subgraphs[0]
        if any(item.isVariable or item.type == schema.TensorType.RESOURCE for item in graph.tensors):
            raise CannotLook(
                f"{path.name} keeps state between inferences, so its layers cannot be run alone; "
                "export it with the state as an input and an output"
            )
        written = [(item.name or b"").decode(errors="replace") for item in graph.tensors]
        counts = Counter(written)
        self._unique = {name for name in written if name and counts[name] == 1}
        keys = [
            name if name in self._unique else f"{name or 'tensor'} #{at}" for at, name in enumerate(written)
        ]
        self._indices = {key: at for at, key in enumerate(keys)}

        def listed(indices: Sequence[int] | None) -> tuple[str, ...]:
            return tuple(keys[at] for at in ([] if indices is None else indices) if at >= 0)

        self._operators: dict[Node, Any] = {}
        for operator in graph.operators or []:
            code, outputs = self._model.operatorCodes[operator.opcodeIndex], listed(operator.outputs)
            builtin = _OPS.get(max(code.builtinCode, code.deprecatedBuiltinCode), "unknown")
            op = (code.customCode or b"").decode(errors="replace") or builtin
            self._operators[Node(next(iter(outputs), op), op, listed(operator.inputs), outputs)] = operator
        super().__init__(path, list(self._operators), list(listed(graph.inputs)), list(listed(graph.outputs)))

    def _tensor(self, name: str) -> Any:
        return self._model.subgraphs[0].tensors[self._indices[name]]

    def grid(self, tensor: str) -> Grid | None:
        item = self._tensor(tensor)
        scale, zero = _scale_and_zero(item)
        if item.type in _DTYPES and _DTYPES[item.type].kind in "iu" and scale.size == 1 and scale[0] > 0:
            return Grid(float(scale[0]), int(zero[0]), _DTYPES[item.type])
        return None

    def weights(self, node: Node) -> list[Weight]:
        found = (self._weight(name) for name in node.inputs if name not in self.live)
        return [weight for weight in found if weight and weight.values.size > 1]

    def _weight(self, name: str) -> Weight | None:
        if writer := self.writers.get(name):
            return self._weight(writer.inputs[0]) if writer.op == "DEQUANTIZE" else None
        item = self._tensor(name)
        data = self._model.buffers[item.buffer].data
        if data is None or item.type not in _DTYPES or item.sparsity or item.shape is None:
            return None
        raw = np.frombuffer(bytes(data), _DTYPES[item.type]).reshape(item.shape)
        if raw.dtype.kind == "f":
            return Weight(raw)
        scale, zero = _scale_and_zero(item)
        if not (scale.size and raw.ndim):
            return None
        return Weight.quantised(raw, scale, zero, item.quantization.quantizedDimension)

    def names(self) -> dict[str, str]:
        return {name: name for node in self.nodes for name in node.outputs if name in self._unique}

    def exposable(self) -> list[str]:
        return [tensor for node in self.nodes for tensor in node.outputs]

    def sizes(self, feed: Values) -> dict[str, int]:
        def count(name: str) -> int:
            shape = self._tensor(name).shape
            return 1 if shape is None else math.prod(map(int, shape))

        # The file gives a dynamic dimension as 1, and the tensors grow with the input.
        growth = max(array.size // max(count(name), 1) for name, array in feed.items()) or 1
        dtypes = {name: _DTYPES.get(self._tensor(name).type) for name in self.live}
        return {
            name: count(name) * growth * dtype.itemsize
            for name, dtype in dtypes.items()
            if dtype is not None and (dtype.kind == "f" or self.grid(name))
        }

    def exposing(self, tensors: Sequence[str]) -> bytes:
        return self._written(outputs=[self._indices[name] for name in tensors])

    def isolating(self, layers: Sequence[Layer], feed: Values) -> bytes:
        """The readers of a fed tensor keep it, and its writer gets a copy."""
        needed = {node for layer in layers for node in layer.nodes}
        needed.update(set(self._operators).difference(self.nodes))  # those that make constants
        tensors = list(self._model.subgraphs[0].tensors)
        fed = [self._indices[name] for name in feed]
        copies = {index: len(tensors) + at for at, index in enumerate(fed)}
        tensors += [tensors[index] for index in fed]
        operators = [copy.copy(operator) for node, operator in self._operators.items() if node in needed]
        for operator in operators:
            operator.outputs = [copies.get(int(index), int(index)) for index in operator.outputs]
        outputs = [copies.get(index := self._indices[layer.tensor], index) for layer in layers]
        return self._written(tensors=tensors, operators=operators, inputs=fed, outputs=outputs)

    def _written(self, **changes: Any) -> bytes:
        model, graph = copy.copy(self._model), copy.copy(self._model.subgraphs[0])
        vars(graph).update(changes)
        model.subgraphs = [graph, *model.subgraphs[1:]]
        model.signatureDefs = None  # one that lists other outputs stops the interpreter
        return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _scale_and_zero(tensor: Any) -> tuple[Any, Any]:
    given = tensor.quantization
    scale, zero = (given.scale, given.zeroPoint) if given else (None, None)
    return np.array([] if scale is None else scale), np.array([0] if zero is None or not len(zero) else zero)
