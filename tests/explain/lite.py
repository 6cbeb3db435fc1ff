"""A TensorFlow Lite network of YOLO's blocks, its int8 copy, and a delegate that gets it wrong."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from tests.support import need

SIDE, WIDTH = 12, 8
_OPS = ("CONV_2D", "LOGISTIC", "MUL", "ADD")


def _made(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


def silu_network(blocks=3, seed=0):
    """A stem, then residual blocks of convolution, sigmoid, product and sum, then a head."""
    random = np.random.default_rng(seed)
    tensors, operators, buffers = [], [], [_made("Buffer")]

    def tensor(name, shape, values=None):
        if values is not None:
            buffers.append(_made("Buffer", data=np.frombuffer(values.astype("float32").tobytes(), "uint8")))
        tensors.append(
            _made("Tensor", name=name, shape=shape, buffer=0 if values is None else len(buffers) - 1)
        )
        return len(tensors) - 1

    def apply(op, name, inputs, options=None, **fields):
        output = tensor(name, [1, SIDE, SIDE, WIDTH])
        operators.append(_made("Operator", opcodeIndex=_OPS.index(op), inputs=inputs, outputs=[output]))
        if options:
            operators[-1].builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operators[-1].builtinOptions = _made(options, **fields)
        return output

    def conv(name, source, gain=1.0):
        shape = [WIDTH, 3, 3, tensors[source].shape[-1]]
        kernel = tensor(f"{name}/kernel", shape, random.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape))
        bias = tensor(f"{name}/bias", [WIDTH], random.normal(0, 0.1, WIDTH))
        return apply("CONV_2D", name, [source, kernel, bias], "Conv2DOptions", strideH=1, strideW=1)

    x = conv("stem", tensor("image", [1, SIDE, SIDE, 3]), 2)
    for block in range(blocks):
        y = conv(f"block{block}/conv", x, min(1, 2 / np.sqrt(blocks)))
        gate = apply("LOGISTIC", f"block{block}/sigmoid", [y])
        y = apply("MUL", f"block{block}/silu", [y, gate], "MulOptions")
        x = apply("ADD", f"block{block}/sum", [x, y], "AddOptions")
    graph = _made("SubGraph", inputs=[0], outputs=[conv("head", x)], tensors=tensors, operators=operators)
    numbers = [getattr(schema.BuiltinOperator, op) for op in _OPS]
    codes = [_made("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number) for number in numbers]
    return packed(_made("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers))


def noise(count, seed=0):
    return list(np.random.default_rng(seed).uniform(-1, 1, (count, 1, SIDE, SIDE, 3)).astype("float32"))


def quantised(model, ends="int8"):
    """By LiteRT's own quantiser."""
    from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper

    calibrator = CalibrationWrapper(model, [], [])
    calibrator.Prepare()
    for image in noise(16):
        calibrator.FeedTensor([image])
    types = [np.dtype(name).num for name in (ends, ends, "int8", "int32")]
    return calibrator.QuantizeModel(*types[:2], False, *types[2:], False, False)


def unpacked(model):
    return flatbuffer_utils.read_model_from_bytearray(bytearray(model))


def packed(model):
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def tensor_indices(model):
    return {tensor.name.decode(): at for at, tensor in enumerate(unpacked(model).subgraphs[0].tensors)}


def build_delegate(folder):
    need(shutil.which("cc"), "gcc")
    library, source = folder / "libfaulty.so", Path(__file__).with_name("faulty_delegate.c")
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-o", library, source, "-lm"], check=True)
    return library
