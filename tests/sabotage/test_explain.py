"""The table's rows for `farm explain`, which holds a board's outputs against the host's CPU.

It launches once, on one input, and judges no figure, so it has a table of its own.
"""

from contextlib import nullcontext

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from farm.explain.cpu import run_here
from tests.sabotage.lab import MODEL, Lab
from tests.sabotage.table import DAMAGE, FAILS, OPEN, PASSES, modules

modules("tests.sabotage")
SPECIMENS = modules("tests.sabotage.specimens")
WRONG = ("zeros", "nan", "stale", "shuffled", "transposed", "cut_short", "scaled", "doubled")
CANNOT_LOOK = ("empty", "fallback", "fallback_to_gpu", "killed_tool", "full_board", "full_host")
CELLS = [
    *(("detect", name, FAILS) for name in WRONG),
    *((task, "doubled", FAILS) for task in SPECIMENS if task != "detect"),
    *(("classify", name, OPEN) for name in CANNOT_LOOK),
    *((task, "zeros", PASSES) for task in SPECIMENS),  # the healthy twins
]


def make_runnable(path, outputs):
    """Each output gets a layer that gives the healthy answer. A rewritten file keeps the graph's name."""
    model = onnx.load(path)
    graph = model.graph
    graph.name, model.ir_version, model.opset_import[0].version = model.doc_string, 8, 17
    graph.ClearField("node")
    graph.node.append(helper.make_node("Shape", ["photo"], ["batch"], end=1))
    for name, array in outputs.items():
        values = array.astype(np.float32) if array.dtype.kind == "f" else array
        graph.initializer.append(numpy_helper.from_array(values, f"healthy {name}"))
        graph.node.append(helper.make_node("Expand", [f"healthy {name}", "batch"], [name]))
    onnx.save(model, path)


@pytest.mark.parametrize(("task", "damage", "right"), CELLS)
def test_damage(tmp_path, monkeypatch, task, damage, right):
    specimen, is_twin = SPECIMENS[task], right == PASSES
    lab = Lab(
        tmp_path / "lab", monkeypatch, getattr(specimen, "TASK", task), specimen, DAMAGE[damage], is_twin
    )
    monkeypatch.setattr("farm.jobs.explain.case.HostCpu", lambda _: nullcontext(run_here))
    monkeypatch.setattr("farm.jobs.explain.case.Inquiry._room", lambda _: 1 << 30)
    lab.leave_out_pytest()
    lab.suite(inputs=["0.png"])
    lab.sabotage()
    make_runnable(lab.root / MODEL, lab.specimen.outputs(0))
    forms = {"exit code": lab.command("explain", "net"), "JSON": lab.result["exit_code"], "page": lab.page()}
    assert forms == dict.fromkeys(forms, right), lab.said.getvalue()
    assert bool(lab.result["explanations"][0]["suspect"]) == (right == FAILS)
