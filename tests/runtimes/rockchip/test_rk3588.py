"""`rknn_benchmark`, installed on a board with Dropbear, and pushed to one over adb."""

import numpy as np
import pytest

from tests.support import farm_json, rack
from tests.support.samples import rknn
from tests.support.scene import (
    ALL_PHOTOS,
    COLOURS,
    RED,
    SIDE,
    Results,
    boxes,
    counts,
    lay_out,
    logits,
    trap,
    write_workspace,
)

IMAGE = {"image": [1, 3, SIDE, SIDE]}
CLASSIFIER = {"model": "net.rknn", "preprocess": {"mean": 100, "std": 50}}
GRIDS = (8, 4, 2)
HEADS = {
    f"{grid_number}{part}": [1, size, grid, grid]
    for grid_number, grid in enumerate(GRIDS)
    for part, size in {"a": 64, "b": 8, "c": 1}.items()
}
DETECTOR = {
    "model": "yolo.rknn",
    "files": ["heads"],
    "env": {"HEADS": "heads"},
    "preprocess": {"letterbox": 114},
    "detect": {"decoder": "yolov8"},
    "expect": {"objects": [{"label": "red", "box": [5, 3, 13, 9]}]},
}
TARGETS = {
    "classifier": ALL_PHOTOS,
    "long-warmup": {"warmup": 8, "inputs": [], "expect": {}},
    "cores": {"sweep": {"options.core_mask": [1, 7]}},
    "detector": DETECTOR,
    "not-normalising": {"model": "plain.rknn", "preprocess": {"std": 255}},
    "two-inputs": {
        "model": "two.rknn",
        "inputs": [{"name": "pair", "files": {"state": "state.npy", "image": "red.png"}}],
        "expect": {"top1": RED, "reference": {"golden": ["pair.npz"], "exact": True}},
    },
    "channels-first": {"model": "plain.rknn", "preprocess": {}, "inputs": ["planes.npy"]},
    "partial": trap("partial", profile=True),
    "no-table": trap("no-table"),
    "no-table-but-required": trap("no-table", expect={"placement": "npu"}),
    **{name: trap(name) for name in ("cpu", "flicker", "warmup", "silent", "not-saved", "new-model")},
    **{name: trap(name) for name in ("no-driver", "busy", "old-driver")},
    "other-chip": {"model": "rk3566.rknn"},
}


def lay_out_models(folder):
    classes = {"scores": [1, 8]}
    models = {
        "net": rknn("rk3588", IMAGE, classes, mean=[100] * 3, std=[50] * 3),
        "rk3566": rknn("rk3566", IMAGE, classes, mean=[100] * 3, std=[50] * 3),
        "plain": rknn("rk3588", IMAGE, classes),
        "two": rknn("rk3588", IMAGE | {"state": [1, 2]}, classes | {"echoed": [1, 2]}, std=[255]),
        "yolo": rknn("rk3588", {"image": [1, 3, 64, 64]}, HEADS),
        "yolo3566": rknn("rk3566", {"image": [1, 3, 64, 64]}, HEADS),
    }
    for name, data in models.items():
        (folder / f"{name}.rknn").write_bytes(data)
    np.save(folder / "state.npy", np.array([[0.25, 0.5]], "float32"))
    np.save(
        folder / "planes.npy", np.float32(COLOURS["red"]).repeat(SIDE * SIDE).reshape(IMAGE["image"]) / 255
    )
    np.savez(
        folder / "pair.npz", scores=np.float32([logits(*COLOURS["red"])]), echoed=np.float32([[63, 127]])
    )
    save_heads(folder / "heads")
    return folder


def save_heads(folder):
    """Rockchip's nine outputs of YOLOv8, with one red box: [20, 20, 52, 44] of the 64-pixel input."""
    heads = {name: np.zeros(shape, "float32") for name, shape in HEADS.items()}
    for side, cells in enumerate([2, 1, 2, 2]):
        heads["0a"][0, 16 * side + cells, 3, 4] = 50
    heads["0b"][0, RED, 3, 4] = heads["0c"][0, 0, 3, 4] = 0.875
    folder.mkdir()
    for name, values in heads.items():
        np.save(folder / f"{name}.npy", values)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = lay_out_models(lay_out(tmp_path_factory.mktemp("rockchip")))
    with rack.rk3588(folder) as board:
        yield folder, {"rk": board | {"workdir": "/tmp/it's #1 $(farm)"}}


@pytest.fixture(scope="module")
def results(lab):
    return Results(*lab, TARGETS, **CLASSIFIER)


