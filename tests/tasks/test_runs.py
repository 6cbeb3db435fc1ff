"""Detectors and wake words through the `farm` command."""

import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from farm.config.inputs import Sample
from tests.support import ROOT
from tests.support import starter_models as blocks
from tests.support.blocks import BLOCKS, write_set
from tests.support.workspace import Workspace, scripted
from tests.tasks.support import save_graph, task_of, write_wav

ON_THE_HOST = {"warmup": 0, "repeat": 1, "regression": "off", "targets": "b"}
PRINTED_BOX = r"(?P<label>\w+ block) (?P<score>\S+) (?P<x0>\d+) (?P<y0>\d+) (?P<x1>\d+) (?P<y1>\d+)"


def with_gains(path, gains):
    """The starter's detector, with each class's score multiplied."""
    model = blocks.detector()
    (last,) = [item for item in model.graph.initializer if list(item.dims) == [3, 3]]
    last.CopyFrom(onnx.numpy_helper.from_array(np.diag(np.float32(gains)), last.name))
    onnx.save(model, path)


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("detect"))
    suites = ws.root / "suites"
    write_set(suites / "coco", 9)
    with_gains(suites / "blind.onnx", [0, 0, 0])
    with_gains(suites / "no_blue.onnx", [1, 1, 0])
    (fed,) = task_of(preprocess={**BLOCKS["preprocess"], "size": 160}).feed(Sample.of(BLOCKS["inputs"][0]))
    np.save(
        suites / "golden.npy",
        onnxruntime.InferenceSession(BLOCKS["model"]).run(None, {"image": fed.raw()})[0],
    )
    known = [{"label": name, "box": box} for name, box in blocks.BLOCKS.items()]
    ws.write("suites/golden.json", json.dumps([{"name": "blocks.png", "boxes": known}]))
    expect = {
        "objects": known,
        "reference": {"model": BLOCKS["model"]},
        "accuracy": {
            "dataset": "coco/instances.json",
            "images": "coco/images",
            "min_map": "80%",
            "max_drop": "1%",
        },
    }
    common = BLOCKS | ON_THE_HOST
    lines = "; ".join(f"echo {name} 0.9 {' '.join(map(str, box))}" for name, box in blocks.BLOCKS.items())
    ws.suite(
        right=common | {"expect": expect},
        blind=common | {"expect": expect, "model": "blind.onnx"},
        no_blue=common | {"expect": expect, "model": "no_blue.onnx"},
        golden=common | {"expect": {"reference": {"golden": "golden.npy", "exact": True}}},
        saved=common | {"expect": {"reference": {"golden": "golden.json"}}, "model": "no_blue.onnx"},
        printed=scripted(f": {{input}}; {lines}", parse={"box": PRINTED_BOX})
        | {key: BLOCKS[key] for key in ("inputs", "labels")}
        | {"expect": {"objects": known, "reference": {"golden": "golden.json"}}},
    )
    return ws, ws.run()


def failed(case):
    return {check["name"] for check in case["checks"] if check["passed"] is False}


@pytest.mark.parametrize("name", ["right", "golden", "printed"])
def test_a_sound_detector_passes_with_its_boxes_in_the_photos_pixels(detectors, name):
    case = detectors[1].named(name)
    assert (case["status"], case["task"], case["answer"], case["topk"]) == (
        "passed",
        "detect",
        "right",
        [],
    ), case["reason"]
    assert {box["label"]: tuple(box["box"]) for box in case["inputs"][0]["boxes"]} == blocks.BLOCKS


def test_map_is_a_metric_and_classes_meet_categories_by_name(detectors):
    case = detectors[1].named("right")
    assert (
        case["metrics"]["map50"]["value"] == pytest.approx(1) and case["metrics"]["map"]["better"] == "higher"
    )
    found = [case["dataset"][key] for key in ("samples", "worst", "reference_map")]
    assert found == [9, [], case["metrics"]["map"]["value"]]


def test_zeroed_class_scores_fail_every_check_on_the_answer(detectors):
    case = detectors[1].named("blind")
    assert failed(case) == {"objects", "reference", "min_map", "max_drop"}
    assert case["metrics"]["map"]["value"] == 0 and len(case["inputs"][0]["missed"]) == 3


def test_the_worst_photos_come_first_with_what_was_missed(detectors):
    ws, outcome = detectors
    case = outcome.named("no_blue")
    assert case["metrics"]["map50"]["value"] == pytest.approx(2 / 3)
    worst = case["dataset"]["worst"]
    assert {box["label"] for photo in worst for box in photo["missed"]} == {"blue block"}
    found = [len(photo["boxes"]) for photo in worst]
    assert found == sorted(found) and found[0] < found[-1]
    for photo in (worst[0], case["inputs"][0]):
        assert Image.open(ws.reports / outcome.result["run"] / photo["thumbnail"]).size == (320, 200)
    assert "blue block at [230, 90, 300, 180] was missed" in outcome.named("saved")["reason"]


