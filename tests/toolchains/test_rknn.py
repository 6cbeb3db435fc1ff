"""What rknn-toolkit2 is asked, and what its log means. The real one runs in tests/vendor."""

import json
import sys

import onnx
import pytest

from farm.config.build import Build
from farm.errors import LabError
from farm.text import printable
from farm.toolchains.registry import check_build, find_toolchain
from tests.support import samples, shared_file, write
from tests.toolchains.conftest import case_for

LOG = """
I rknn-toolkit2 version: 2.3.2
No lowering found for: out, node type = Sinh, use CustomOperatorLower instead.
E RKNN: [09:00:00.001] Unkown op target: 0
D RKNN: [09:00:00.002]     Network Layer Information Table
D RKNN: [09:00:00.002] ID OpType DataType Target InputShape OutputShape Cycles RW(KB) FullName
D RKNN: [09:00:00.002] 0  InputOperator INT8 CPU \\ (1,3,8,8) 0/0/0 0 InputOperator:x
D RKNN: [09:00:00.002] 1  ConvRelu INT8 NPU (1,3,8,8) (1,4,6,6) 9/80/80 2 Conv:/stem/Conv:0
D RKNN: [09:00:00.002] 2  Sinh FLOAT16 CPU (1,4,6,6) (1,4,6,6) 0/0/0 0 Sinh:out
D RKNN: [09:00:00.002] 3  OutputOperator FLOAT16 CPU (1,4,6,6) \\ 0/0/0 0 OutputOperator:out
D RKNN: [09:00:00.003] Total Weight Memory Size: 1.5KB
"""


def read(log):
    return find_toolchain(Build(toolchain="rknn", source="m")).read(printable(log))


@pytest.fixture
def planned(tmp_path):
    """The build and the case for a model with inputs of these shapes."""

    def plan(*shapes, chip="rk3588", settings=None, **keys):
        ends = [
            samples.value(f"x{number}", 1, shape) for number, shape in enumerate(shapes or [[1, 3, 8, 8]])
        ]
        node = onnx.helper.make_node("Identity", ["x0"], ["y"])
        onnx.save(samples.onnx_model([node], ends, [samples.value("y", 1, None)]), tmp_path / "net.onnx")
        build = Build.model_validate(
            {"toolchain": "rknn", "source": "net.onnx"} | keys, context={"folder": tmp_path}
        )
        return build, case_for(build, chip, **settings or {})

    return plan


def calls(build, case):
    files = find_toolchain(build, case).recipe("python3").stage.files
    return dict(json.loads(files["rknn_settings.json"])), files


def test_the_chip_and_the_suites_preprocessing_are_compiled_in(planned):
    settings = {"preprocess": {"mean": [1, 2, 3], "std": 255, "order": "bgr"}}
    made, _ = calls(*planned([1, 3, 8, 8], [1, 2], chip="rk3568", settings=settings))
    assert made["config"] == {
        "target_platform": "rk3568",
        "mean_values": [[1, 2, 3], [0, 0]],
        "std_values": [[255, 255, 255], [1, 1]],
        "quant_img_RGB2BGR": True,
    }
    assert made["build"] == {"do_quantization": False, "dataset": None}
    assert made["load_onnx"] == {"model": "source/net.onnx"}


def test_a_source_that_cannot_be_read_is_left_to_the_toolkit(planned, tmp_path):
    write(tmp_path / "odd.onnx", "in no known format")
    made, _ = calls(*planned(source="odd.onnx", settings={"preprocess": {"std": 2}}))
    assert (made["load_onnx"], made["config"]["std_values"]) == ({"model": "source/odd.onnx"}, [[2, 2, 2]])


def test_a_configuration_file_has_the_last_word(planned, tmp_path):
    own = {"std_values": [[2, 2, 2]], "target_platform": "rk3566", "optimization_level": 1}
    write(tmp_path / "c.json", json.dumps(own))
    made, _ = calls(*planned(chip="rk3568", config="c.json", settings={"preprocess": {"std": 255}}))
    assert made["config"] == own | {"mean_values": [[0, 0, 0]]}


@pytest.mark.parametrize("settings", [{"preprocess": {"size": "16x24"}}, {"shapes": {"x0": [1, 3, 16, 24]}}])
def test_open_sides_are_closed(planned, settings):
    made, _ = calls(*planned(["n", 3, "h", "w"], settings=settings))
    assert (made["load_onnx"]["inputs"], made["load_onnx"]["input_size_list"]) == (["x0"], [[1, 3, 16, 24]])


