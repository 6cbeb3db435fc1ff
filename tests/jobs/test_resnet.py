"""The demo's real model, on the host and over ssh."""

import json
import os
import sys
from pathlib import Path

import pytest

from farm.demo.resnet import PREPROCESS
from tests.support import farm_json, free_port, need, run_farm
from tests.support import starter_models as blocks
from tests.support.boards import OpenSsh
from tests.support.browser import open_page
from tests.support.starter_models import tiny_model
from tests.support.workspace import CAT, TINY, Workspace


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    code, result = farm_json("demo", cwd=folder)
    need("ResNet" in result["title"], "the model hub")
    assert code == 0
    (suites,) = Path(os.environ["XDG_CACHE_HOME"]).glob("npu-farm/demo-*/resnet18/suites")
    return folder, result, suites


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("sshd")) as sshd:
        ws = Workspace(tmp_path_factory.mktemp("remote"))
        ws.boards(
            b={"type": "linux", "tags": "host", "tools": {"onnxruntime": sys.executable}, **sshd.inventory}
        )
        yield ws


def test_the_cat_is_an_egyptian_cat_in_both_precisions(demo):
    cases = demo[1]["cases"]
    assert [case["conditions"]["precision"] for case in cases] == ["fp32", "int8"]
    for case in cases:
        assert (case["status"], case["backend"], case["placement"]) == ("passed", "cpu", "cpu")
        assert case["topk"][0] == {
            "index": 285,
            "label": "Egyptian cat",
            "score": pytest.approx(0.96, abs=0.03),
        }


def test_the_same_suite_gives_the_same_top5_over_ssh(demo, remote):
    cases = remote.run(demo[2]).result["cases"]
    assert [case["conditions"]["transport"] for case in cases] == ["ssh", "ssh"]
    assert [case["topk"] for case in cases] == [case["topk"] for case in demo[1]["cases"]]


def test_the_report_opens_offline_and_names_no_folder(demo):
    report = demo[0] / demo[1]["report"]
    with open_page(report) as page:
        assert "Egyptian cat" in page.inner_text("body")
    assert not any(path in report.read_text() for path in (os.environ["XDG_CACHE_HOME"], sys.prefix))


def test_int8_matches_its_float_reference_and_bgr_is_named(demo, remote):
    suites = demo[2]
    reference = {"model": suites / "resnet18-fp32.onnx", "preprocess": PREPROCESS, "max_error": 0.04}
    benchmark = {"model": suites / "resnet18-int8.onnx", "inputs": CAT, "preprocess": PREPROCESS, "repeat": 1}
    targets = [
        {"board": "b", "name": "right"},
        {"board": "b", "name": "bgr", "preprocess": {"order": "bgr"}},
        {"board": "b", "name": "scale", "preprocess": {"mean": 0, "std": 255}},
    ]
    remote.suite(m={**benchmark, "expect": {"top1": 285, "reference": reference}, "targets": targets})
    right, bgr, scale = remote.run().cases.values()
    assert right["status"] == "passed", right["reason"]
    assert bgr["status"] == "failed" and "BGR channel order" in bgr["reason"]
    assert {check["name"]: check["passed"] for check in bgr["checks"]} == {
        "top1": True,
        "min_cosine": True,
        "max_error": False,
    }
    assert "pixels scaled to 0 to 1" in scale["reason"]


def test_without_a_network_the_demo_says_so_and_runs_the_tiny_model(tmp_path):
    offline = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    folders = {"HF_HOME": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = run_farm("demo", "--json", "-", cwd=tmp_path, env=offline | folders)
    assert done.returncode == 0 and "No network" in done.stderr
    assert json.loads(done.stdout)["cases"][0]["topk"][0]["label"] == "brown"


def test_the_committed_tiny_models_are_the_generated_ones():
    assert TINY["model"].with_name("blocks.onnx").read_bytes() == blocks.detector().SerializeToString()
    assert TINY["model"].read_bytes() == tiny_model().SerializeToString()