def test_compare_holds_the_npus_boxes_against_the_cpus(ws):
    def side(backend, x):
        line = f": {{input}}; echo took 2 ms red block 0.9 {x} 0 {x + 50} 50; echo on {backend.upper()}"
        parse = {"mean": r"took (\S+) ms", "npu": "on NPU", "box": PRINTED_BOX}
        return scripted(line, parse=parse, backend=backend)["targets"]

    inputs = {"inputs": BLOCKS["inputs"]}
    ws.suite(
        **{
            name: inputs | {"targets": side("cpu", 0) + side("npu", x)}
            for name, x in (("near", 2), ("far", 99))
        }
    )
    outcome = ws.job("compare")
    assert [name for name, status in outcome.statuses.items() if status != "passed"] == ["far[b-npu]"]
    assert "2 of 2 boxes have no match" in outcome.cases["far[b-npu]"]["reason"]


def test_the_starters_detection_example_passes(ws):
    ws.boards(here={"type": "host"})
    shutil.copytree(
        ROOT / "suites", ws.root / "suites", ignore=lambda _, names: {n for n in names if n.endswith(".yaml")}
    )
    ws.copy(ROOT / "suites/detect.yaml", "suites/detect.yaml")
    case = ws.run().only
    assert (case["status"], case["answer"], case["warnings"]) == ("passed", "right", [])


def test_a_silenced_wake_word_fails_its_score_and_warns_without_one(ws):
    def wake_word(gain):
        nodes = [("Mul", ["loudness", "gain"], "a"), ("Sub", ["a", "bias"], "b"), ("Sigmoid", ["b"], "y")]
        save_graph(
            ws.root / "suites/wake.onnx", nodes, {"loudness": [1, 1]}, {"y": [1, 1]}, gain=gain, bias=8
        )

    write_wav(ws.root / "suites/alexa.wav", np.sin(np.arange(1600)) / 2)
    write_wav(ws.root / "suites/hello.wav", np.zeros(1600))
    ws.write(
        "suites/features.py",
        "import soundfile\ndef loudness(path):\n    return soundfile.read(path)[0].std()",
    )
    common = ON_THE_HOST | {"model": "wake.onnx", "inputs": ["alexa.wav", "hello.wav"]}
    common["preprocess"] = {"function": "features.py:loudness"}
    score = {"alexa.wav": {"min": 0.9}, "hello": {"max": 0.1}}
    ws.suite(scored=common | {"expect": {"score": score}}, bare=common, idle=common | {"expect": {"top1": 0}})
    wake_word(40)
    assert set(ws.run().statuses.values()) == {"passed"}
    wake_word(0)
    outcome = ws.run()
    scored, bare, idle = map(outcome.named, ("scored", "bare", "idle"))
    assert (
        scored["status"] == "failed"
        and "alexa.wav: the score is 0.0003354, under its min" in scored["reason"]
    )
    for case in (bare, idle):
        said = " ".join(case["warnings"])
        assert case["status"] == "passed" and "from 0.998 to 0.000335" in said and "hello" not in said
    assert (bare["task"], bare["topk"]) == ("tensor", []) and "top1 cannot fail" in " ".join(idle["warnings"])


def test_open_sides_are_timed_at_the_size_given_or_not_at_all(ws):
    shape = ["n", 3, "h", "w"]
    save_graph(ws.root / "suites/open.onnx", [("Relu", ["x"], "y")], {"x": shape}, {"y": shape})
    write_wav(ws.root / "suites/a.wav", np.zeros(99))
    np.savez(ws.root / "suites/a.npz", x=[1])
    common = ON_THE_HOST | {"model": "open.onnx"}
    ws.suite(
        sized=common | {"preprocess": {"size": 64}},
        shaped=common | {"shapes": {"x": [2, 3, 8, 8]}},
        open=common,
        passed_on=scripted("head -c 4 {input} | grep -qE 'RIFF|PK' && echo took 1 ms", model="open.onnx")
        | {"inputs": ["a.wav", "a.npz"]},
    )
    outcome = ws.run()
    fed = [outcome.named(name)["conditions"]["fed_shapes"] for name in ("sized", "shaped")]
    assert fed == [{"x": [1, 3, 64, 64]}, {"x": [2, 3, 8, 8]}]
    assert (
        outcome.named("open")["status"] == "failed"
        and "shapes: {x: [1, 3, N, N]}" in outcome.named("open")["reason"]
    )
    assert outcome.named("passed_on")["status"] == "passed"