def test_a_classifier_is_timed_without_the_warm_ups_or_the_logging(results):
    case = results.passed("classifier")
    assert (case["samples_ms"], counts(case), case["placement"]) == ([4] * 4, (5, 4), "npu")
    assert [entry["topk"][0]["score"] for entry in case["inputs"]] == [100, 110, 90]
    assert case["metrics"]["npu_memory"]["value"] == 2.5
    assert "throughput" not in case["metrics"]
    assert case["conditions"]["versions"]["runtime"] == "0.0.1"
    assert "has its own compiled in" in results.notes("classifier")


def test_a_longer_warm_up_is_made_of_dropped_runs(results):
    assert counts(results.passed("long-warmup")) == (8, 4)


def test_the_core_mask_can_be_swept(results):
    swept = {case["id"]: case for case in results.values() if case["benchmark"] == "cores"}.values()
    assert {case["conditions"]["facts"]["core_mask"]: case["latency_ms"]["median"] for case in swept} == {
        1: 4,
        7: 2,
    }


def test_split_heads_become_boxes(results):
    assert boxes(results.passed("detector")) == [[(RED, pytest.approx([5, 3, 13, 9], abs=0.01))]]


@pytest.mark.parametrize("name", ["not-normalising", "channels-first"])
def test_floats_reach_the_tool_with_their_channels_last(results, name):
    assert results.passed(name)["topk"][0]["score"] == pytest.approx(100, abs=1)


def test_each_input_is_fed_and_each_output_comes_back(results):
    assert "exact" in [check["name"] for check in results.passed("two-inputs")["checks"]]


def test_placement_and_layers_come_from_the_runtimes_table(results):
    case = results.passed("partial")
    assert [(layer["name"], layer["ms"], layer["on"]) for layer in case["layers"]] == [
        ("/stem", 3, "npu"),
        ("/head", 1, "cpu"),
    ]
    assert (case["placement"], case["metrics"]["cpu_share"]["value"]) == ("partial", 0.25)
    assert "not on the NPU: 1 Softmax" in results.notes("partial")
    assert results.passed("no-table")["placement"] == "unknown"


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("cpu", "failed", "CPU fallback"),
        ("no-table-but-required", "failed", "placement"),
        ("flicker", "failed", "top-1 is 5 (blue)"),
        ("warmup", "failed", "rknn run error -1"),
        ("silent", "failed", "no `Avg Time` line"),
        ("not-saved", "failed", "no output for scores"),
        ("new-model", "failed", "Invalid RKNN model version 9"),
        ("other-chip", "failed", "rk3566"),
        ("no-driver", "error", "failed to open rknpu module"),
        ("busy", "error", "missing, busy"),
        ("old-driver", "error", "do not match"),
    ],
)
def test_traps(results, name, status, reason):
    results.assert_stopped(name, status, reason)


def test_a_model_for_another_chip_is_never_launched(results):
    assert results["other-chip"]["log"] is None or "rknn_benchmark" not in results.log("other-chip")


def test_compare_and_accept(lab):
    folder, boards = lab
    on_cpu = {
        "backend": "cpu",
        "runtime": "command",
        "model": None,
        "command": "echo took 40 ms class 1",
        "parse": {"mean": r"took (\d+) ms", "topk": r"class (?P<index>\d+)"},
    }
    suite = write_workspace(folder, boards, {"net": [CLASSIFIER, on_cpu]})
    code, compared = farm_json("compare", suite, cwd=folder)
    assert (code, [pair["speedup"] for pair in compared["comparisons"]]) == (0, [pytest.approx(10)])
    code, accepted = farm_json("accept", "rk", suite, "--serial", "RK-0001", cwd=folder)
    assert (code, accepted["verdict"]) == (0, "ACCEPT"), accepted["acceptance"]


def test_over_adb_with_the_tool_pushed(tmp_path):
    tool = {"files": ["rknn_benchmark_Linux"]}
    targets = {
        "classifier": tool,
        "detector": DETECTOR | {"model": "yolo3566.rknn", "files": ["heads", *tool["files"]]},
        "cpu": trap("cpu", **tool),
        "busy": trap("busy", **tool),
        "no-tool": {},
    }
    with rack.rk3566_on_adb(lay_out_models(lay_out(tmp_path))) as board:
        results = Results(tmp_path, {"rk": board}, targets, **CLASSIFIER | {"model": "rk3566.rknn"})
    assert [results[name]["status"] for name in targets] == ["passed", "passed", "failed", "error", "error"]
