"""Paddle Lite's tools, pushed over adb."""

import pytest

from tests.support import rack, write
from tests.support.samples import paddle
from tests.support.scene import ALL_PHOTOS, BLUE, DETECTED, RED, Results, boxes, counts, lay_out, trap

BENCHMARK = {"runtime": "paddle_benchmark", "backend": "cpu", "files": ["benchmark_bin"], **ALL_PHOTOS}
DETECTOR = DETECTED | {"files": ["detection_demo", "lib"], "tool": "detection_demo"}
TARGETS = {
    "folder": {"model": "graph", "backend": ["cpu", "npu"], "runs": 2},
    "format-b": trap("format-b", **ALL_PHOTOS),
    "format-a": {"files": ["image_classification_demo", "lib"], "preprocess": {}, **ALL_PHOTOS},
    "no-warmup": {"warmup": 0, "threads": 2, "inputs": [], "expect": {}},
    "whole": {"model": "npu.nb"},
    "no-logging": trap("no-logging"),
    "cpu-model": trap("no-logging", model="cpu.nb"),
    "no-subgraph": trap("no-subgraph", model="graph"),
    "no-libraries": {"files": ["demo"]},
    "no-driver": {"options": {"device": "other_npu"}},
    "full-api": trap("full-api"),
    "crash": trap("crash"),
    "flicker": trap("flicker"),
    "adapter-on-cpu": {"options": {"device": "builtin_device"}},
    "profiled": trap("profiled", profile=True),
    "not-profiled": {"profile": True},
    "fractions": DETECTOR | {"options": {"type": 1}},
    "pixels": DETECTOR | {"options": {"type": 2}},
    "letterboxed": DETECTOR
    | {"options": {"type": 1}, "preprocess": {"size": 6, "letterbox": 0}, "expect": {}},
    "not-a-detector": DETECTED | {"options": {"type": 1}},
    "benchmark": BENCHMARK,
    "benchmark-old": trap("old", model="graph", **BENCHMARK),
    "benchmark-usage": BENCHMARK | {"options": {"args": ["--backend="]}},
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("sh506"))
    write(folder / "graph" / "__model__", "a graph")
    (folder / "npu.nb").write_bytes(paddle("subgraph", target=18))
    (folder / "cpu.nb").write_bytes(paddle())
    write(folder / "lib" / "cpu" / "libbuiltin_device.so", "a library")
    with rack.sh506(folder) as board:
        return Results(folder, {"sh": board | rack.ODD_WORKDIR}, TARGETS, **rack.PADDLE)


def test_listing_the_photo_gives_warm_up_and_repeat(results):
    npu, cpu = results.passed("folder[sh-npu]"), results.passed("folder[sh-cpu]")
    assert (npu["samples_ms"], npu["placement"], counts(npu)) == ([51, 52, 53, 54] * 2, "partial", (2, 4))
    assert (cpu["samples_ms"][0], cpu["placement"]) == (501, "cpu")


def test_other_inputs_stay_out_of_the_samples(results):
    assert results.passed("format-b")["samples_ms"] == [51, 52, 53, 54]


def test_what_the_demo_cannot_do_is_noted(results):
    assert counts(results.passed("format-a")) == (1, 5)
    assert "fixed repeat of 5" in results.notes("format-a")
    assert "1 warm-up of its own" in results.notes("no-warmup")
    assert results["no-warmup"]["conditions"]["threads"] == 1


def test_placement_needs_the_log_and_the_model(results):
    assert results.passed("whole")["placement"] == "npu"
    assert results.passed("no-logging")["placement"] == "unknown"


@pytest.mark.parametrize("name", ["benchmark", "benchmark-old"])
def test_benchmark_bin_gives_its_output_either_way(results, name):
    case = results.passed(name)
    assert (case["latency_ms"]["mean"], case["placement"], counts(case)) == (500, "cpu", (2, 4))


def test_memory_is_polled_in_a_launch_of_its_own(results):
    assert results.passed("benchmark")["metrics"]["peak_memory"]["value"] == 36.5
    assert "peak_memory" not in results.passed("benchmark-old")["metrics"]


def test_layers_need_a_library_built_to_profile(results):
    case = results.passed("profiled")
    assert [(layer["op"], layer["ms"], layer["on"]) for layer in case["layers"]] == [
        ("subgraph", 45, "npu"),
        ("softmax", 5, "cpu"),
    ]
    assert "slows the timed runs" in " ".join(case["warnings"])
    assert "--with_profile=ON" in " ".join(results.passed("not-profiled")["warnings"])


@pytest.mark.parametrize("name", ["fractions", "pixels"])
def test_boxes_are_in_the_photos_pixels(results, name):
    assert boxes(results.passed(name)) == [[(RED, [4, 3, 12, 9])], [(BLUE, [4, 3, 12, 9])], []]


def test_a_letterbox_is_undone(results):
    """The 16x12 photo fills five rows of the 6x6 input, and the box runs from 1.5 to 4.5."""
    assert boxes(results.passed("letterboxed"))[0] == [(RED, pytest.approx([4, 3.6, 12, 10.8]))]


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("cpu-model", "failed", "CPU fallback"),
        ("no-subgraph", "failed", "CPU fallback"),
        ("adapter-on-cpu", "failed", "CPU fallback"),
        ("flicker", "failed", "top-1 is 5 (blue)"),
        ("no-libraries", "error", "loading shared libraries"),
        ("no-driver", "error", "HAL library for 'other_npu'; push"),
        ("full-api", "failed", "needs the model's folder"),
        ("crash", "failed", "SIGSEGV"),
        ("not-a-detector", "failed", "this is the classification demo"),
        ("benchmark-usage", "failed", "no result"),
    ],
)
def test_traps(results, name, status, reason):
    results.assert_stopped(name, status, reason)
