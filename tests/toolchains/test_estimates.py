"""Pulsar2's estimate of each layer, and the cache that keeps it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.toolchains.build import build_model
from farm.toolchains.pulsar2 import read_trace
from tests.support import write

PULSAR2 = {"toolchain": "pulsar2", "source": "net.onnx", "config": "config/pulsar2.json"}


def trace(*tasks):
    events = [{"ph": "X", "name": name, "ts": start, "dur": length} for name, start, length in tasks]
    return json.dumps({"traceEvents": [{"ph": "M", "name": "process_name"}, *events]})


TRACE = trace(
    ("ld:/stem/Conv_output_0_12__0", 0, 100),
    ("/stem/Conv_output_s0_gop_3_1", 50, 250),
    ("/stem/Conv_output_s1_gop_3_2", 50, 250),
    ("/head.1/Gemm_7_0", 200, 200),
    ("st:/head.1/Gemm_7_1", 500, 50),
)


def test_a_profiled_build_has_its_estimate_also_from_the_cache(lab):
    write(lab.bin / "trace.json", TRACE)
    assert lab.build(**PULSAR2).layers == ()
    first, second = (build_model(lab.case(PULSAR2, profile=True), lab.cache) for _ in range(2))
    assert [(layer.name, layer.ms, layer.on, layer.estimate) for layer in first.layers] == [
        ("/stem/Conv_output", 0.25, "npu", True),
        ("/head.1/Gemm", 0.2, "npu", True),
    ]
    assert (second.cached, second.layers, second.warnings) == (True, first.layers, ())


@pytest.mark.parametrize(
    "text", [None, TRACE[:-9], "{}", "[]", "[1]", pytest.param("[" * 5000, id="deep"), trace(("a", 0, "nan"))]
)
def test_a_trace_that_cannot_be_read_costs_the_estimate_alone(lab, text):
    if text:
        write(lab.bin / "trace.json", text)
    built = build_model(lab.case(PULSAR2, profile=True), lab.cache)
    assert built.model.is_file() and built.layers == ()
    assert "trace.json" in built.warnings[0]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 60), st.integers(0, 30)), min_size=1))
def test_layers_add_up_to_the_time_that_the_npu_is_busy(tmp_path_factory, tasks):
    layers = read_trace(write(tmp_path_factory.getbasetemp() / "trace.json", trace(*tasks)))
    busy = {moment for _, start, length in tasks for moment in range(start, start + length)}
    assert sum(layer.ms for layer in layers) == pytest.approx(len(busy) / 1000)


def test_a_build_that_the_first_release_cached_is_used(lab):
    """The folder's name and the record are as that release wrote them."""
    entry = lab.cache / "command-6cee0855ed9f46db6989"
    write(entry / "model" / "model.bin", "model\n")
    write(entry / "build.log", "")
    told = {"version": None, "facts": {}, "output_scale": None, "placement": None}
    digest = "510ad26a43a42bf8aaf4ad64d9ca1ebe6a798f1f9dfd4a2da37e5d28043e1a57"
    write(entry / "build.json", json.dumps({"digest": digest, "told": told}))
    built = lab.build(command=": ; echo model > {output}")
    assert (built.cached, built.layers, built.model.parents[1]) == (True, (), entry)
