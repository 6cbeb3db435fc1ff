"""The zhouyi demo, on legacy ssh."""

import pytest

from tests.support import rack
from tests.support.scene import ALL_PHOTOS, RED, SIDE, Results, counts, lay_out, trap

TARGETS = {
    "scaled": {"output": {"scale": 0.125}},
    "two-batches": {"warmup": 0, "repeat": 53, "inputs": [], "expect": {}},
    "own-recipe": {"preprocess": {"size": SIDE, "dtype": "int8", "mean": 107}},
    "leak": trap("leak", **ALL_PHOTOS),
    "too-large": trap("too-large"),
    "built-in-driver": {"env": {"TRAP": "leak", "BUILT_IN": "yes"}},
    "flicker": trap("flicker"),
    "job": trap("job"),
    "no-driver": trap("no-driver"),
    "wrong-size": {"preprocess": {"size": 8}},
    "sign": {"output": {"dtype": "uint8"}},
    "background": trap("background"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("r329"))
    with rack.r329_on_ssh(folder) as board:
        return Results(folder, {"r329": board}, TARGETS)


def test_each_process_is_one_cold_sample(results):
    case = results.passed("scaled")
    assert (case["samples_ms"], counts(case), case["placement"]) == ([21, 20, 21, 20], (2, 4), "npu")
    assert (case["conditions"]["resolution_ms"], case["conditions"]["first_inference_ms"]) == (1, 90)
    assert case["topk"][0] == {"index": RED, "label": "red", "score": 12.5}
    assert "cold start" in results.notes("scaled")


def test_the_loop_runs_on_the_board(results):
    assert len(results.passed("two-batches")["samples_ms"]) == 53
    assert results.log("two-batches").count("$ for each") == 3


def test_another_recipe_is_made_on_the_host(results):
    assert results.passed("own-recipe")["topk"][0]["score"] == (200 - 107 + 127) // 2


def test_exhausted_memory_is_retried_once_on_the_record(results):
    case = results.passed("leak")
    assert (case["attempts"], len(case["samples_ms"])) == (2, 4)
    assert case["retries"][0]["recovery"] == ["reloaded the NPU driver"]
    assert results["too-large"]["attempts"] == 2


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("too-large", "failed", "too large"),
        ("built-in-driver", "error", "did not reload (aipu is builtin)"),
        ("job", "failed", "AIPU_finish_job: the job ended with an exception"),
        ("flicker", "failed", "top-1 is 5 (blue)"),
        ("no-driver", "error", "AIPU_init_ctx"),
        ("wrong-size", "failed", "takes 6x6 pixels, not 8x8"),
        ("sign", "failed", "int8 read as uint8"),
        ("background", "failed", "label_offset: 1"),
    ],
)
def test_traps(results, name, status, reason):
    results.assert_stopped(name, status, reason)
    assert name not in ("job", "too-large") or results[name]["latency_ms"] is None
