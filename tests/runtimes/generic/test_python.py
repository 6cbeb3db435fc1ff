"""The pushed script, with the real ONNX Runtime and LiteRT."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from farm.runtimes.generic import onboard
from tests.support.lite_model import lite_model
from tests.support.workspace import TINY


def test_the_script_is_python_36_and_stands_alone():
    tree = ast.parse(Path(onboard.__file__).read_text(), feature_version=(3, 6))
    imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in tree.body if isinstance(node, ast.ImportFrom)}
    assert imported <= {"gc", "importlib", "json", "os", "sys", "time", "typing"}


def test_onnxruntime_times_each_iteration_and_proves_where_it_ran(ws):
    targets = [{"board": "b", "backend": ["cpu", "npu"], "tool": sys.executable}]
    ws.suite(m={**TINY, "warmup": 2, "repeat": 7, "runs": 2, "expect": {"top1": "brown"}, "targets": targets})
    cpu, npu = ws.run().cases.values()
    conditions = cpu["conditions"]
    assert (cpu["status"], cpu["placement"], cpu["topk"][0]["label"]) == ("passed", "cpu", "brown")
    assert (len(cpu["samples_ms"]), len(cpu["runs_ms"]), conditions["repeat"]) == (
        14,
        2,
        {"asked": 7, "done": 7},
    )
    assert conditions["load_ms"] > 0 and conditions["first_inference_ms"] not in (None, *cpu["samples_ms"])
    assert conditions["facts"]["executed by"] == "CPUExecutionProvider"
    assert (npu["status"], npu["placement"]) == ("failed", "cpu")


def test_weights_beside_the_model_are_pushed_and_a_missing_library_is_the_labs_fault(ws):
    path = ws.write("suites/big.onnx", "")
    onnx.save(
        onnx.load(TINY["model"]), path, save_as_external_data=True, location="big.data", size_threshold=0
    )
    ws.write("suites/bare-python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare = {"board": "b", "name": "bare", "files": "bare-python", "tool": "bare-python"}
    ws.suite(m={**TINY, "model": path, "targets": ["b", bare]})
    outcome = ws.run()
    assert outcome.statuses == {"m[b-cpu]": "passed", "m[b-cpu-bare]": "error"}
    assert "No module named 'numpy'" in outcome.cases["m[b-cpu-bare]"]["reason"]


def test_litert_returns_quantised_outputs_and_xnnpack_is_the_cpu(ws):
    ws.write("suites/m.tflite", "").write_bytes(lite_model("ADD", quantised=True))
    np.save(ws.root / "suites/x.npy", np.array([[0.5, 2.0, -1.0, 0.0]], np.float32))
    target = {
        "board": "b",
        "runtime": "litert",
        "backend": ["cpu", "npu"],
        "options": {"delegate": "/none.so"},
    }
    ws.suite(m={"model": "m.tflite", "inputs": "x.npy", "targets": [target]})
    cpu, npu = ws.run().cases.values()
    assert [(item["index"], item["score"]) for item in cpu["topk"]] == [(1, 4), (0, 1), (3, 0), (2, -2)]
    assert (cpu["status"], cpu["placement"], len(cpu["samples_ms"])) == ("passed", "cpu", 10)
    assert (npu["status"], npu["placement"]) == ("failed", "cpu")
    assert "the delegate did not load" in npu["notes"][0]


@pytest.mark.parametrize(("operators", "counts"), [(["ADD", "ADD"], (1, 0)), (["ADD", "FLOOR_MOD"], (1, 1))])
def test_delegated_nodes_are_counted_on_a_really_delegated_graph(operators, counts):
    interpreter = Interpreter(model_content=lite_model(*operators))
    outputs = [item["index"] for item in interpreter.get_output_details()]
    assert onboard.count_delegate_nodes(interpreter._get_ops_details(), outputs) == (0, 2)
    interpreter.allocate_tensors()  # applies XNNPACK, the one delegate that a computer has
    assert onboard.count_delegate_nodes(interpreter._get_ops_details(), outputs) == counts


def test_a_provider_that_is_available_but_takes_no_node_is_no_proof(tmp_path):
    request = {"engine": "onnxruntime", "model": str(TINY["model"]), "backend": "npu", "threads": 1}
    request |= {"providers": ["AzureExecutionProvider"], "provider_options": {}, "output": str(tmp_path)}
    request |= {"warmup": 0, "repeat": 1, "inputs": []}
    subprocess.run(
        [sys.executable, "-P", onboard.__file__, json.dumps(request)], check=True, capture_output=True
    )
    nodes = json.loads((tmp_path / onboard.REPORT_NAME).read_text())["nodes"]
    assert (nodes["accelerated"], nodes["by"]) == (0, ["CPUExecutionProvider"])
