"""A workspace whose board runs a small .tflite under the faulty delegate."""

import sys
from pathlib import Path

import numpy as np

from tests.explain import lite


class DelegateLab:
    def __init__(self, ws, board=None, model=None, image=None):
        self.ws, suites = ws, ws.root / "suites"
        stand_in = Path(__file__).with_name("benchmark_model.py")
        tool = ws.write("tools/benchmark_model", f'#!/bin/sh\nexec "{sys.executable}" "{stand_in}" "$@"\n')
        model = model or lite.quantised(lite.silu_network())
        self.indices = lite.tensor_indices(model)
        suites.mkdir()
        lite.build_delegate(suites)
        (suites / "net.tflite").write_bytes(model)
        (suites / "float.tflite").write_bytes(lite.silu_network())
        np.save(suites / "x.npy", lite.noise(1, seed=5)[0] if image is None else image)
        traits = {
            "accelerators": ["libfaulty.so"],
            "tools": {"litert": sys.executable, "benchmark_model": tool},
        }
        ws.boards(b=({"type": "linux", **board.inventory} if board else ws.local("b")) | traits)

    def benchmark(self, wrong=None, *, fused=False, runtime="litert", **keys):
        """`wrong` names the tensor that the delegate halves."""
        fault = {"tensor": self.indices[wrong], "fused": int(fused)} if wrong else {}
        options = {"delegate": "./libfaulty.so", "delegate_options": fault}
        target = {
            "board": "b",
            "backend": "npu",
            "runtime": runtime,
            "files": "libfaulty.so",
            "options": options,
        }
        return {
            "model": "net.tflite",
            "inputs": "x.npy",
            "repeat": 1,
            "regression": "off",
            "targets": [target],
            **keys,
        }

    def explain(self, *fault, **keys):
        self.ws.suite(net=self.benchmark(*fault, **keys))
        outcome = self.ws.job("explain", "net[b-npu]")
        (found,) = outcome.result["explanations"]
        return outcome.code, found
