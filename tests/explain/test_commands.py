"""`farm explain`, and the explanation that `run` and `gate` give unasked."""

import html
import shutil

import numpy as np
import onnx
import pytest

from tests.explain import lite
from tests.explain.lab import DelegateLab
from tests.explain.planting import Planter, noise, quantise, residual_network
from tests.explain.test_tables import PULSAR2, rknn
from tests.support import farm_json, run_farm, samples, write
from tests.support.boards import OpenSsh
from tests.support.workspace import CAT, Workspace, scripted

HOSTILE = "<img src=x>Conv"


def axmodel(folder):
    (folder / "net.axmodel").write_bytes(samples.axmodel())
    return folder / "net.axmodel"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, network = tmp_path_factory.mktemp("models"), residual_network()
    network.graph.node[3].name = HOSTILE
    onnx.save(network, folder / "float.onnx")
    quantise(folder / "float.onnx", folder / "int8.onnx", noise(16))
    Planter(folder / "int8.onnx").plant("narrow_range", HOSTILE, folder / "bad.onnx")
    onnx.save(residual_network(width=4), folder / "other.onnx")
    np.save(folder / "x.npy", noise(1, seed=5)[0])
    (folder / "float.tflite").write_bytes(lite.silu_network())
    (folder / "int8.tflite").write_bytes(lite.quantised(lite.silu_network()))
    np.save(folder / "raw.npy", (lite.noise(1)[0] * 127).astype("int8"))
    return folder


def test_two_files_need_no_workspace_and_every_form_names_the_layer(models):
    code, result = farm_json("explain", "bad.onnx", "--against", "float.onnx", "--input", "x.npy", cwd=models)
    (found,) = result["explanations"]
    assert (code, result["kind"], found["id"], found["suspect"], found["cause"]) == (
        1,
        "explain",
        "bad.onnx",
        HOSTILE,
        "layer",
    )
    assert set(found["layers"][0]) == {"name", "op", "local_db", "whole_db"}
    page = (models / result["report"]).read_text()
    assert HOSTILE not in page and f"The layer {html.escape(HOSTILE)} is at fault" in page
    assert "<dt>Clipped</dt>" in page and page.count("in the whole run</title>") == len(found["layers"])
    again = run_farm("report", cwd=models)
    assert again.returncode == 1 and HOSTILE in again.stdout and "Try: Calibrate" in again.stdout


@pytest.mark.parametrize(
    ("model", "reference", "inputs"),
    [("int8.onnx", "float.onnx", ["x.npy", CAT]), ("int8.tflite", "float.tflite", ["raw.npy", CAT])],
)
def test_a_healthy_pair_agrees_on_tensors_and_on_photos(models, model, reference, inputs):
    code, result = farm_json(
        "explain", model, "--against", reference, *(f"--input={one}" for one in inputs), cwd=models
    )
    (found,) = result["explanations"]
    assert (code, found["cause"], found["suspect"], len(found["inputs"])) == (0, None, None, 2)
    assert found["output_db"] > 25 and "--mean" in found["notes"][0]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        ("int8.onnx --against other.onnx --input x.npy", 2, "do not match"),
        ("int8.onnx --against float.onnx", 2, "--input FILE"),
        ("int8.onnx --against float.onnx --input gone.npy", 2, "no such input"),
        ("gone.onnx --against float.onnx --input x.npy", 2, "gone.onnx"),
        ("int8.onnx --against float.onnx --input x.npy --std 0", 2, "--std 0"),
        ("int8.tflite --against float.onnx --input x.npy", 3, "different formats"),
        ("net.axmodel --against float.onnx --input x.npy", 3, "precision_analysis"),
        ("table.txt", 1, "neck"),
    ],
)
def test_what_cannot_be_compared_says_why(models, words, code, said):
    axmodel(models)
    write(models / "table.txt", rknn(neck="0.9"))
    done = run_farm("explain", *words.split(), cwd=models)
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True), done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("sshd")) as board:
        yield DelegateLab(Workspace(tmp_path_factory.mktemp("lab")), board)


@pytest.mark.parametrize(
    ("fault", "cause", "launches"),
    [
        ({"wrong": "block1/sum", "runtime": "benchmark_model"}, "layer", 2),
        ({"wrong": "block0/sigmoid", "fused": True}, "fusion", 7),
        ({"wrong": "block2/silu", "inputs": []}, "layer", 3),
    ],
)
def test_a_delegate_over_ssh_is_held_against_the_hosts_cpu(lab, fault, cause, launches):
    code, found = lab.explain(**fault)
    assert (code, found["suspect"], found["cause"]) == (1, fault["wrong"], cause), found["summary"]
    assert found["launches"] == launches
    assert not lab.ws.runs()[-1].rules.feeds_history


def test_a_healthy_delegate_is_cleared_in_two_launches_however_many_its_inputs(lab):
    np.save(lab.ws.root / "suites/quiet.npy", lite.noise(1)[0] / 100)
    code, found = lab.explain(inputs=["x.npy", "quiet.npy"])
    assert (code, found["cause"], found["launches"], len(found["inputs"])) == (0, None, 2, 1)


