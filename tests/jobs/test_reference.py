"""Raw outputs against a reference, and accuracy on a labelled set."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from PIL import Image

from tests.support.boards import Dropbear
from tests.support.boards.base import SMALL_DISK
from tests.support.browser import open_page
from tests.support.starter_models import COLOURS
from tests.support.workspace import CLASSES, TINY, scripted


def detector(path, second):
    nodes = [helper.make_node("Relu", ["x"], ["boxes"]), helper.make_node(second, ["x"], ["scores"])]
    x, *outputs = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, 4]) for n in ("x", "boxes", "scores")
    )
    graph = helper.make_graph(nodes, "detector", [x], outputs)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), path)


def test_every_output_is_held_against_a_model_or_golden_tensors(ws):
    suites = ws.write("suites/keep", "").parent
    x = np.array([[1, -2, 3, 4]], np.float32)
    np.save(suites / "x.npy", x)
    detector(suites / "good.onnx", "Neg")
    detector(suites / "bad.onnx", "Abs")
    np.savez(suites / "golden.npz", scores=-x, boxes=x.clip(0))
    np.savez(suites / "scaled.npz", scores=-2 * x, boxes=x.clip(0))
    np.savez(suites / "near.npz", scores=-x * 1.0001, boxes=x.clip(0))
    references = {
        "model": {"model": "good.onnx", "exact": True},
        "other": {"model": "bad.onnx"},
        "golden": {"golden": "golden.npz", "exact": True},
        "scaled": {"golden": "scaled.npz"},
        "near": {"golden": "near.npz"},
        "inexact": {"golden": "near.npz", "exact": True},
        "few": {"golden": "x.npy"},
    }
    common = {"model": "good.onnx", "inputs": "x.npy", "targets": "b"}
    ws.suite(
        printed=scripted(
            ": {input}; echo took 1 ms", inputs="x.npy", expect={"reference": {"golden": "x.npy"}}
        ),
        **{name: {**common, "expect": {"reference": reference}} for name, reference in references.items()},
    )
    outcome = ws.run()
    assert {case["benchmark"] for case in outcome.cases.values() if case["status"] == "passed"} == {
        "model",
        "golden",
        "near",
    }
    assert {check["name"]: check["passed"] for check in outcome.named("scaled")["checks"]} == {
        "max_error": False,
        "min_cosine": True,
    }
    assert "gave 2 output tensors, and the other side 1" in outcome.named("few")["reason"]
    assert "no raw outputs" in outcome.named("printed")["reason"]


def test_accuracy_its_drop_from_the_reference_and_the_photos_got_wrong(ws):
    for name in ("red", "green", "grey"):
        folder = ws.write(f"suites/set/{name}/notes.txt", "not a photo").parent
        for number in range(20):
            Image.new("RGB", (8, 8), tuple(value + number // 4 for value in COLOURS[name])).save(
                folder / f"{number}.png"
            )
    expect = {
        "accuracy": {"dataset": "set", "min_top1": "90%", "max_drop": 0.01},
        "reference": {
            "model": TINY["model"],
            "min_cosine": -1,
            "max_error": 9,
        },
    }
    targets = ["b", {"board": "b", "name": "bgr", "preprocess": {"order": "bgr"}}]
    ws.suite(m={**TINY, "expect": expect, "targets": targets})
    outcome = ws.run()
    right, bgr = outcome.cases.values()
    assert (right["status"], right["accuracy"]["top1"], right["accuracy"]["images"]) == ("passed", 1, 60)
    accuracy = bgr["accuracy"]
    assert (bgr["status"], accuracy["wrong"], round(accuracy["drop"], 3)) == ("failed", 20, 0.333)
    assert accuracy["top1_interval"][0] < 2 / 3 < accuracy["top1_interval"][1]
    assert {(m["expected"]["label"], m["got"]["label"]) for m in accuracy["mistakes"]} == {("red", "blue")}
    with open_page(ws.root / outcome.result["report"]) as page:
        assert "red/0.png" in page.text_content("body")


def test_a_set_larger_than_the_boards_disk_goes_in_batches(ws, tmp_path):
    lines = []
    for number in range(30):
        ws.write(f"suites/{number}.bin", f"class {number % 3} 1\n" + f"{number:9}\n" * 20_000)
        lines.append(f"{number}.bin {number % 3 if number else 9}")
    ws.write("suites/list.txt", "\n".join(lines))
    with Dropbear(tmp_path / "board", disk=2 << 20) as board:
        ws.boards(b={"type": "linux", **board.inventory, "workdir": f"{SMALL_DISK}/farm"})
        ws.suite(
            m=scripted(
                "head -n 1 {input}", parse={"topk": CLASSES}, inputs="1.bin", expect={"accuracy": "list.txt"}
            )
        )
        case = ws.run().only
    assert (case["status"], case["accuracy"]["images"], case["accuracy"]["wrong"]) == ("passed", 30, 1)
    assert case["accuracy"]["top5"] is None
