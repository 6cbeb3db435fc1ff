"""TensorFlow Lite's tools, on dropbear."""

import re

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support import rack
from tests.support.scene import ALL_PHOTOS, RED, SIDE, Results, counts, lay_out, trap

LABEL_IMAGE = {"runtime": "label_image"}
CACHED = {"options": {"delegate_options": {"allowed_cache_mode": True, "cache_file_path": "/tmp/graph"}}}
TARGETS = {
    "both": {"backend": ["cpu", "npu"]},
    "no-warmup": {"warmup": 0, "repeat": 1, "inputs": [], "expect": {}},
    "nnapi": {"options": {"delegate": "nnapi"}},
    "partial": trap("partial"),
    "profiled": trap("partial", profile=True),
    "xnnpack": {"options": {"xnnpack": True}},
    "other-delegate": {"options": {"delegate": "/usr/lib/libacme_delegate.so"}},
    "later": trap("later", **ALL_PHOTOS),
    "cached": CACHED,
    "cached-other": CACHED | {"model": "labels.txt"},
    "old": trap("old", **ALL_PHOTOS),
    "header": trap("two-outputs", model="net.tflite", preprocess={}, output={"tensor": "scores"}),
    "misspelt": {"options": {"delegate": "/usr/lib/libxv.so", "args": ["--use_npu=1"]}},
    "refused": trap("refused"),
    "must-be-whole": trap("partial", expect={"placement": "npu"}),
    "verify": trap("verify"),
    "invoke": trap("invoke"),
    "unwritable": trap("unwritable"),
    "background": trap("background"),
    "offset": trap("background", label_offset=1),
    "sign": {"output": {"dtype": "uint8"}},
    "label_image": LABEL_IMAGE | ALL_PHOTOS,
    "label_image-apply": trap("apply", **LABEL_IMAGE),
    "label_image-invoke": trap("invoke", **LABEL_IMAGE),
}


def tflite_with_two_outputs():
    graph, model, builder = schema.SubGraphT(), schema.ModelT(), flatbuffers.Builder()
    graph.tensors, graph.inputs, graph.outputs, graph.operators = [], [0], [1, 2], []
    for name, shape, kind in [
        ("images:0", [1, SIDE, SIDE, 3], schema.TensorType.UINT8),
        ("features", [1, 2], schema.TensorType.FLOAT32),
        ("scores", [1, 8], schema.TensorType.INT8),
    ]:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = name, shape, kind
        graph.tensors.append(tensor)
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.scale, tensor.quantization.zeroPoint = [0.25], [-4]
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("imx8mp"))
    (folder / "net.tflite").write_bytes(tflite_with_two_outputs())
    with rack.imx8mp(folder) as board:
        return Results(folder, {"imx": board | rack.ODD_WORKDIR}, TARGETS, **rack.TFLITE)


def test_counts_are_exact_and_the_graph_compile_is_kept_apart(results):
    case = results.passed("both[imx-npu]")
    assert (case["placement"], counts(case)) == ("npu", (2, 4))
    assert [case["latency_ms"][name] for name in ("min", "max", "mean", "median")] == [2.9, 3, 3, None]
    assert (case["conditions"]["first_inference_ms"], case["conditions"]["load_ms"]) == (2900, 12)


def test_xnnpack_is_the_cpu(results):
    case = results.passed("both[imx-cpu]")
    assert (case["placement"], case["latency_ms"]["mean"]) == ("cpu", 40)
    assert case["conditions"]["facts"]["xnnpack"] is True


def test_one_warm_up_always_runs(results):
    assert results.passed("no-warmup")["latency_ms"]["max"] == 3
    assert "compiles the graph" in results.notes("no-warmup")


def test_other_delegations(results):
    assert results.passed("nnapi")["conditions"]["facts"]["delegate"] == "NNAPI"
    assert results.passed("partial")["placement"] == "partial"
    assert "--use_npu=1" in " ".join(results["misspelt"]["notes"])


def test_xnnpack_gets_only_what_the_npu_left(results):
    assert results.passed("xnnpack")["placement"] == "npu"


def test_a_delegate_of_which_nothing_is_known_proves_nothing(results):
    assert results.passed("other-delegate")["placement"] == "unknown"


def test_two_models_do_not_share_a_graph_cache(results):
    one, other = (
        set(re.findall(r"cache_file_path:(/tmp/graph[.\w]*)", results.log(name)))
        for name in ("cached", "cached-other")
    )
    assert len(one) == len(other) == 1 and one != other


def test_a_profile_says_what_stayed_on_the_cpu_and_why(results):
    case = results.passed("profiled")
    assert [(layer["name"], layer["ms"], layer["on"], layer["reason"]) for layer in case["layers"]] == [
        ("features", 2.25, "npu", None),
        ("scores", 0.75, "cpu", "hybrid data type is not supported in conv2d."),
    ]
    assert [case["metrics"][name]["value"] for name in ("cpu_share", "peak_memory")] == [0.25, 12.25]


def test_an_old_build_falls_back_to_label_image(results):
    assert "label_image gave top-k" in results.notes("old")
    assert (results["old"]["placement"], results["old"]["latency_ms"]["mean"]) == ("npu", 3)


def test_the_models_header_names_the_input_and_splits_the_outputs(results):
    assert results.passed("header")["topk"][0] == {"index": RED, "label": "red", "score": (100 + 4) * 0.25}


def test_label_image_cannot_prove_placement(results):
    case = results.passed("label_image")
    assert (case["placement"], counts(case), case["latency_ms"]["mean"]) == ("unknown", (2, 4), 3.25)


def test_the_suggested_offset_mends_the_case(results):
    results.assert_stopped("background", "failed", "label_offset: 1")
    results.passed("offset")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("misspelt", "CPU fallback"),
        ("refused", "CPU fallback"),
        ("later", "CPU fallback"),
        ("must-be-whole", "placement is partial"),
        ("verify", "SIGSEGV: Failed to verify graph"),
        ("invoke", "failed to invoke"),
        ("unwritable", "wrote no output"),
        ("sign", "looks like int8"),
        ("label_image-apply", "CPU fallback"),
        ("label_image-invoke", "Failed to invoke"),
    ],
)
def test_traps(results, name, reason):
    results.assert_stopped(name, "failed", reason)