def test_calibration_from_a_folder_or_a_list_under_names_with_no_space(planned, tmp_path):
    photos = [write(tmp_path / "set" / name, name) for name in ("a cat.JPG", "b.npy")]
    for name in ("labels.csv", "._a cat.JPG"):
        write(tmp_path / "set" / name, name)
    (tmp_path / "list.txt").write_bytes("# photos\r\n.\\set\\a cat.JPG\r\n\r\nset/b.npy\r\n".encode("utf-16"))
    for calibration in ("set", "list.txt"):
        made, files = calls(*planned(calibration=calibration))
        assert made["build"]["do_quantization"]
        assert [files[name] for name in files[made["build"]["dataset"]].decode().split()] == photos


@pytest.mark.parametrize(
    ("shapes", "keys", "problem"),
    [
        (
            [],
            {"target": "RK3566"},
            "build.target: rk3566 is another chip than this board's; build for rk3588",
        ),
        ([], {"chip": None}, "build.target: must name a Rockchip chip"),
        ([[1, "length"]], {}, "build.source: its input x0 has a dynamic dimension"),
        ([], {"source": "list.txt"}, "is no ONNX or TensorFlow Lite model"),
        ([], {"config": "list.txt"}, "list.txt:1: it must be a JSON map"),
        ([], {"calibration": "list.txt"}, "list.txt:2: 'gone.jpg' does not exist"),
        ([], {"calibration": "net.onnx"}, "names no photo or .npy file"),
        ([[1, 2], [1, 2]], {"calibration": "a.npy"}, "the model has 2 inputs"),
        ([], {"args": "-x"}, "build.args: the rknn toolchain has no use for `args`"),
    ],
)
def test_check_finds_mistakes(planned, tmp_path, shapes, keys, problem):
    write(tmp_path / "a.npy", "a")
    write(tmp_path / "list.txt", "a.npy\ngone.jpg\n")
    ((key, message),) = check_build(*planned(*shapes, **keys))
    assert problem in f"{key}: {message}"


def test_a_python_without_the_toolkit_is_the_labs_fault(lab):
    onnx.save(samples.float_onnx(), lab.suites / "net.onnx")
    with pytest.raises(LabError, match="cannot import rknn-toolkit2"):
        lab.build(toolchain="rknn", source="net.onnx", target="rk3588", tool=sys.executable, version="1")


def test_the_table_of_layers():
    findings = read(LOG)
    assert (findings.failure, findings.version, findings.placement) == (None, "2.3.2", "partial")
    assert findings.facts == {"npu_operators": 1, "cpu_operators": 1, "weight_bytes": 1536}
    assert [(layer.name, layer.on, bool(layer.reason)) for layer in findings.layers] == [
        ("/stem/Conv:0", "npu", False),
        ("out", "cpu", True),
    ]
    assert "no operator would run on the NPU" in read(LOG.replace(" NPU ", " CPU ")).failure


def test_a_real_log():
    findings = read(shared_file("logs/rknn_toolkit/int8_build_and_simulate.txt").read_text())
    assert (findings.failure, findings.version) == (None, "2.5.0")
    assert findings.facts == {
        "npu_operators": 4,
        "cpu_operators": 1,
        "internal_bytes": 56960,
        "weight_bytes": 7360,
    }


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("E config: No such chip!\nE config: Traceback (most recent call last):\n", "config: No such chip!"),
        ("E build: Traceback (most recent call last):\n  File x\nKeyError: 'pads'\n", "KeyError: 'pads'"),
        (
            f"E config: Valid are {['an_option'] * 30}.\n\n 'x' is not!\n",
            "config: Valid are [...]. 'x' is not!",
        ),
        ("W load_tflite: 'import tensorflow' failed!\n", "the toolkit needs tensorflow"),
    ],
)
def test_a_failure_gives_its_first_cause(log, cause):
    assert read(log).failure.startswith(cause)


def test_an_operator_with_no_name_still_counts():
    rows = [
        "1 Conv INT8 NPU (1,3,8,8) (1,4,6,6) 9/9/9 4 Conv:stem ",
        "2 Transpose INT8 CPU (1,4,6,6) (1,6,6,4) 0/0/0 0  ",
    ]
    log = "".join(f"D RKNN: [10:00:00.000] {line}\n" for line in ["Network Layer Information Table", *rows])
    findings = find_toolchain(Build(toolchain="rknn", source="m")).read(log)
    assert [(layer.name, layer.on) for layer in findings.layers] == [("stem", "npu"), ("Transpose 2", "cpu")]
    assert findings.placement == "partial"
