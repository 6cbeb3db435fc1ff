"""LiteRT's real interpreter, with an external delegate of our own that takes float ADD nodes."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import need
from tests.support.lite_model import lite_model
from tests.support.workspace import Workspace

MODELS = {"whole": ("ADD", "ADD"), "split": ("ADD", "MUL", "ADD"), "none": ("MUL", "MUL")}


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("delegate"))


@pytest.fixture(scope="module")
def outcome(ws):
    need(shutil.which("cc"), "gcc")
    library = ws.root / "libadder.so"
    source = Path(__file__).with_name("adder_delegate.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    for name, operators in MODELS.items():
        ws.write(f"suites/{name}.tflite", "").write_bytes(lite_model(*operators))
    np.save(ws.root / "suites/x.npy", np.array([[1, 3, 2, 0]], np.float32))

    def benchmark(model, board="named", **options):
        target = {"board": board, "runtime": "litert", "backend": "npu", "inputs": "x.npy"}
        options = {"delegate": library, "delegate_options": options}
        return {"targets": [target | {"model": f"{model}.tflite", "options": options}]}

    cache = {"cache_file_path": ws.root / "graph"}
    ws.boards(named=ws.local("named", accelerators=["libadder.so"]), plain=ws.local("plain"))
    ws.suite(
        whole=benchmark("whole", **cache) | {"runs": 2},
        split=benchmark("split", **cache),
        none=benchmark("none"),
        unnamed=benchmark("whole", board="plain"),
        incomplete=benchmark("whole", refuse="libdriver.so: cannot open shared object file"),
        busy=benchmark("whole", refuse="open: Device or resource busy"),
    )
    return ws.run()


@pytest.mark.parametrize(
    ("name", "status", "placement"),
    [
        ("whole", "passed", "npu"),
        ("split", "passed", "partial"),
        ("none", "failed", "cpu"),
        ("unnamed", "passed", "unknown"),
    ],
)
def test_placement_follows_the_nodes_that_it_took(outcome, name, status, placement):
    case = outcome.named(name)
    assert (case["status"], case["placement"]) == (status, placement), case["reason"]


def test_the_delegate_gives_the_answer(outcome):
    assert [(item["index"], item["score"]) for item in outcome.named("split")["topk"][:2]] == [
        (1, 21),
        (2, 10),
    ]


def test_a_timed_run_names_what_stayed_on_the_cpu(outcome):
    layers = [
        (layer["name"], layer["op"], layer["on"], layer["ms"]) for layer in outcome.named("split")["layers"]
    ]
    assert sorted(layers) == [
        ("t1", "ADD", "npu", None),
        ("t2", "MUL", "cpu", None),
        ("t3", "ADD", "npu", None),
    ]


def test_an_unknown_delegate_says_how_to_vouch_for_it(outcome):
    assert "`accelerators`" in " ".join(outcome.named("unnamed")["notes"])


def test_each_model_has_a_graph_cache_of_its_own(outcome, ws):
    assert len(list(ws.root.glob("graph.*"))) == 2
    assert not (ws.root / "graph").exists()


@pytest.mark.parametrize(
    ("name", "reason"), [("busy", "resource busy"), ("incomplete", "needs libdriver.so")]
)
def test_a_busy_npu_or_a_missing_driver_library_is_the_labs_fault(outcome, name, reason):
    assert (outcome.named(name)["status"], reason in outcome.named(name)["reason"]) == ("error", True)
