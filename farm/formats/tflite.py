"""TensorFlow Lite and LiteRT models."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from farm.formats.base import Format, precision_of, precision_text
from farm.formats.binary.flatbuffer import TEXT, Layout, Table, flex_integers
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo, Role, TensorInfo

T = TypeVar("T")

# Field positions of schema.fbs.
_VERSION, _OPERATOR_CODES, _SUBGRAPHS, _DESCRIPTION, _BUFFERS, _METADATA, _SIGNATURES = 0, 1, 2, 3, 4, 6, 7
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = 0, 1, 2, 3
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _SHAPE_SIGNATURE = 0, 1, 2, 3, 4, 7
_SCALE, _ZERO_POINT = 2, 3
_CODE, _TAKES, _GIVES, _CUSTOM_OPTIONS = 0, 1, 2, 5
_DEQUANTIZE, _QUANTIZE = 6, 114

_TENSOR: Layout = {_SHAPE: 4, _NAME: TEXT, _QUANTIZATION: {0: 4, 1: 4, 2: 4, 3: 8}, _SHAPE_SIGNATURE: 4}
_OPERATOR: Layout = {1: 4, 2: 4, 4: {}, 5: 1}
_MODEL: Layout = {
    _OPERATOR_CODES: [{1: TEXT}],
    _SUBGRAPHS: [{_TENSORS: [_TENSOR], _INPUTS: 4, _OUTPUTS: 4, _OPERATORS: [_OPERATOR], 4: TEXT}],
    _DESCRIPTION: TEXT,
    _METADATA: [{0: TEXT}],
    _SIGNATURES: [{0: [{0: TEXT}], 1: [{0: TEXT}], 2: TEXT}],
}
_DTYPES = {
    0: "float32", 1: "float16", 2: "int32", 3: "uint8", 4: "int64", 5: "string", 6: "bool", 7: "int16",
    8: "complex64", 9: "int8", 10: "float64", 11: "complex128", 12: "uint64", 15: "uint32", 16: "uint16",
    17: "int4", 18: "bfloat16",
}  # fmt: skip
# Operators that other vendors' compilers leave in place of the graph.
_COMPILED_FOR = {
    "edgetpu-custom-op": "Edge TPU",
    "ethos-u": "Ethos-U",
    "NeutronGraph": "Neutron NPU",
    "NeutronOp": "Neutron NPU",
}
_DETECTION = "TFLite_Detection_PostProcess"


def matches(file: Span) -> bool:
    return file.peek(0, 8)[4:] == b"TFL3"


def read(file: Span) -> ModelInfo:
    model = Table.root(file)
    model.verify(_MODEL)
    buffers = [_contents(buffer, file) for buffer in model.tables(_BUFFERS)]
    graph = _item(model.tables(_SUBGRAPHS), 0)
    tables = graph.tables(_TENSORS)
    codes = [code.text(1) or code.number(0, "b") for code in model.tables(_OPERATOR_CODES)]
    operators = [(_item(codes, node.number(_CODE, "I")), node) for node in graph.tables(_OPERATORS)]
    detections = _detections(operators, tables)
    input_names, output_names = _signature(model)
    inputs, outputs = (
        tuple(
            replace(detections.get(index) or _tensor(_item(tables, index)), alias=aliases.get(index))
            for index in graph.numbers(field, "i")
        )
        for field, aliases in ((_INPUTS, input_names), (_OUTPUTS, output_names))
    )
    filled = {index for index, buffer in enumerate(buffers) if buffer.size}
    weights = {at: _tensor(table) for at, table in enumerate(tables) if table.number(_BUFFER, "I") in filled}
    precision = precision_text(_precision(weights.values()), _activations(operators, tables, weights))
    # A compiled program is stored as bytes, whatever it computes in. Its result shows that.
    results = (node.numbers(_GIVES, "i")[:1] for code, node in operators if code in _COMPILED_FOR)
    compiled = [_tensor(_item(tables, index)) for first in results for index in first]
    custom = sorted({code for code in codes if isinstance(code, str)})
    facts: dict[str, str | int | float | bool] = {
        "schema_version": model.number(_VERSION, "I"),
        "operators": len(operators),
    }
    if custom:
        facts["custom_operators"] = ", ".join(custom)
    for entry in model.tables(_METADATA):
        if entry.text(0) == "min_runtime_version":
            facts["min_runtime_version"] = _item(buffers, entry.number(1, "I")).text()
    return ModelInfo(
        format="tflite",
        compiler=model.text(_DESCRIPTION) or None,
        target=next((_COMPILED_FOR[name] for name in custom if name in _COMPILED_FOR), None),
        precision=_precision(compiled) or precision or _precision(inputs),
        inputs=inputs,
        outputs=outputs,
        facts=facts,
    )


def _precision(tensors: Iterable[TensorInfo]) -> str | None:
    return precision_of((tensor.dtype, tensor.shape) for tensor in tensors)


def _activations(
    operators: list[tuple[str | int, Table]], tables: list[Table], weights: dict[int, TensorInfo]
) -> str | None:
    """The type that the operators with weights give, each counted by the size of its weights."""
    return precision_of(
        (_DTYPES.get(_item(tables, result).number(_TYPE, "b")), weights[taken].shape)
        for _, node in operators
        for result in node.numbers(_GIVES, "i")[:1]
        for taken in node.numbers(_TAKES, "i")
        if taken in weights
    )


def _signature(model: Table) -> tuple[dict[int, str], dict[int, str]]:
    """The names of the first graph's inputs and outputs, by tensor."""
    signature = next((entry for entry in model.tables(_SIGNATURES) if entry.number(4, "I") == 0), None)
    inputs, outputs = (
        {end.number(1, "I"): end.text(0) for end in signature.tables(side)} if signature else {}
        for side in (0, 1)
    )
    return inputs, outputs


