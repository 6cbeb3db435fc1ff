import os
import shutil
import sys
from pathlib import Path

import pytest

from farm.config.board import Board
from farm.config.board_types import with_chip_rules
from farm.config.case import Case
from farm.config.suite import Target
from farm.runner.workspace import load_workspace
from farm.toolchains.build import build_model
from tests.support import samples, write, write_yaml

PULSAR2_CONFIG = """
    {
      // "calibration_dataset": "an/old/one.tar",
      "model_type": "ONNX",
      "quant": {"input_configs": [{"tensor_name": "input", "calibration_dataset": "./photos"}]} // the end
    }
"""
AIPU_CONFIG = """
    [Common]
    mode = run
    [Parser]
    input_data_format = NCHW
    detection_postprocess =
    input_model = ./net.pb
    input_shape = [1, 3, 2, 2]
    output = logits
    [AutoQuantizationTool]
    calibration_data = ./data.npy
    calibration_label = ./labels.npy
    [GBuilder]
    inputs = not/here.bin
    outputs = result.bin
    target = Z1_0701
"""


def case_for(build, chip=None, backend="npu", **settings):
    """A case that is never run, on a board with this chip."""
    board = with_chip_rules(Board(type="linux", name="b", chip=chip))
    target = Target(board="b", build=build, **settings)
    return Case("net[b]", "net", board, backend, "command", target, (), Path("suite.yaml"), 1)


class Lab:
    """A workspace whose name needs quoting, with source models and the stand-ins for the vendors' tools."""

    def __init__(self, root):
        self.root = root
        self.suites, self.bin, self.cache = root / "suites", root / "bin", root / "reports" / "builds"
        shutil.copytree(Path(__file__).parent / "standins", self.bin)
        write(self.bin / "version", "3.4")
        write(self.suites / "config" / "pulsar2.json", PULSAR2_CONFIG)
        write(self.suites / "config" / "aipu.cfg", AIPU_CONFIG)
        for name in ("photos/a.jpg", "photos/b.jpg", "data.npy", "labels.npy"):
            write(self.suites / name, name)
        (self.suites / "net.onnx").write_bytes(samples.axmodel())
        (self.suites / "net.pb").write_bytes(samples.aipu())
        self.boards(here={"type": "host"})

    def boards(self, **boards):
        write_yaml(self.root / "devices" / "lab.yaml", {"boards": boards})

    def suite(self, **targets):
        benchmarks = {name: {"targets": [{"board": "here"} | target]} for name, target in targets.items()}
        write_yaml(self.suites / "suite.yaml", {"benchmarks": benchmarks})

    def case(self, build, **target):
        self.suite(net={"build": build, **target})
        return load_workspace(self.root / "devices", [self.suites / "suite.yaml"]).cases[0]

    def build(self, **build):
        return build_model(self.case(build), self.cache)

    @property
    def compiles(self):
        path = self.root / "compiles"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def bare_lab(tmp_path, monkeypatch):
    """The stand-ins are not on PATH."""
    lab = Lab(tmp_path / "it's a $(lab)")
    monkeypatch.setenv("COMPILES", str(lab.root / "compiles"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.defpath]))
    return lab


@pytest.fixture
def lab(bare_lab, monkeypatch):
    monkeypatch.setenv("PATH", str(bare_lab.bin), prepend=os.pathsep)
    return bare_lab
