"""ONNX models, read without the onnx package."""

import math
import re
from dataclasses import replace

from farm.formats.base import Format, precision_of, precision_text
from farm.formats.binary.protobuf import Message, varint
from farm.formats.binary.window import CutShort, Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

# Field numbers of onnx.proto.
_IR_VERSION, PRODUCER, _PRODUCER_VERSION, DOC, GRAPH, _OPSETS, METADATA = 1, 2, 3, 6, 7, 8, 14
NODES, _INITIALIZERS, _INPUTS, _OUTPUTS = 1, 5, 11, 12
_NODE_INPUTS, _NODE_OUTPUTS, OPERATOR, ATTRIBUTES = 1, 2, 4, 5
_DIMS, _DATA_TYPE, _FLOAT_DATA, _INT32_DATA, _NAME, _RAW_DATA, _EXTERNAL_DATA = 1, 2, 4, 5, 8, 9, 13

_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 8: "string",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 14: "complex64",
    15: "complex128", 16: "bfloat16", 21: "uint4", 22: "int4",
}  # fmt: skip
_SCALARS = {"float32": "f", "float16": "e", "uint8": "B", "int8": "b", "uint16": "H", "int16": "h"}
_INTEGER_OPERATOR = re.compile(r"QLinear\w+|(Conv|MatMul)Integer|QGemm|\w+2dInt|LinearInt")
_INTEGER_WEIGHTS = re.compile(r"DequantizeLinear|\w*(Conv|MatMul)Integer\w*|DynamicQuantize\w+|MatMulNBits")
_LONGEST_METADATA = 1 << 20
_WORDS = re.compile(rb"[A-Za-z][\w .+-]{3,}")
_GRAPH_START = re.compile(
    rb"\x0a[\x80-\xff]{0,4}[\x01-\x7f][\x0a\x12][\x80-\xff]?[\x01-\x7f][^\x00-\x1f]"  # a node's first name
    rb"|\x12[\x01-\x7f][ -~]"  # the graph's name, where it has no nodes
)


def matches(file: Span) -> bool:
    """ONNX has no magic number, so ask for an IR version, then text fields in order, then a graph."""
    head = file.peek(0, 1 << 16)
    if not re.match(rb"\x08[\x01-\x1f]", head):
        return False
    at = 2
    try:
        for key in b"\x12\x1a\x22\x28\x32":
            if head[at : at + 1] == bytes([key]):
                size, at = varint(head, at + 1)
                at += size if key != 0x28 else 0  # model_version is a number, not a text
        if at < len(head):
            if head[at] != GRAPH << 3 | 2:
                return False
            at = varint(head, at + 1)[1]
    except CutShort:
        at = len(head) + 1
    if _GRAPH_START.match(head, min(at, len(head))):
        return True
    return file.size - at < 16 and _names_a_producer(head)  # cut before its graph shows


def _names_a_producer(head: bytes) -> bool:
    return len(head) > 4 and head[2] == PRODUCER << 3 | 2 and bool(_WORDS.fullmatch(head[4 : 4 + head[3]]))


def read(file: Span) -> ModelInfo:
    return describe(Message(file))


def describe(model: Message) -> ModelInfo:
    if GRAPH not in model or (model.integer(_IR_VERSION) >= 3 and _OPSETS not in model):
        raise Damaged("is truncated: it ends before its list of operator sets")
    graph = model.message(GRAPH)
    nodes = [(node.text(OPERATOR), node) for node in graph.messages(NODES)]
    weights = {tensor.text(_NAME): tensor for tensor in graph.messages(_INITIALIZERS)}
    quantised = _quantised_tensors(nodes, weights)
    inputs = [_tensor(value, quantised) for value in graph.messages(_INPUTS) if value.text(1) not in weights]
    external = _external_files(weights)
    facts: dict[str, str | int | float | bool] = {"ir_version": model.integer(_IR_VERSION)}
    for opset in model.messages(_OPSETS):
        if opset.text(1) in ("", "ai.onnx"):
            facts["opset"] = opset.integer(2)
    facts |= {"operators": len(nodes)} | ({"external_data": ", ".join(external)} if external else {})
    return ModelInfo(
        format="onnx",
        compiler=f"{model.text(PRODUCER)} {model.text(_PRODUCER_VERSION)}".strip() or None,
        precision=_precision(nodes, weights),
        inputs=tuple(inputs),
        outputs=tuple(_tensor(value, quantised) for value in graph.messages(_OUTPUTS)),
        facts=facts,
        external_files=external,
        metadata={
            entry.text(1): value.peek(0, _LONGEST_METADATA).decode(errors="replace")
            for entry in model.messages(METADATA)
            for value in entry.spans(2)
        },
    )