def test_a_delegate_that_did_not_load_is_never_cleared(lab):
    benchmark = lab.benchmark()
    benchmark["targets"][0]["options"]["delegate"] = "./libgone.so"
    lab.ws.suite(net=benchmark)
    outcome = lab.ws.job("explain", "net")
    assert outcome.code == 3 and "ran on the board's CPU" in outcome.result["explanations"][0]["summary"]


def test_a_slight_fault_of_the_board_does_not_hide_a_gross_one_of_the_model(lab):
    (lab.ws.root / "suites/flipped.py").write_text(
        "import numpy\ndef feed(path):\n    return -numpy.load(path)\n"
    )
    reference = {"model": "float.tflite", "preprocess": {"function": "flipped.py:feed"}}
    _, found = lab.explain("block2/silu", expect={"reference": reference})
    assert (found["cause"], "'block2/silu' is wrong on the board" in found["notes"][-1]) == ("input", True)


def test_a_faulty_board_is_blamed_unasked_and_ab_timeout_bounds_the_search(lab):
    expect = {"reference": {"model": "float.tflite"}}
    lab.ws.suite(
        net=lab.benchmark("block1/sum", expect=expect),
        hurried=lab.benchmark("block1/sum", expect=expect, ab_timeout=0.001),
    )
    outcome = lab.ws.run()
    told, hurried = outcome.named("net"), outcome.named("hurried")
    assert (outcome.code, told["status"], hurried["status"]) == (1, "failed", "failed")
    assert "ADD 'block1/sum' is wrong on the board" in told["reason"]
    assert "farm explain 'hurried[b-npu]'" in hurried["reason"] and "block1" not in hurried["reason"]


def onnx_case(models, model, **keys):
    reference = {"model": models / "float.onnx"} | keys.pop("reference", {})
    keys = {"model": models / model, "inputs": models / "x.npy", "expect": {"reference": reference}} | keys
    return {"repeat": 1, "regression": "off", "targets": "b", **keys}


def test_run_names_the_layer_of_a_failed_reference_and_no_other(ws, models):
    ws.boards(b={"type": "host", "workdir": ws.root / "board"})
    scaled = {"mean": 127.5, "std": 127.5}
    ws.suite(
        good=onnx_case(models, "int8.onnx"),
        bad=onnx_case(models, "bad.onnx"),
        bgr=onnx_case(
            models,
            "int8.onnx",
            inputs=CAT,
            preprocess=scaled | {"order": "bgr"},
            reference={"preprocess": scaled, "max_error": 0.02},
        ),
    )
    outcome = ws.run()
    assert (outcome.named("good")["status"], outcome.named("good")["explanation"]) == ("passed", None)
    causes = {name: outcome.named(name)["explanation"]["cause"] for name in ("bad", "bgr")}
    assert causes == {"bad": "layer", "bgr": "input"}
    assert HOSTILE in outcome.named("bad")["reason"] and "calibrate" in outcome.named("bad")["reason"]
    assert "Signal to noise along the graph" in ws.stored(outcome, "index.html")


def test_a_failure_that_no_layer_explains_is_never_called_agreement(ws, models):
    ws.boards(b={"type": "host", "workdir": ws.root / "board"})
    np.save(ws.root / "golden.npy", np.arange(10, dtype="float32")[None])
    ws.suite(net=onnx_case(models, "float.onnx", expect={"reference": {"golden": ws.root / "golden.npy"}}))
    outcome = ws.job("explain", "net")
    assert outcome.code == 3 and "has no layers to compare" in outcome.only["reason"]


def test_gate_names_it_too(ws, models):
    ws.boards(b={"type": "host", "workdir": ws.root / "board"})
    ws.suite(net=onnx_case(models, "int8.onnx"))
    shutil.copytree(ws.root / "suites", ws.root / "old/suites")
    ws.suite(net=onnx_case(models, "bad.onnx"))
    outcome = ws.job("gate", "old")
    assert outcome.code == 1 and HOSTILE in outcome.only["reason"]


def test_with_no_way_inside_it_exits_3_and_says_what_the_vendor_offers(ws):
    ws.suite(net=scripted(board="b", model=axmodel(ws.root)))
    outcome = ws.job("explain", "net")
    (found,) = outcome.result["explanations"]
    assert (outcome.code, found["cause"], found["layers"]) == (3, None, [])
    assert outcome.only["status"] == "invalid"
    assert "Pulsar2's precision_analysis" in found["summary"]
    assert ws.farm("explain", "nett").returncode == 2


def test_pulsar2_is_asked_for_its_table(ws):
    ws.write("suites/table.txt", PULSAR2.format(method="PerLayer"))
    compiler = """
        #!/bin/sh
        [ "$1" = build ] || exit 0
        mkdir -p out/quant/debug && cp source/* out/compiled.axmodel
        case $* in *"precision_analysis 1 --quant.precision_analysis_method PerLayer")
            cp table.txt out/quant/debug/precision_analysis_table.txt ;;
        esac
    """
    build = {
        "toolchain": "pulsar2",
        "tool": ws.write("pulsar2", compiler),
        "config": ws.write("c.json", "{}"),
    }
    build |= {"source": axmodel(ws.root), "files": "table.txt"}
    ws.suite(net=scripted(board="b", build=build))
    outcome = ws.job("explain", "net")
    assert (outcome.code, outcome.result["explanations"][0]["suspect"]) == (1, "/neck/act/Mul"), (
        outcome.stderr
    )
