"""Small model files, written with each format's own library where there is one."""

import base64
import json
import math
import struct

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from onnx import TensorProto, helper, numpy_helper

value = helper.make_tensor_value_info


def onnx_model(nodes, inputs, outputs, weights=None, opsets=(("", 17),), **fields):
    initializers = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, initializers)
    imports = [helper.make_opsetid(*opset) for opset in opsets]
    return helper.make_model(graph, ir_version=8, opset_imports=imports, **fields)


def float_onnx(dtype=np.float32, width=3):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx_model(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        [value("x", kind, ["batch", 4]), value("w", kind, [4, width])],
        [value("y", kind, ["batch", width])],
        {"w": np.ones((4, width), dtype)},
        producer_name="exporter",
        producer_version="1.2",
    )


def quantised_onnx():
    return onnx_model(
        [
            helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["real"]),
            helper.make_node("QuantizeLinear", ["real", "y_scale", "y_zero"], ["y"]),
        ],
        [value("x", TensorProto.UINT8, [1, 4])],
        [value("y", TensorProto.INT8, [1, 4])],
        {
            "x_scale": np.array(0.5, "float32"),
            "x_zero": np.array(128, "uint8"),
            "y_scale": np.array(0.25, "float32"),
            "y_zero": np.array(-3, "int8"),
        },
    )


def axmodel(outputs=(("logits/0", 4),), inputs=("image:0",), chip=0, extra_data=None):
    node = helper.make_node("neu mode", inputs, [name for name, _ in outputs], npu_graph_info="{}")
    model = onnx_model(
        [node],
        [value(name, TensorProto.UINT8, [1, 2, 2, 3]) for name in inputs],
        [value(name, TensorProto.FLOAT, [1, size]) for name, size in outputs],
        producer_name="Pulsar2",
        doc_string="Pulsar2 Version: 3.4\nPulsar2 Commit: 0a1b2c3d",
    )
    three_cores = bytes([4 << 3 | 2, 2, 3 << 3, 2])
    metadata = three_cores + (bytes([5 << 3, chip]) if chip else b"")
    onnx.helper.set_model_props(model, {"extra_data": extra_data or base64.b64encode(metadata).decode()})
    return model.SerializeToString()


def aipu(isa=1, config=701):
    body = bytes(range(64))
    header = struct.pack("<16s5I", b"AIPU BIN", isa << 16 | config, 4 << 24, 175 << 16, 104, 104 + len(body))
    return header.ljust(104, b"\0") + body


def crc24(data):
    """Bit by bit, as the format defines it."""
    remainder = 0
    for bit in (byte >> shift & 1 for byte in data for shift in range(8)):
        remainder = (remainder >> 1) ^ (0xC60001 * ((remainder ^ bit) & 1))
    return remainder


def thinker(platform=0, psram=4096, shared=1024, outputs=1):
    """An int8 input of [1, 3, 2, 2] with Q 6, and int8 outputs of [1, 4] with Q 4."""
    memory = struct.pack("<HHIII", 1, 2, 16, 16, 16) + struct.pack("<IB11xIB11x", psram, 1, shared, 2)
    ends = [("input", 6, (1, 3, 2, 2)), *((f"output{number}", 4, (1, 4)) for number in range(outputs))]
    tensors = struct.pack("<4I", len(ends), 64, 16, 16)
    for _, q, shape in ends:
        entry = struct.pack(f"<HBcifiI{len(shape)}I", 2, 1, b"i", 0, q, 0, len(shape), *shape)
        tensors += entry.ljust(64, b"\0")
    io = struct.pack(f"<4H2I{len(ends)}I", 1, outputs, 0, 16, 12 + 4, 16 + 4 * len(ends), *range(len(ends)))
    io += b"".join(name.encode().ljust(16, b"\0") for name, _, _ in ends)
    body = memory + tensors + io
    offsets = [80, 80 + len(memory), 0, 0, 80 + len(memory + tensors), 0, 0, 0, 0, 0]
    return struct.pack("<16s12IQ8x", b"thinker10", crc24(body), *offsets, platform, 80 + len(body)) + body


def _filled(kind, **fields):
    made = kind()
    vars(made).update(fields)
    return made


