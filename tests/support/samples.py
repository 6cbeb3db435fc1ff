"""Small model files, written with each format's own library where there is one."""

import base64
import struct

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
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


def tflite(custom=None):
    """One int8 fully connected layer, or one custom operator in its place."""

    def tensor(name, shape, scale, zero_point, buffer=0):
        steps = _filled(schema.QuantizationParametersT, scale=[scale], zeroPoint=[zero_point])
        kind = schema.TensorType.INT8
        return _filled(schema.TensorT, name=name, shape=shape, type=kind, buffer=buffer, quantization=steps)

    code = schema.BuiltinOperator.CUSTOM if custom else schema.BuiltinOperator.FULLY_CONNECTED
    graph = _filled(
        schema.SubGraphT,
        tensors=[
            tensor("x", [1, 4], 0.5, -128),
            tensor("w", [3, 4], 0.1, 0, 1),
            tensor("y", [1, 3], 0.25, 7),
        ],
        inputs=[0],
        outputs=[2],
        operators=[_filled(schema.OperatorT, inputs=[0, 1, -1], outputs=[2])],
    )
    model = _filled(
        schema.ModelT,
        version=3,
        description="a converter",
        operatorCodes=[
            _filled(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, customCode=custom)
        ],
        subgraphs=[graph],
        buffers=[schema.BufferT(), _filled(schema.BufferT, data=np.ones(12, "uint8"))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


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
}
