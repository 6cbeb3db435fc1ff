"""Real ONNX Runtime. Each loss is many times any noise, so a busy computer cannot change a verdict."""

import numpy
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.workspace import Workspace


def save(path, side=1, heavy=None):
    """Spreads its input over a square, passes that through one more operator, and sums it up."""
    nodes = [helper.make_node("Expand", ["x", "shape"], ["square"], "spread")]
    if heavy:
        nodes.append(helper.make_node(heavy, ["square", "square"], ["product"], "heavy"))
    nodes.append(helper.make_node("ReduceSum", [nodes[-1].output[0]], ["y"], "total"))
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1])] for name in "xy")
    graph = helper.make_graph(
        nodes, "net", *ends, [numpy_helper.from_array(numpy.array([side, side]), "shape")]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


@pytest.fixture(scope="module")
def second_night(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("real"))
    ws.boards(pc={"type": "host", "regression": "fail", "throttling": "warn", "workdir": ws.root / "pc"})
    counts = {"slow": {"warmup": 1, "repeat": 5}, "large": {"warmup": 0, "repeat": 1}}
    ws.suite(
        **{
            name: {**count, "ab_timeout": 1e-9, "targets": [{"board": "pc", "model": f"{name}.onnx"}]}
            for name, count in counts.items()
        }
    )
    slow, large = (ws.root / f"suites/{name}.onnx" for name in counts)
    save(slow, 640)
    save(large)
    assert ws.run().code == 0
    save(slow, 640, "MatMul")
    save(large, 4000)
    return ws.run()


def test_an_added_layer_fails_the_next_run_and_is_named(second_night):
    case = second_night.named("slow")
    assert (second_night.code, case["status"], case["trend"]["verdict"]) == (1, "failed", "regressed")
    assert "heavy (MatMul) was added" in case["reason"] and "changed: model slow.onnx" in case["reason"]
    assert "heavy" in [layer["name"] for layer in case["layers"]]


def test_a_model_that_holds_much_more_memory_fails_on_it(second_night):
    case = second_night.named("large")
    (check,) = [check for check in case["checks"] if check["metric"] == "peak_memory"]
    assert (check["passed"], case["metrics"]["peak_memory"]["trend"]["verdict"]) == (False, "regressed")
    assert "peak_memory regressed" in case["reason"]
