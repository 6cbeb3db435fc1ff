"""Inputs by name, dynamic dimensions, memory and layers, with the real ONNX Runtime and LiteRT."""

import numpy as np
import onnxruntime
import pytest

from tests.runtimes.generic import networks
from tests.support import samples
from tests.support.workspace import Workspace

LONG, SHORT = np.arange(6, dtype="f")[None], np.ones((1, 2), "f")


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("feeding"))


@pytest.fixture(scope="module")
def outcome(ws):
    suites = ws.root / "suites"
    pair = networks.sum_and_difference(suites / "pair.onnx")
    networks.convolutions(suites / "net.onnx")
    networks.convolutions(suites / "wide.onnx", width=64, side=400)
    (suites / "pair.tflite").write_bytes(samples.tflite_with_signature())
    # ONNX Runtime's own format, whose header this computer cannot read.
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(suites / "pair.ort")
    onnxruntime.InferenceSession(pair, options)
    np.savez(suites / "long.npz", b=LONG, a=3 * LONG)
    np.savez(suites / "short.npz", b=SHORT, a=3 * SHORT)
    np.savez(suites / "lite-long.npz", left=LONG, right=3 * LONG)
    np.savez(suites / "lite-short.npz", left=SHORT, right=3 * SHORT)
    np.save(suites / "a.npy", LONG)
    targets = {
        "onnx": {"model": "pair.onnx", "inputs": ["long.npz", "short.npz"]},
        "lite": {"model": "pair.tflite", "inputs": ["lite-long.npz", "lite-short.npz"], "runtime": "litert"},
        "made-up": {"model": "pair.onnx", "inputs": "a.npy", "shapes": {"b": [1, 4]}},
        "unread": {"model": "pair.ort", "inputs": ["long.npz"]},
        "unread-open": {"model": "pair.ort"},
        "profiled": {"model": "net.onnx", "profile": True},
        "wide": {"model": "wide.onnx"},
    }
    ws.suite(
        **{
            name: {"warmup": 1, "repeat": 1, "targets": [{"board": "b"} | keys]}
            for name, keys in targets.items()
        }
    )
    return ws.run()


def outputs(case):
    assert case["status"] == "passed", case["reason"]
    return [
        [(item["name"], item["shape"], item["max"]) for item in each["outputs"]] for each in case["inputs"]
    ]


def test_onnxruntime_feeds_by_name_and_returns_every_output(outcome):
    assert outputs(outcome.named("onnx")) == [
        [("sum", [1, 6], 20), ("difference", [1, 6], 10)],
        [("sum", [1, 2], 4), ("difference", [1, 2], 2)],
    ]


def test_litert_resizes_for_each_input(outcome):
    assert outputs(outcome.named("lite")) == [
        [("PartitionedCall:0", [1, 6], 20)],
        [("PartitionedCall:0", [1, 2], 4)],
    ]


def test_a_kernels_error_says_what_was_made_up(outcome):
    reason = outcome.named("made-up")["reason"]
    assert "broadcast" in reason and "no file gave 'b' [1, 4]" in reason


def test_the_board_applies_the_same_rules_to_a_model_that_only_it_can_read(outcome):
    assert outputs(outcome.named("unread")) == outputs(outcome.named("onnx"))[:1]
    assert "shapes: {a: [1, N]}" in outcome.named("unread-open")["reason"]


def test_layers_have_the_models_own_names(outcome):
    layers = {layer["name"]: layer for layer in outcome.named("profiled")["layers"]}
    assert {"stem", "head", "pool", "y"} <= set(layers)
    assert (layers["head"]["on"], layers["head"]["ms"] > 0) == ("cpu", True)


def test_peak_memory_is_the_models(outcome):
    small, wide = (outcome.named(name)["metrics"]["peak_memory"]["value"] for name in ("profiled", "wide"))
    two_feature_maps = 2 * 64 * 396 * 396 * 4 / 1024**2
    assert wide - small > 0.9 * two_feature_maps
