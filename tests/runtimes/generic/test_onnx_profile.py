"""Profiles that ONNX Runtime saved."""

import json

from farm.runtimes.generic.onnx_profile import read_trace
from tests.support import shared_file

CPU = "CPUExecutionProvider"


def node(name, op, start, duration, provider=CPU):
    args = {"op_name": op, "provider": provider}
    return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": duration, "args": args}


def trace(*runs):
    events = [event for run in runs for event in (*run, {"cat": "Session", "name": "model_run"})]
    return "[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n"


def times(reading):
    return [(layer.name, layer.ms, layer.on) for layer in reading.layers]


def test_a_layer_costs_its_median_without_the_warm_up():
    runs = (
        [node("body", "Conv", 0, us, "VSINPUExecutionProvider"), node("tail", "Erf", us, 50)]
        for us in (90000, 1000, 7000, 2000)
    )
    reading = read_trace(trace(*runs))
    assert times(reading) == [("body", 2, "npu"), ("tail", 0.05, "cpu")]
    assert (reading.placement, reading.summary, reading.warnings) == ("partial", None, [])


def test_a_loop_does_not_count_its_body_twice():
    run = [node("before", "Add", 0, 10), node("step", "Mul", 20, 100), node("step", "Mul", 130, 100)]
    reading = read_trace(trace([*run, node("loop", "Loop", 15, 230)]))
    assert times(reading) == [("before", 0.01, "cpu"), ("step", 0.2, "cpu"), ("loop", 0.03, "cpu")]


def test_a_cut_profile_gives_what_it_has_with_a_warning_and_proves_no_placement():
    whole = trace([node("body", "Conv", 0, 1000, "VSINPUExecutionProvider"), node("tail", "Erf", 0, 50)])
    reading = read_trace(whole[: whole.index("Erf")])
    assert (times(reading), reading.placement) == ([("body", 1, "npu")], "unknown")
    assert "cut off" in reading.warnings[0]


def test_anything_else_is_refused():
    for text in ("", "hello", "7", "[" * 100_000, '[{"cat": "Node", "name": "x_kernel_time"}]'):
        assert "no profile" in read_trace(text).failure


def test_a_real_profile_of_a_split_graph():
    reading = read_trace(shared_file("logs/onnxruntime/qnn_split_profile.trace").read_text())
    assert times(reading) == [
        ("QNNExecutionProvider partition 1", 129.165, "npu"),
        ("m", 0.058, "cpu"),
        ("QNNExecutionProvider partition 2", 186.561, "npu"),
    ]
    assert reading.placement == "partial"
