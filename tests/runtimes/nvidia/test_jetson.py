"""`trtexec`, with a stand-in for the tool."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

from farm.config.board_types import built_in_types
from tests.runtimes.generic import networks
from tests.support import ROOT, write
from tests.support.workspace import Workspace

NPU = {"backend": "npu"}
TARGETS = {
    "gpu": {
        "inputs": ["a.npy", "b.npy"],
        "runs": 2,
        "expect": {"reference": {"model": "net.onnx", "exact": True}},
    },
    "dla": NPU,
    "partial": NPU | {"profile": True},
    "refused": NPU,
    "no-dla": NPU,
    "crash": {},
    "nan": {},
    "ready": NPU | {"model": "net.engine"},
}


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("jetson"))
    nodes = [helper.make_node("Add", ["x", "x"], ["doubled"]), helper.make_node("Neg", ["x"], ["negated"])]
    networks.save(ws.root / "suites/net.onnx", nodes, {"x": [1, 4]}, {"doubled": [1, 4], "negated": [1, 4]})
    for name, values in {"a": [1, 2, 3, 4], "b": [8, 7, 6, 5]}.items():
        np.save(ws.root / f"suites/{name}.npy", np.float32([values]))
    ws.write("suites/net.engine", "an engine")
    ws.write(
        "bin/trtexec", f'#!/bin/sh\nexec {sys.executable} -S {ROOT}/tests/support/tools/trtexec.py "$@"\n'
    )
    ws.write("bin/nvpmodel", "#!/bin/sh\necho 'NV Power Mode: MAXN'\n")
    env = {"PATH": f"{ws.root}/bin:{os.environ['PATH']}", "BUILDS": ws.root / "builds"}
    ws.boards(b=ws.local("b", env=env) | {"type": "jetson", "tools": {"trtexec": "trtexec"}})
    traps = {name: {"NAME": name, "TRAP": "" if name in ("gpu", "dla") else name} for name in TARGETS}
    shared = {"board": "b", "model": "net.onnx", "warmup": 1, "repeat": 5}
    ws.suite(**{name: {"targets": [shared | {"env": traps[name]} | own]} for name, own in TARGETS.items()})
    return ws


@pytest.fixture(scope="module")
def run(ws):
    return ws.run()


def test_the_gpu_gives_times_without_the_warm_up_and_outputs_in_the_models_order(run):
    case = run.named("gpu")
    assert (case["id"], case["status"], case["answer"]) == ("gpu[b-gpu]", "passed", "right"), case["reason"]
    assert (case["samples_ms"], case["metrics"]["throughput"]["value"]) == ([4] * 10, 250)
    assert case["conditions"]["versions"]["power mode"] == "MAXN"


def test_placement_comes_from_the_builds_log(run):
    verdicts = [
        (run.named(name)["status"], run.named(name)["placement"])
        for name in ("dla", "partial", "refused", "ready")
    ]
    assert verdicts == [("passed", "npu"), ("passed", "partial"), ("failed", "gpu"), ("passed", "unknown")]


def test_layers_have_their_times_and_units(run, ws):
    layers = json.loads(ws.stored(run, run.named("partial")["profile"]))
    assert [(one["name"], one["ms"], one["on"]) for one in layers] == [("stem", 3, "npu"), ("head", 1, "gpu")]


def test_failures(run):
    assert run.named("no-dla")["status"] == "error" and "no such DLA core" in run.named("no-dla")["reason"]
    assert run.named("crash")["status"] == "failed"
    assert "NaN" in run.named("nan")["warnings"][0]


def test_an_engine_is_built_once_until_tensorrt_changes(run, ws):
    def builds():
        return (ws.root / "builds").read_text().split().count("dla")

    assert ws.run("-k", "dla and not no").named("dla")["placement"] == "npu" and builds() == 1
    ws.run("-k", "dla and not no", env={"RELEASE": "100300"})
    assert builds() == 2


def test_the_driver_probe_reads_the_release_of_l4t(tmp_path):
    release = write(tmp_path / "release", "# R35 (release), REVISION: 4.1, GCID: 1, BOARD: t186ref\n")
    probe = built_in_types()["jetson"].chip_rules.probes.driver.replace("/etc/nv_tegra_release", str(release))
    assert subprocess.check_output(probe, shell=True, text=True) == "L4T 35.4.1\n"
