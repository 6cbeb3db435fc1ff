"""Paddle Lite's tools, pushed over adb."""

import pytest

from tests.support import rack, write
from tests.support.samples import paddle
from tests.support.scene import ALL_PHOTOS, Results, counts, lay_out, trap

BENCHMARK = {"runtime": "paddle_benchmark", "backend": "cpu", "files": ["benchmark_bin"], **ALL_PHOTOS}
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


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("cpu-model", "CPU fallback"),
        ("no-subgraph", "CPU fallback"),
        ("no-libraries", "loading shared libraries"),
        ("no-driver", "HAL library for 'other_npu'; push"),
        ("full-api", "needs the model's folder"),
        ("crash", "SIGSEGV"),
        ("benchmark-usage", "no result"),
    ],
)
def test_traps(results, name, reason):
    results.assert_stopped(name, "failed", reason)
