"""Outputs that nobody asked for are looked at, and none can come from an earlier launch."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.runtimes.generic import networks
from tests.support import samples
from tests.support.workspace import Workspace, scripted

# Saves NaN as benchmark_model would.
SAVES_NAN = r"""#!/bin/sh
for flag; do case $flag in
    --help) echo --output_filepath; exit ;;
    --output_filepath=*) printf '\0\0\300\177%.0s' 1 2 3 4 >"${flag#*=}" ;;
esac; done
echo count=1 curr=900; echo count=1 curr=800
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("evidence"))
    suites, ends = ws.root / "suites", ({"x": [1, 4]}, {"y": [1, 4]})
    quotient = helper.make_node("Div", ["x", "x"], ["y"])
    root = [helper.make_node("Sub", ["low", "x"], ["t"]), helper.make_node("Sqrt", ["t"], ["y"])]
    low = helper.make_node("Constant", [], ["low"], value_float=-1.0)
    networks.save(suites / "dead.onnx", [low, *root], *ends)
    networks.save(suites / "normalising.onnx", [quotient], *ends)
    future = onnx.load(networks.binarizer(suites / "sound.onnx"))
    future.opset_import[1].version = 99
    onnx.save(future, suites / "future.onnx")
    (suites / "float.tflite").write_bytes(samples.tflite_chain("ADD", scale=None))
    for name in ("first", "second"):
        np.save(suites / f"{name}.npy", np.float32([[1, 2, 3, 4]]) * len(name))
    only_first = (
        "case {input} in first*) cp {input} result.bin;; esac; cp result.bin {output}; echo took 1 ms"
    )
    tool = {"runtime": "benchmark_model", "tool": ws.write("tool", SAVES_NAN)}
    ws.suite(
        **{
            name: {"model": f"{name}.onnx", "targets": "b"}
            for name in ("dead", "normalising", "sound", "future")
        },
        vendor={"model": "float.tflite", "targets": [{"board": "b", **tool}]},
        stale=scripted(only_first, board="b", inputs=["first.npy", "second.npy"], task="tensor"),
    )
    return ws.run()


def test_a_model_that_gives_nan_for_any_input_fails(run):
    assert run.named("dead")["status"] == "failed" and "'y' is NaN" in run.named("dead")["reason"]
    assert (run.named("sound")["status"], run.named("sound")["warnings"]) == ("passed", [])


@pytest.mark.parametrize("name", ["normalising", "vendor"])
def test_nan_for_one_synthetic_input_warns(run, name):
    assert run.named(name)["status"] == "passed" and "NaN" in run.named(name)["warnings"][0]


def test_an_input_cannot_pass_on_the_result_of_the_one_before(run):
    assert run.named("stale")["status"] == "failed" and "wrote no result" in run.named("stale")["reason"]


def test_a_model_that_does_not_load_is_not_blamed_on_our_profile(run):
    reason = run.named("future")["reason"]
    assert "till opset" in reason and "lower opset" in reason and "profile" not in reason
