"""A model's precision tells its weights from its activations."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from farm.formats.inspect import inspect_model
from farm.formats.vet import float_hint
from tests.support import samples

WEIGHTS = helper.make_node("DequantizeLinear", ["w", "s"], ["wd"])
PRODUCT = helper.make_node("MatMul", ["x", "wd"], ["y"])
ROUNDED = [
    helper.make_node("QuantizeLinear", ["x", "s", "z"], ["xq"]),
    helper.make_node("DequantizeLinear", ["xq", "s", "z"], ["xd"]),
    WEIGHTS,
    helper.make_node("MatMul", ["xd", "wd"], ["y"]),
]
DYNAMIC = [
    helper.make_node("DynamicQuantizeLinear", ["x"], ["xq", "xs", "xz"]),
    helper.make_node("MatMulInteger", ["xq", "w", "xz"], ["y"]),
]
PACKED = [helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", bits=4)]


def product(nodes, stored=TensorProto.INT8, zero="int8"):
    ends = [[samples.value(name, TensorProto.FLOAT, [1, 4])] for name in "xy"]
    model = samples.onnx_model(nodes, *ends, {"s": np.array(0.1, "float32"), "z": np.array(0, zero)})
    model.graph.initializer.append(
        onnx.TensorProto(name="w", data_type=stored, dims=[4, 4], raw_data=bytes(16))
    )
    helper.set_model_props(model, {"character": " a\n" * 3000})
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("model", "precision", "is_float"),
    [
        (product(ROUNDED), "int8", False),
        (product(ROUNDED, TensorProto.INT4), "int4 weights, int8 activations", False),
        (product(ROUNDED, zero="uint16"), "int8 weights, int16 activations", False),
        (product([WEIGHTS, PRODUCT]), "int8 weights, fp32 activations", True),
        (product(DYNAMIC), "int8 weights, fp32 activations", True),
        (product(PACKED, TensorProto.UINT8), "int4 weights, fp32 activations", True),
        (samples.tflite(), "int8", False),
        (samples.tflite(activations=None), "int8 weights, fp32 activations", True),
        (samples.tflite_chain("ADD", scale=None), "fp32", True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_precision(saved, model, precision, is_float):
    info = inspect_model(saved(model))
    assert (info.precision, bool(float_hint(info))) == (precision, is_float)


def test_onnx_metadata_is_kept_whole(saved):
    assert inspect_model(saved(product(ROUNDED))).metadata == {"character": " a\n" * 3000}


@pytest.mark.parametrize("operator", ["NeutronGraph", "NeutronOp"])
def test_both_of_neutrons_operators_name_it(saved, operator):
    assert inspect_model(saved(samples.tflite(operator))).target == "Neutron NPU"
