"""Damage in the words of the tools that the table's own stand-in does not speak, each with a healthy twin."""

import sys

import numpy as np
import pytest
from onnx import helper

from tests.runtimes.described.test_tools import HAILORTCLI
from tests.runtimes.generic import networks
from tests.support import ROOT
from tests.support.workspace import Workspace

# What sed does to hailortcli's output.
HAILO = {
    "healthy": "",
    "no-time": "/Latency/d",
    "zero": "s/3.25/0.00/",
    "not-a-time": "s/3.25 ms/NaN (err)/",
    "slow": "s/3.25/9.75/",
    "no-rate": "/FPS/d",
    "low-rate": "s/450.50/150.00/",
    "silent": "d",
}
TRTEXEC = ("healthy", "no-time", "zero", "not-a-time", "slow", "zeros", "nan", "crash", "refused")
OPENVINO = ("healthy", "fallback", "auto-on-cpu", "zeros", "nan", "shuffled", "stale", "slow", "crash")
TOOLS = {"hailortcli": HAILO, "trtexec": TRTEXEC, "openvino": OPENVINO}
CELLS = [f"{tool}-{damage}" for tool, damages in TOOLS.items() for damage in damages]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("tools"))
    nodes = [helper.make_node("Add", ["x", "x"], ["doubled"]), helper.make_node("Neg", ["x"], ["negated"])]
    networks.save(ws.root / "suites/net.onnx", nodes, {"x": [1, 4]}, {"doubled": [1, 4], "negated": [1, 4]})
    values = np.float32([[1, 2, 3, 4]])
    np.save(ws.root / "suites/x.npy", values)
    np.savez(ws.root / "suites/golden.npz", doubled=2 * values, negated=-values)
    ws.write("suites/net.hef", "a model")
    healthy = ws.write("healthy", HAILORTCLI)
    hailo = {
        "runtime": "hailortcli",
        "model": "net.hef",
        "tool": ws.write("hailortcli", f'#!/bin/sh\n{healthy} "$@" | sed -e "$HARM"\n'),
        "expect": {"max_ms": 5, "metrics": {"throughput": {"min": 400}}},
    }
    stand_in = f'#!/bin/sh\nexec {sys.executable} -S {ROOT}/tests/support/tools/trtexec.py "$@"\n'
    jetson = {
        "runtime": "trtexec",
        "model": "net.onnx",
        "inputs": "x.npy",
        "tool": ws.write("trtexec", stand_in),
        "expect": {"max_ms": 5, "reference": {"golden": ["golden.npz"]}},
    }
    networks.save(ws.root / "suites/one.onnx", nodes[:1], {"x": [1, 4]}, {"doubled": [1, 4]})
    np.save(ws.root / "suites/y.npy", -values)
    for name, sign in (("x", 1), ("y", -1)):
        np.save(ws.root / f"suites/doubled-{name}.npy", 2 * sign * values)
    library = ws.copy(ROOT / "tests/support/tools/openvino.py", "library/openvino.py").parent
    intel = {
        "runtime": "openvino",
        "model": "one.onnx",
        "inputs": ["x.npy", "y.npy"],
        "task": "tensor",
        "tool": sys.executable,
        "warmup": 0,
        "repeat": 3,
        "expect": {"max_ms": 200, "reference": {"golden": ["doubled-x.npy", "doubled-y.npy"]}},
    }
    builds = {"BUILDS": ws.root / "builds", "NAME": "net"}
    targets = [hailo | {"env": {"HARM": harm}} for harm in HAILO.values()]
    targets += [jetson | {"env": builds | {"TRAP": trap.removeprefix("healthy")}} for trap in TRTEXEC]
    targets += [intel | {"env": {"PYTHONPATH": library, "TRAP": trap}} for trap in OPENVINO]
    pairs = zip(CELLS, targets, strict=True)
    ws.suite(**{cell: {"targets": [{"board": "b", "backend": "npu"} | target]} for cell, target in pairs})
    return ws.run()


@pytest.mark.parametrize("cell", CELLS)
def test_only_the_healthy_twin_passes(run, cell):
    case = run.named(cell)
    assert case["status"] == ("passed" if cell.endswith("healthy") else "failed"), case["reason"]
