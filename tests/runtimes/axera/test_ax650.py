"""AXera's tools, on OpenSSH."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from tests.support import rack, write
from tests.support.samples import onnx_model, value
from tests.support.scene import (
    ALL_PHOTOS,
    BLUE,
    COLOURS,
    DETECTED,
    RED,
    SIDE,
    Results,
    boxes,
    counts,
    lay_out,
    logits,
    trap,
)

SAMPLE = {"runtime": "ax_sample"}
TARGETS = {
    "cores": {"options": {"vnpu": "BigLittle", "affinity": "0b110"}},
    "header": {"model": "net.axmodel", "preprocess": {"order": "bgr"}, "env": {"TENSOR": "images_0"}},
    "two-inputs": {
        "model": "two.axmodel",
        "inputs": [{"name": "pair", "files": {"state": "state.npy", "images:0": "red.png"}}],
        "preprocess": {"order": "bgr"},
        "env": {"TENSOR": "images_0", "SECOND": "state"},
        "expect": {"top1": RED, "reference": {"golden": ["pair.npz"], "exact": True}},
    },
    "one-output": {"model": "net.axmodel", "env": {"TENSOR": "images_0", "TRAP": "one-output"}},
    "accuracy": {"inputs": [], "expect": {"accuracy": {"dataset": "set.txt", "min_top1": 1}}},
    "wrong-order": {"preprocess": {"size": SIDE, "order": "rgb"}},
    "wrong-size": {"preprocess": {"size": 8}},
    "warmup": trap("warmup"),
    "first-not-saved": trap("save", **ALL_PHOTOS),
    "hang": trap("hang", timeout=1),
    "no-tool": {"tool": "/nowhere/ax_run_model"},
    "sample": SAMPLE | ALL_PHOTOS,
    "detector": SAMPLE | DETECTED | {"tool": "/opt/bin/ax_yolov8"},
    "detector-unasked": SAMPLE | {"tool": "/opt/bin/ax_yolov8"},
    "sample-crop": SAMPLE | {"inputs": ["dot.png"]},
    "sample-silent": trap("silent", **SAMPLE),
    "sample-size": SAMPLE | {"preprocess": {"size": 8}},
    "sample-crash": trap("crash", **SAMPLE),
}


def axmodel(*more_inputs):
    """Its classes come first, though their file's name sorts last."""
    outputs = [value("scores:0", TensorProto.FLOAT, [1, 8]), value("features", TensorProto.FLOAT, [1, 2])]
    node = helper.make_node("neu mode", ["images:0"], [output.name for output in outputs])
    inputs = [value("images:0", TensorProto.UINT8, [1, SIDE, SIDE, 3]), *more_inputs]
    return onnx_model([node], inputs, outputs, producer_name="Pulsar2").SerializeToString()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("ax650"))
    (folder / "net.axmodel").write_bytes(axmodel())
    (folder / "two.axmodel").write_bytes(axmodel(value("state", TensorProto.UINT8, [1, 2])))
    np.save(folder / "state.npy", np.array([[11, 13]], "uint8"))
    golden = {"scores:0": [logits(*COLOURS["red"])], "features": [[11, 13]]}
    np.savez(folder / "pair.npz", **{name: np.array(values, "float32") for name, values in golden.items()})
    write(folder / "set.txt", "".join(f"{name}.png {name}\n" for name in COLOURS))
    dot = Image.new("RGB", (SIDE, SIDE), COLOURS["blue"])
    dot.putpixel((SIDE // 2, SIDE // 2), COLOURS["red"])
    dot.save(folder / "dot.png")
    with rack.ax650(folder) as board:
        return Results(folder, {"ax": board | rack.ODD_WORKDIR}, TARGETS, **rack.AXMODEL)


def test_the_timed_launch_is_on_record_with_its_header(results):
    case = results.passed("cores")
    assert (case["placement"], counts(case), case["latency_ms"]["mean"]) == ("npu", (2, 4), 0.625)
    facts, versions = case["conditions"]["facts"], case["conditions"]["versions"]
    assert (facts["vnpu"], facts["affinity"], facts["cmm_bytes"]) == ("BigLittle", "0b110", 123456)
    assert [versions[name] for name in ("tool", "engine", "compiler")] == [
        "0.0.2",
        "V0.1 Jan 1 10:20:30",
        "0.0 stand-in",
    ]


def test_the_models_header_names_the_files(results):
    assert results.passed("header")["topk"][0] == {"index": RED, "label": "red", "score": 100}


def test_the_npus_memory_is_a_metric_and_one_over_the_latency_is_not(results):
    metrics = results.passed("cores")["metrics"]
    assert metrics["npu_memory"]["value"] == pytest.approx(123456 / 2**20)
    assert "throughput" not in metrics


def test_each_input_goes_by_its_name_and_each_output_comes_back(results):
    assert "exact" in [check["name"] for check in results.passed("two-inputs")["checks"]]


def test_a_detectors_sample_gives_boxes_in_the_photos_pixels(results):
    assert boxes(results.passed("detector")) == [[(RED, [4, 3, 12, 9])], [(BLUE, [4, 3, 12, 9])], []]


def test_an_accuracy_set_is_fed_in_one_launch(results):
    assert results.passed("accuracy")["accuracy"]["images"] == 3
    assert results.log("accuracy").count("-l list.txt") == 1


def test_the_samples_fixed_warm_up_is_on_record(results):
    assert counts(results.passed("sample")) == (5, 4)
    assert "fixed warm-up of 5" in results.notes("sample")


def test_the_samples_own_crop_lands_on_the_same_pixels(results):
    assert results.passed("sample-crop")["topk"][0]["score"] == 100


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("wrong-order", "failed", "top-1 is 5 (blue)"),
        ("wrong-size", "failed", "Feed stimulus failed"),
        ("warmup", "failed", "Run model in warmup failed"),
        ("first-not-saved", "failed", "Save stimulus failed"),
        ("one-output", "failed", "saved only scores_0.bin"),
        ("detector-unasked", "failed", "printed boxes; set task: detect"),
        ("hang", "failed", "1 s"),
        ("no-tool", "error", "/nowhere/ax_run_model"),
        ("sample-silent", "failed", "no `Repeat N times` line"),
        ("sample-size", "failed", "input data size is not matched"),
        ("sample-crash", "failed", "SIGSEGV"),
    ],
)
def test_traps(results, name, status, reason):
    results.assert_stopped(name, status, reason)
