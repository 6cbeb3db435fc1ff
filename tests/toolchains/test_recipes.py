"""What each toolchain makes of a configuration and of a log. No program is started."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.build import Build
from farm.text import strip_ansi
from farm.toolchains.registry import check_build, find_toolchain
from tests.support import shared_file, write
from tests.toolchains.conftest import case_for

REQUIRED = {
    "pulsar2": {"config": "c"},
    "aipubuild": {"config": "c"},
    "paddle": {"source": "s"},
    "tpacker": {"source": "s"},
}


def settings(folder, **keys):
    return Build.model_validate(keys, context={"folder": folder})


def recipe(folder, backend="npu", **keys):
    build = settings(folder, **keys)
    return find_toolchain(build, case_for(build, backend=backend)).recipe("tool")


def read(name, log, backend="npu"):
    build = Build(toolchain=name, **REQUIRED[name])
    return find_toolchain(build, case_for(build, backend=backend)).read(strip_ansi(log))


def vendor_log(name):
    return shared_file(f"logs/{name}.txt").read_text()


@pytest.mark.parametrize(
    "config",
    [
        '{"url": "http://x//y", /* "calibration_dataset": "no" */ "calibration_dataset":\n "set.tar",}',
        "# calibration_dataset: no\nquant:\n  input_configs:\n    - calibration_dataset: ./set.tar\n",
        "[quant]\ncalibration_dataset = '/data/set.tar'\n",
    ],
)
def test_pulsar2_configurations_in_each_syntax(tmp_path, config):
    write(tmp_path / "c", config)
    files = recipe(
        tmp_path, toolchain="pulsar2", config="c", source=write(tmp_path / "set.tar", "x")
    ).stage.files
    assert files["config"].count(b'"data/1/set.tar"') == 1 and files["data/1/set.tar"] == tmp_path / "set.tar"


def test_pulsar2_writes_nowhere_but_the_staging_folder(tmp_path):
    config = {
        "input": "m.onnx",
        "output_dir": "/a",
        "work_dir": "../b",
        "output_name": "../m.ax",
        "x": "t.npy",
    }
    for name, text in (("c.json", json.dumps(config)), ("m.onnx", "m"), ("t.npy", "t")):
        write(tmp_path / name, text)
    made = recipe(tmp_path, toolchain="pulsar2", config="c.json")
    assert made.output == "out/m.ax"
    assert json.loads(made.stage.files["config.json"]) == {
        "input": "source/m.onnx",
        "output_dir": "out",
        "work_dir": "out",
        "output_name": "m.ax",
        "x": "data/1/t.npy",
    }


@pytest.mark.parametrize(
    ("keys", "config", "problem"),
    [
        ({"toolchain": "pulsar2"}, "{}", "build.source: is required"),
        (
            {"toolchain": "pulsar2", "source": "c"},
            '{"calibration_dataset": "x.tar"}',
            "'x.tar', which does not",
        ),
        ({"toolchain": "pulsar2", "source": "c", "calibration": "c"}, "{}", "has 0 calibration_dataset"),
        ({"toolchain": "pulsar2", "source": "c"}, '{"target_hardware": "AX620E"}', "another chip"),
        ({"toolchain": "aipubuild"}, "[Common]\nmode = run\nwhat\n", "c:3: expected"),
        ({"toolchain": "aipubuild"}, "mode = run\n", "c:1: expected"),
        ({"toolchain": "aipubuild"}, "[Parser]\ninput_model = gone.pb\n", "input_model names 'gone.pb'"),
        ({"command": "x {source} {output}"}, "", "has no `source`"),
    ],
)
def test_check_finds_mistakes_in_a_configuration(tmp_path, keys, config, problem):
    write(tmp_path / "c", config)
    build = settings(tmp_path, config="c", **keys)
    ((key, message),) = check_build(build, case_for(build, "ax650"))
    assert problem in f"{key}: {message}"


PIECES = ["[Parser]\n", "[DEFAULT]\n", "input", "input_model", "calibration_dataset", "output_name", "c", "/"]
PIECES += ["=", ":", '"', "'", "\n", " ", "\\", "\0", "//", "/*", "%", "..", "x" * 300]


@given(st.sampled_from(["pulsar2", "aipubuild"]), st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_configuration_is_taken_or_refused_clearly(tmp_path_factory, name, text):
    config = write(tmp_path_factory.getbasetemp() / "any" / "config" / "c", text)
    build = settings(config.parent, toolchain=name, config=config, source=config)
    for key, _ in check_build(build, case_for(build)):
        assert key in ("build.config", "build.calibration")


@pytest.mark.parametrize(
    ("files", "source", "arguments"),
    [
        (["m/__model__", "m/w0"], "m", ["--model_dir=source/m"]),
        (
            ["m/a.pdmodel", "m/a.pdiparams"],
            "m",
            ["--model_file=source/a.pdmodel", "--param_file=source/a.pdiparams"],
        ),
        (["model", "params"], "model", ["--model_file=source/model", "--param_file=source/params"]),
    ],
)
def test_paddle_sources_and_targets(tmp_path, files, source, arguments):
    for name in files:
        write(tmp_path / name, name)
    for backend, targets in (("npu", "eeasytech_npu,arm"), ("cpu", "arm")):
        words = shlex.split(recipe(tmp_path, backend, toolchain="paddle", source=source).command)
        assert words[1:-3] == arguments and words[-1] == f"--valid_targets={targets}"


def test_links_in_a_calibration_folder_are_followed_once(tmp_path):
    write(tmp_path / "store" / "a.jpg", "a")
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "cats").symlink_to(tmp_path / "store")
    (tmp_path / "set" / "loop").symlink_to(tmp_path / "set")
    assert list(recipe(tmp_path, command="x {output}", calibration="set").stage.files) == [
        "data/0/set/cats/a.jpg"
    ]


def test_no_subgraph_fails_an_npu_build_only():
    log = "subgraph clusters: 0\n2. Model is optimized and saved into m.nb successfully\n"
    assert "subgraph clusters: 0" in read("paddle", log).failure
    assert read("paddle", log, "cpu").failure is None


def test_real_opt_logs():
    partial = read("paddle", vendor_log("sh506/opt_2.12_eeasytech_partial.stdout"))
    assert (partial.failure, partial.placement) == (None, "partial")
    assert partial.facts == {"subgraphs": 1, "npu_operators": 2, "cpu_operators": 1}
    assert read("paddle", vendor_log("sh506/opt_2.12_eeasytech_zero_subgraphs.stdout")).failure


@pytest.mark.parametrize("name", ["tpacker2_ok", "tpacker3_ok", "tpacker_published_tutorial"])
def test_real_tpacker_logs(name):
    right = json.loads(shared_file(f"logs/csk6/{name}.json").read_text())
    facts = read("tpacker", vendor_log(f"csk6/{name}")).facts
    assert facts == {key: right[key] for key in ("psram_bytes", "share_mem_bytes", "resource_bytes")}


@pytest.mark.parametrize("name", ["resnet18_ansi", "nasnet_abridged", "shufflenet"])
def test_real_aipubuild_logs(name):
    right = json.loads(shared_file(f"logs/r329/aipubuild_run_{name}.json").read_text())
    findings = read("aipubuild", vendor_log(f"r329/aipubuild_run_{name}"))
    ((output, scale),) = right["output_scales"].items()
    assert (findings.failure, findings.version) == (None, right["buildtool_ver"])
    assert (findings.facts[f"output_scale {output}"], findings.output_scale) == (scale, 1 / scale)
    assert (
        "graph_memory_bytes" not in right
        or right["graph_memory_bytes"] == findings.facts["graph_memory_bytes"]
    )


@given(st.text("0123456789.e-+, naif", max_size=12))
def test_a_scale_is_a_usable_number_or_absent(printed):
    scale = read("aipubuild", f"layer_top:y, output_scale:[{printed}]").output_scale
    assert scale is None or 0 < scale < float("inf")