def _precision(nodes: list[tuple[str, Message]], weights: dict[str, Message]) -> str | None:
    dtypes = {name: _DTYPES.get(tensor.integer(_DATA_TYPE), "") for name, tensor in weights.items()}

    def commonest(kind: str) -> str | None:
        return precision_of(
            (dtypes[name], weights[name].integers(_DIMS)) for name in weights if kind in dtypes[name]
        )

    operators = {name for name, _ in nodes}
    has_integer_operator = any(map(_INTEGER_OPERATOR.fullmatch, operators))
    if not (has_integer_operator or any(map(_INTEGER_WEIGHTS.fullmatch, operators))):
        return commonest("")
    # MatMulNBits packs its weights into bytes.
    packed = (node.messages(ATTRIBUTES) for name, node in nodes if name == "MatMulNBits")
    bits = next((item.integer(3) for items in packed for item in items if item.text(1) == "bits"), None)
    stored = f"int{bits}" if bits else (commonest("int") or "int8").removeprefix("u")
    # Weights are dequantised in either case. Only a model that computes in integers does so to the rest.
    taken = ([*node.texts(_NODE_INPUTS), "", ""] for name, node in nodes if name == "DequantizeLinear")
    zero_points = [dtypes.get(inputs[2], "") for inputs in taken if inputs[0] not in weights]
    if zero_points or (has_integer_operator and "DynamicQuantizeLinear" not in operators):
        wide = 2 * sum("16" in dtype for dtype in zero_points) > len(zero_points)
        return precision_text(stored, "int16" if wide else "int8")
    return precision_text(stored, commonest("float") or "fp32")


def _tensor(value: Message, quantised: dict[str, tuple[Message, Message | None]]) -> TensorInfo:
    kind = value.message(2).message(1)
    sides = [dim.integer(1) if 1 in dim else -1 for dim in kind.message(2).messages(1)]
    shape = tuple(side if side > 0 else None for side in sides) if 2 in kind else None
    tensor = TensorInfo(value.text(1), shape, _DTYPES.get(kind.integer(1)))
    if tensor.name not in quantised:
        return tensor
    scale, zero_point = (_scalar(constant) if constant else 0 for constant in quantised[tensor.name])
    if not scale or scale < 0 or zero_point is None:
        return tensor
    return replace(tensor, scale=scale, zero_point=int(zero_point))


def _quantised_tensors(
    nodes: list[tuple[str, Message]], weights: dict[str, Message]
) -> dict[str, tuple[Message, Message | None]]:
    """The scale and zero point of each tensor that enters a DequantizeLinear or leaves a QuantizeLinear."""
    found = {}
    for operator, node in nodes:
        if operator in ("QuantizeLinear", "DequantizeLinear"):
            source, scale, zero_point = [*node.texts(_NODE_INPUTS), "", "", ""][:3]
            name = node.text(_NODE_OUTPUTS) if operator == "QuantizeLinear" else source
            if scale in weights and (not zero_point or zero_point in weights):
                found[name] = weights[scale], weights.get(zero_point)
    return found


def _scalar(tensor: Message) -> float | None:
    """The value of a constant, if it has exactly one."""
    layout = _SCALARS.get(_DTYPES.get(tensor.integer(_DATA_TYPE), ""))
    if not layout or any(side != 1 for side in tensor.integers(_DIMS)):
        return None
    if data := tensor.spans(_RAW_DATA) or tensor.spans(_FLOAT_DATA):
        value = float(data[0].unpack(layout, 0)[0])
        return value if math.isfinite(value) else None
    return tensor.integer(_INT32_DATA) if _INT32_DATA in tensor and layout != "e" else None


def _external_files(weights: dict[str, Message]) -> tuple[str, ...]:
    entries = (entry for tensor in weights.values() for entry in tensor.messages(_EXTERNAL_DATA))
    return tuple(sorted({entry.text(2) for entry in entries if entry.text(1) == "location"}))


FORMAT = Format("onnx", "an ONNX model", matches, read)