def _tflite_tensor(name, shape, scale=None, zero_point=0, buffer=0, **fields):
    """int8 if it has a scale, else float32."""
    if scale:
        steps = _filled(schema.QuantizationParametersT, scale=[scale], zeroPoint=[zero_point])
        fields = {"type": schema.TensorType.INT8, "quantization": steps} | fields
    return _filled(schema.TensorT, name=name, shape=shape, buffer=buffer, **fields)


def _tflite(tensors, inputs, outputs, operators, weights=(), **fields):
    """Each operator is (a builtin's or a custom name, its inputs, its outputs, more fields)."""
    codes, nodes = [], []
    for number, (name, takes, gives, more) in enumerate(operators):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        codes.append(
            _filled(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, customCode=custom)
        )
        nodes.append(_filled(schema.OperatorT, opcodeIndex=number, inputs=takes, outputs=gives, **more))
    model = _filled(
        schema.ModelT,
        version=3,
        description="a converter",
        operatorCodes=codes,
        subgraphs=[
            _filled(schema.SubGraphT, tensors=tensors, inputs=inputs, outputs=outputs, operators=nodes)
        ],
        buffers=[schema.BufferT(), *(_filled(schema.BufferT, data=w.ravel().view("uint8")) for w in weights)],
        **fields,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite(custom=None, activations=0.5):
    """One int8 fully connected layer, or one custom operator in its place, with a program in bytes."""
    weights = _tflite_tensor("w", [3, 4], 0.1, 0, 1)
    if custom:
        weights.type = schema.TensorType.UINT8
    result = _tflite_tensor("y", [1, 3], activations and 0.25, 7)
    tensors = [_tflite_tensor("x", [1, 4], activations, -128), weights, result]
    return _tflite(
        tensors, [0], [2], [(custom or "FULLY_CONNECTED", [0, 1, -1], [2], {})], [np.ones(12, "uint8")]
    )


def tflite_chain(*operators, scale=0.125):
    """Each operator takes the result of the one before, and the input. Float where there is no scale."""
    tensors = [_tflite_tensor(f"t{number}", [1, 4], scale) for number in range(len(operators) + 1)]
    nodes = []
    for number, name in enumerate(operators):
        options = f"{name.title()}Options"
        more = {
            "builtinOptionsType": getattr(schema.BuiltinOptions, options),
            "builtinOptions": getattr(schema, f"{options}T")(),
        }
        nodes.append((name, [number, 0], [number + 1], more))
    return _tflite(tensors, [0], [len(operators)], nodes)


def tflite_with_signature():
    """The sum of `left` and `right`, whose second side is open."""
    names = ["serving_default_left:0", "serving_default_right:0", "PartitionedCall:0"]
    tensors = [_tflite_tensor(name, [1, 1], shapeSignature=[1, -1]) for name in names]
    ends = [
        _filled(schema.TensorMapT, name=name, tensorIndex=at)
        for at, name in enumerate(["left", "right", "sum"])
    ]
    signature = _filled(
        schema.SignatureDefT, inputs=ends[:2], outputs=ends[2:], signatureKey="serving_default"
    )
    return _tflite(tensors, [1, 0], [2], [("ADD", [0, 1], [2], {})], signatureDefs=[signature])


def tflite_detector(order=(0, 1, 2, 3), detections=5, classes_each=1):
    """The detection post-process alone, on six anchors. `order` is that of its results among the outputs."""
    options = {"max_detections": detections, "max_classes_per_detection": classes_each, "num_classes": 3}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    tensors = [_tflite_tensor("offsets", [1, 6, 4]), _tflite_tensor("logits", [1, 6, 4])]
    tensors += [_tflite_tensor("anchors", [6, 4], buffer=1)]
    tensors += [_tflite_tensor(f"result:{number}", []) for number in range(4)]
    stored = {"customOptions": np.frombuffer(flexbuffers.Dumps(options), "uint8")}
    node = ("TFLite_Detection_PostProcess", [0, 1, 2], [3, 4, 5, 6], stored)
    return _tflite(tensors, [0, 1], [3 + at for at in order], [node], [np.full(24, 0.5, "float32")])


def rknn(target="rk3588", inputs=None, outputs=None, mean=(0,), std=(1,), precision="int8", weights=0):
    """`inputs` and `outputs` map names to shapes. With `weights`, gives what lies around so many bytes."""
    inputs, outputs = inputs or {"image": [1, 3, 2, 2]}, outputs or {"logits": [1, 4]}
    attrs = {
        name: {"shape": list(shape), "dtype": "float32", "layout": "nchw"}
        for name, shape in (inputs | outputs).items()
    }
    for name in inputs:
        attrs[name] |= {"mean": list(mean), "std": list(std)}
    builder = flatbuffers.Builder()
    notes = builder.CreateString(repr({"attrs": attrs, "quant_tab": {}}))
    builder.StartObject(4)
    builder.PrependUOffsetTRelativeSlot(3, notes, 0)
    builder.Finish(builder.EndObject(), b"RKNN")
    graph, numbers = bytes(builder.Output()), {name: number for number, name in enumerate(attrs)}
    steps = {"qnt_type": "" if precision == "fp16" else precision}
    index = {
        "graph": [
            {"left": side, "left_tensor_id": place, "right_tensor_id": numbers[name]}
            for side, ends in (("input", inputs), ("output", outputs))
            for place, name in enumerate(ends)
        ],
        "norm_tensor": [
            {"dtype": steps, "size": attrs[name]["shape"], "tensor_id": number, "url": name}
            for name, number in numbers.items()
        ],
        "target_platform": [target],
        "version": "2.3.2",
    }
    text = json.dumps(index).encode()
    head = struct.pack("<8sQQ40x", b"RKNN", 6, len(graph) + weights) + graph
    tail = struct.pack("<Q", len(text)) + text
    return (head, tail) if weights else head + tail


def gguf(shape=(32, 4), words=3, whole=True):
    """A q8_0 tensor and a small float32 one. Unless `whole`, gives the header and the file's size."""

    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    values = {
        "general.architecture": struct.pack("<I", 8) + text("llama"),
        "llama.block_count": struct.pack("<II", 4, 2),
        "llama.rope.freq_base": struct.pack("<If", 6, 1e4),
        "tokenizer.ggml.tokens": struct.pack("<IIQ", 9, 8, words)
        + b"".join(text(f"w{n}") for n in range(words)),
        "tokenizer.ggml.scores": struct.pack("<IIQ", 9, 6, words) + bytes(4 * words),
    }
    head = struct.pack("<4sIQQ", b"GGUF", 3, 2, len(values))
    head += b"".join(text(name) + stored for name, stored in values.items())
    head += text("output_norm.weight") + struct.pack("<IQIQ", 1, 8, 0, 0)
    head += text("token_embd.weight") + struct.pack("<I2QIQ", 2, *shape, 8, 32)
    head += bytes(-len(head) % 32)
    size = len(head) + 32 + math.prod(shape) // 32 * 34
    return head.ljust(size, b"\1") if whole else (head, size)


def paddle(operator="relu", target=4):
    """A graph of one operator whose kernel is for `target` (2 x86, 4 arm, 18 nnadapter), and one weight."""
    builder = flatbuffers.Builder()

    def table(fields):
        builder.StartObject(max(fields) + 1)
        for position, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(position, offset, 0)
        return builder.EndObject()

    def one(item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    text = builder.CreateString
    kernel = table({0: text("__@kernel_type_attr@__"), 4: text(f"{operator}/def/{target}/1/1")})
    block = table({3: one(table({0: text(operator), 3: one(kernel)}))})
    builder.Finish(table({0: one(block)}))
    graph = bytes(builder.Output())
    weights = struct.pack("<4HI2I16x", 0, 0, 6, 1, 16, 20, 4)
    return struct.pack("<H16sQ", 2, b"v2.12", len(graph)) + graph + weights


EVERY_FORMAT = {
    "onnx": float_onnx().SerializeToString(),
    "axmodel": axmodel(),
    "aipu": aipu(),
    "thinker": thinker(),
    "tflite": tflite(),
    "paddle": paddle(),
    "rknn": rknn(),
    "gguf": gguf(),
}