def _detections(operators: list[tuple[str | int, Table]], tables: list[Table]) -> dict[int, TensorInfo]:
    """The outputs of the detection post-process, which sets their shapes and type only when it is loaded."""
    found: dict[int, TensorInfo] = {}
    for code, node in operators:
        if code == _DETECTION:
            stored = node.vector(_CUSTOM_OPTIONS)
            options = flex_integers(stored) if stored.size else {}
            most = options.get("max_detections", 0) * options.get("max_classes_per_detection", 0)
            rows = most if most > 0 else None
            shapes: dict[Role, tuple[int | None, ...]]
            shapes = {"boxes": (1, rows, 4), "classes": (1, rows), "scores": (1, rows), "count": (1,)}
            for index, (role, shape) in zip(node.numbers(_GIVES, "i"), shapes.items(), strict=False):
                found[index] = TensorInfo(_item(tables, index).text(_NAME), shape, "float32", role=role)
        elif found and code in (_QUANTIZE, _DEQUANTIZE):
            for taken, given in zip(node.numbers(_TAKES, "i"), node.numbers(_GIVES, "i"), strict=False):
                if source := found.get(taken):
                    found[given] = replace(
                        _tensor(_item(tables, given)), shape=source.shape, role=source.role
                    )
    return found


def _item(items: Sequence[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise Damaged("is corrupt: it refers to a table that it does not hold")
    return items[index]


def _contents(buffer: Table, file: Span) -> Span:
    offset = buffer.number(1, "Q")  # big models keep their weights after the tables
    return file.part(offset, buffer.number(2, "Q")) if offset > 1 else buffer.vector(0)


def _tensor(table: Table) -> TensorInfo:
    sides = table.numbers(_SHAPE_SIGNATURE, "i") or table.numbers(_SHAPE, "i")
    shape = tuple(side if side >= 0 else None for side in sides)
    name, dtype = table.text(_NAME), _DTYPES.get(table.number(_TYPE, "b"))
    quantization = table.table(_QUANTIZATION)
    scales = quantization.numbers(_SCALE, "f") if quantization and "int" in (dtype or "") else ()
    if not quantization or len(scales) != 1 or not 0 < scales[0] < math.inf:
        return TensorInfo(name, shape, dtype)
    return TensorInfo(name, shape, dtype, scales[0], next(iter(quantization.numbers(_ZERO_POINT, "q")), 0))


# Where nothing is known of a board's chip, it may well have the NPU that the model was compiled for.
FORMAT = Format(
    "tflite",
    "a TensorFlow Lite model",
    matches,
    read,
    judged_by=lambda compiled_for: compiled_for is not None,
)
