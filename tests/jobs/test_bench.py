"""`farm bench`, from an empty folder."""

import shutil
import sys
from itertools import product

import numpy as np
import pytest
from PIL import Image

from farm.errors import UsageError
from farm.formats.inspect import inspect_model
from farm.jobs.bench.files import BenchFiles, BenchRequest
from farm.runner.workspace import load_workspace
from tests.support import farm_json, run_farm, samples, shared_file, write, write_yaml
from tests.support.boards import Dropbear
from tests.support.lite_model import lite_model
from tests.support.workspace import CAT, TINY


@pytest.fixture
def folder(tmp_path):
    (empty := tmp_path / "empty").mkdir()
    shutil.copy(TINY["model"], empty / "net.onnx")
    (empty / "net.tflite").write_bytes(lite_model("ADD"))
    return empty


@pytest.fixture
def address(tmp_path):
    with Dropbear(tmp_path / "board", no_password=True) as board:
        board.install("/usr/local/bin/python3", f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        yield f"root@127.0.0.1:{board.port}"


def test_one_model_on_this_computer(folder):
    done = run_farm("bench", "net.onnx", cwd=folder)
    assert done.returncode == 0, done.stderr
    assert all(part in done.stdout for part in (" ms ", "peak_memory", "cpu", "slowest layers", "made up"))
    code, result = farm_json("bench", "net.tflite", cwd=folder)
    assert (code, result["kind"], result["cases"][0]["conditions"]["runtime"]) == (0, "bench", "litert")
    assert sorted(path.name for path in folder.iterdir()) == ["net.onnx", "net.tflite", "reports"]
    assert farm_json("history", cwd=folder)[1]["series"] == []


def test_a_class_is_shown_for_an_array_and_not_for_a_synthetic_input(folder):
    shape = [side or 1 for side in inspect_model(folder / "net.onnx").inputs[0].shape]
    np.save(folder / "x.npy", np.random.default_rng(0).random(shape, np.float32))
    assert farm_json("bench", "net.onnx", "--input", "x.npy", cwd=folder)[1]["cases"][0]["topk"]
    assert not farm_json("bench", "net.onnx", cwd=folder)[1]["cases"][0]["topk"]


def test_over_ssh_and_saved_for_the_nightly(folder, address):
    assert farm_json("bench", "net.tflite", "--on", address, cwd=folder)[0] == 0
    assert "ssh-" in (folder / "reports/.farm/known_hosts").read_text()
    code, result = farm_json("bench", "net.onnx", "--on", address, "--input", CAT, "--save", cwd=folder)
    (case,) = result["cases"]
    assert (code, case["conditions"]["transport"]) == (0, "ssh") and case["layers"]
    assert case["topk"] == case["inputs"][0]["topk"] == [] and "--mean and --std" in case["notes"][-1]
    code, nightly = farm_json("run", cwd=folder)
    assert (code, [one["id"] for one in nightly["cases"]]) == (0, [case["id"]])


def test_several_models_boards_and_thread_counts(folder, address):
    here = {"type": "host", "setup": "./setup.sh"}
    write_yaml(folder / "devices/lab.yaml", {"boards": {"desk": here}})
    write(folder / "devices/setup.sh", "#!/bin/sh\necho image-7\n").chmod(0o755)
    words = ("net.onnx", "net.tflite", "--on", "desk", "--on", address, "--threads", "2", "--threads", "1")
    code, result = farm_json("bench", *words, cwd=folder)
    found = {
        (c["benchmark"], c["conditions"]["transport"], c["conditions"]["threads"]) for c in result["cases"]
    }
    assert (code, found) == (0, set(product(("net", "net-2"), ("local", "ssh"), (1, 2))))
    assert result["cases"][0]["conditions"]["versions"]["image"] == "image-7"
    assert result["cases"][0]["reproduce"] == "farm bench " + " ".join(words)


def test_each_model_goes_to_the_boards_that_can_run_it(tmp_path):
    boards = {"ax": {"type": "ax650", "ssh": SSH}, "rk": {"type": "rk3576", "ssh": SSH}}
    write_yaml(tmp_path / "devices/lab.yaml", {"boards": boards})
    models = [tmp_path / "net.axmodel", tmp_path / "net.rknn"]
    for model, content in zip(models, (samples.axmodel(), samples.rknn("rk3576")), strict=True):
        model.write_bytes(content)
    files = BenchFiles(BenchRequest(models, ["ax", "rk"]), tmp_path / "devices", tmp_path / "scratch")
    assert [said.partition(":")[0] for said in files.left_out] == [
        "net was not run on rk",
        "net-2 was not run on ax",
    ]
    cases = load_workspace(tmp_path / "devices", files.save(tmp_path / "suites")).cases
    assert [case.id for case in cases] == ["net[ax-npu]", "net-2[rk-npu]"]
    for asked in (BenchRequest(models, ["ax"]), BenchRequest(models[:1], ["ax", "rk"])):
        with pytest.raises(UsageError, match="cannot run"):
            BenchFiles(asked, tmp_path / "devices", tmp_path / "scratch")


SSH = "root@127.0.0.1:1"  # planned for, and never connected to


def planned(tmp_path, content, **asked):
    (model := tmp_path / "my net.bin").write_bytes(content)
    asked["on"] = [asked["on"]] if "on" in asked else []
    plan = BenchFiles(BenchRequest([model], **asked), tmp_path / "devices", tmp_path / "scratch")
    cases = load_workspace(plan.devices, [plan.suite]).cases
    return cases[0].board.type, cases[0].board.link, cases[0].runtime, [case.backend for case in cases]


@pytest.mark.parametrize(
    ("content", "asked", "expected"),
    [
        (
            samples.tflite(),
            {"on": SSH, "type": "i.MX8MP"},
            ("imx8mp", "ssh", "benchmark_model", ["cpu", "npu"]),
        ),
        (
            samples.tflite(),
            {"on": SSH, "type": "imx8mp", "backend": "npu"},
            ("imx8mp", "ssh", "benchmark_model", ["npu"]),
        ),
        (samples.tflite("ethos-u"), {"on": SSH}, ("imx93", "ssh", "benchmark_model", ["npu"])),
        (
            samples.float_onnx().SerializeToString(),
            {"on": SSH, "type": "ax650"},
            ("ax650", "ssh", "onnxruntime", ["cpu"]),
        ),
        (samples.axmodel(), {"on": SSH}, ("ax650", "ssh", "ax_run_model", ["npu"])),
        (samples.aipu(), {"on": "/dev/ttyUSB9"}, ("r329", "serial", "zhouyi", ["npu"])),
        (samples.paddle(), {"on": "adb:0123"}, ("linux", "adb", "paddle_benchmark", ["cpu"])),
        (samples.paddle("subgraph"), {"on": "adb:0123"}, ("sh506", "adb", "paddle_demo", ["npu"])),
        (samples.rknn("rk3576"), {"on": "adb:0123"}, ("rk3576", "adb", "rknn_benchmark", ["npu"])),
        (samples.gguf(), {}, ("host", "local", "llama_bench", ["cpu"])),
    ],
    ids=lambda value: value[2] if isinstance(value, tuple) else "",
)
def test_the_file_and_the_board_choose_the_runtime(tmp_path, content, asked, expected):
    assert planned(tmp_path, content, **asked) == expected


@pytest.mark.parametrize(
    ("content", "asked", "message"),
    [
        (samples.tflite(), {"on": "imx-l"}, "did you mean 'imx-1'"),
        (samples.tflite(), {"on": SSH, "type": "imx8pm"}, "--type: .*did you mean 'imx8mp'"),
        (samples.tflite(), {"on": "root@a b"}, "--on: write user@host"),
        (samples.tflite(), {"shapes": ["640"]}, "such as images=1x3x640x640"),
        (samples.axmodel(), {}, "name the board that it was built for"),
        (samples.axmodel(), {"on": SSH, "backend": "cpu"}, "cannot run on the cpu"),
        (samples.rknn("rk3576"), {"on": SSH, "type": "rk3588"}, "another chip"),
        (b"no model at all", {}, "no known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_named_with_the_fix(tmp_path, content, asked, message):
    write_yaml(tmp_path / "devices/lab.yaml", {"boards": {"imx-1": {"type": "imx8mp", "ssh": SSH}}})
    with pytest.raises(UsageError, match=message):
        planned(tmp_path, content, **asked)


def test_a_labelled_set_gives_quality_against_latency(folder):
    for colour, name in (("red", "red"), ("blue", "blue"), ("green", "green"), ("blue", "red")):
        (folder / "set" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(folder / "set" / name / f"{colour}.png")
    asked = [
        "bench",
        "net.onnx",
        "--threads",
        1,
        "--threads",
        2,
        "--dataset",
        "set",
        "--labels",
        TINY["labels"],
    ]
    for more, said in (
        ([], "give --std"),
        (["--std", "half"], "--std half: cannot be read"),
        (["--std", -1], "--std: must be"),
    ):
        done = run_farm(*asked, *more, cwd=folder)
        assert done.returncode == 2 and said in done.stderr, done.stderr
    code, result = farm_json(*asked, "--std", 255, "--input", "set/red/red.png", "--save", cwd=folder)
    assert (code, [case["metrics"]["top1"]["value"] for case in result["cases"]]) == (0, [0.75, 0.75])
    assert result["cases"][0]["topk"][0]["label"] == "red"
    for name in ("index.html", "summary.md"):
        assert (
            "against latency, on 4 labelled inputs" in (folder / "reports" / result["run"] / name).read_text()
        )
    code, again = farm_json("run", cwd=folder)
    assert (code, again["cases"][0]["metrics"]["top1"]["value"]) == (0, 0.75)


def test_a_detector_is_scored_once_it_has_a_decoder(folder):
    coco, labels = shared_file("models/detect/coco50/instances.json"), shared_file("models/detect/coco80.txt")
    asked = [
        "bench",
        shared_file("models/detect/yolov8n_int8_416.tflite"),
        "--dataset",
        coco,
        "--labels",
        labels,
    ]
    done = run_farm(*asked, cwd=folder)
    assert done.returncode == 2 and "needs --decoder" in done.stderr
    code, result = farm_json(*asked, "--decoder", "yolov8", "--std", 255, cwd=folder)
    assert (code, result["cases"][0]["metrics"]["map"]["value"]) == (0, pytest.approx(0.318, abs=0.02))
