"""Small ONNX models."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, weights=None):
    """`inputs` and `outputs` give each float tensor's shape, and `weights` each constant's."""
    random = np.random.default_rng(0)
    values = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in side.items()]
        for side in (inputs, outputs)
    ]
    constants = [
        numpy_helper.from_array(random.normal(0, 0.2, shape).astype(np.float32), name)
        for name, shape in (weights or {}).items()
    ]
    graph = helper.make_graph(nodes, path.stem, *values, constants)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.ml", 1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return path


def convolutions(path, *, split=False, width=16, side=32):
    """`split` puts an operator that no accelerator takes between the two convolutions."""
    middle = {"op_type": "Binarizer", "domain": "ai.onnx.ml"} if split else {"op_type": "Identity"}
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["t1"], name="stem"),
        helper.make_node("Relu", ["t1"], ["t2"], name="stem_relu"),
        helper.make_node(inputs=["t2"], outputs=["t3"], name="middle", **middle),
        helper.make_node("Conv", ["t3", "w2"], ["t4"], name="head"),
        helper.make_node("GlobalAveragePool", ["t4"], ["t5"], name="pool"),
        helper.make_node("Flatten", ["t5"], ["y"]),
    ]
    weights = {"w1": (width, 3, 3, 3), "w2": (width, width, 3, 3)}
    return save(path, nodes, {"x": [1, 3, side, side]}, {"y": [1, width]}, weights)


def binarizer(path):
    node = helper.make_node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml")
    return save(path, [node], {"x": [1, 4]}, {"y": [1, 4]})


def sum_and_difference(path):
    nodes = [
        helper.make_node("Add", ["a", "b"], ["sum"]),
        helper.make_node("Sub", ["a", "b"], ["difference"]),
    ]
    shape = ["batch", "length"]
    return save(path, nodes, {"a": shape, "b": shape}, {"sum": shape, "difference": shape})
