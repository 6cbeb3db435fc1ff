"""The Ethos-U and Neutron delegates, with stand-ins for the tools on one virtual board."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support import rack, samples
from tests.support.scene import ALL_PHOTOS, SIDE, Results, lay_out, trap

BOARDS = ("a93", "a95")
LABEL_IMAGE = {"runtime": "label_image"}
DETECTOR = {
    "files": "found.bin",
    "env": {"OUTPUTS": "found.bin"},
    "model": "detector.tflite",
    "preprocess": {},
    "output": {},
    "detect": {"decoder": "ssd"},
    "expect": {"objects": [{"label": "red", "box": [4, 3, 12, 9]}]},
}
TARGETS = {
    "classifier": ALL_PHOTOS,
    "detector": DETECTOR,
    "cached": {"board": "a93", "options": {"delegate_options": {"cache_file_path": "graphs"}}},
    "fused": trap("partial"),
    "fallback": trap("refused"),
    "busy": trap("busy"),
    "no-driver": trap("no-npu", board="a93"),
    "no-device": trap("invoke", board="bare"),
    "broken": trap("invoke", board="a95"),
    "label_image": LABEL_IMAGE,
    "label_image-fallback": trap("refused", **LABEL_IMAGE),
}


def detector():
    """A model that takes a photo, and whose outputs have no shape in the file, as an SSD's have none."""
    model, builder = (
        schema.ModelT.InitFromPackedBuf(samples.tflite_detector(detections=1)),
        flatbuffers.Builder(),
    )
    (graph,) = model.subgraphs
    graph.inputs = [0]
    graph.tensors[0].shape, graph.tensors[0].type = [1, SIDE, SIDE, 3], schema.TensorType.UINT8
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("imx9"))
    (folder / "detector.tflite").write_bytes(detector())
    # One box, its class, its score, and the count.
    np.array([0.25, 0.25, 0.75, 0.75, 1, 0.9, 1], "f").tofile(folder / "found.bin")
    with rack.imx8mp(folder) as board:
        boards = {name: board | {"type": f"imx{name[1:]}", "npu_device": "/dev/null"} for name in BOARDS}
        boards["bare"] = board | {"type": "imx95"}
        targets = {name: {"board": BOARDS} | target for name, target in TARGETS.items()}
        return Results(folder, boards, targets, **rack.TFLITE)


@pytest.mark.parametrize(
    ("board", "library"), [("a93", "libethosu_delegate"), ("a95", "libneutron_delegate")]
)
def test_the_type_chooses_the_delegate(results, board, library):
    assert results.passed(f"classifier[{board}-npu]")["placement"] == "npu"
    assert f"--external_delegate_path=/usr/lib/{library}.so" in results.log(f"classifier[{board}-npu]")


@pytest.mark.parametrize("board", BOARDS)
def test_a_detector_gives_its_boxes_and_its_timing(results, board):
    case = results.passed(f"detector[{board}-npu]")
    assert (case["inputs"][0]["boxes"][0]["box"], case["latency_ms"]["mean"]) == ([4, 3, 12, 9], 3)


@pytest.mark.parametrize("board", BOARDS)
def test_one_node_of_many_is_no_fallback_and_none_is(results, board):
    fused = results.passed(f"fused[{board}-npu]")
    assert (fused["placement"], fused["conditions"]["facts"]["nodes delegated"]) == ("partial", 1)
    for name in ("fallback", "label_image-fallback"):
        results.assert_stopped(f"{name}[{board}-npu]", "failed", "CPU fallback")


def test_the_node_count_lets_label_image_prove_placement(results):
    assert [results.passed(f"label_image[{board}-npu]")["placement"] for board in BOARDS] == [
        "npu",
        "partial",
    ]


def test_a_busy_or_missing_npu_is_the_labs_fault_and_another_failure_is_not(results):
    for name in ("busy[a93-npu]", "busy[a95-npu]", "no-driver"):
        results.assert_stopped(name, "error", "busy or missing")
    results.assert_stopped("no-device", "error", "there is no /dev/neutron0")
    results.assert_stopped("broken", "failed", "failed to invoke")


def test_the_ethos_u_gets_a_folder_for_its_cache_that_outlives_the_launch(results):
    assert "cache_file_path:.kept/graphs/" in results.log("cached")
    results.passed("cached")
