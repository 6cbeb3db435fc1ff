"""The pushed script, with the real ONNX Runtime and LiteRT."""

import ast
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from farm.runtimes.generic import onboard
from farm.runtimes.generic.onboard import measure
from tests.support.lite_model import lite_model
from tests.support.workspace import TINY


@pytest.mark.parametrize(
    "path", sorted(Path(onboard.__file__).parent.glob("*.py")), ids=lambda path: path.stem
)
def test_the_script_is_python_36_and_stands_alone(path):
    tree = ast.parse(path.read_text(), feature_version=(3, 6))
    imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in tree.body if isinstance(node, ast.ImportFrom) and not node.level}
    assert imported <= sys.stdlib_module_names - {"dataclasses", "__future__"}


def test_onnxruntime_times_each_iteration_and_proves_where_it_ran(ws):
    targets = [{"board": "b", "backend": ["cpu", "npu", "gpu"], "tool": sys.executable}]
    ws.suite(m={**TINY, "warmup": 2, "repeat": 7, "runs": 2, "expect": {"top1": "brown"}, "targets": targets})
    cpu, npu, gpu = ws.run().cases.values()
    assert gpu["reason"].startswith("CPU fallback") and "not the GPU" in gpu["reason"]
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
    assert 20 < cpu["metrics"]["peak_memory"]["value"] < 500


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
    ws.suite(m={"model": "m.tflite", "inputs": "x.npy", "profile": True, "targets": [target]})
    cpu, npu = ws.run().cases.values()
    assert [(item["index"], item["score"]) for item in cpu["topk"]] == [(1, 4), (0, 1), (3, 0), (2, -2)]
    assert (cpu["status"], cpu["placement"], len(cpu["samples_ms"])) == ("passed", "cpu", 10)
    assert (npu["status"], npu["placement"]) == ("failed", "cpu")
    assert "the delegate did not load" in npu["notes"][0]
    assert (cpu["warnings"], cpu["notes"]) == ([], ["litert cannot time its layers; benchmark_model can"])


def test_the_timed_span_leaves_out_the_warm_up(monkeypatch):
    engine = Mock(request={"warmup": 3, "repeat": 5, "profile": False}, **{"nodes.return_value": []})
    monkeypatch.setattr(measure, "uptime", lambda: engine.invoke.call_count)
    assert measure.time_loop(engine, [])["span"] == [3, 8]
