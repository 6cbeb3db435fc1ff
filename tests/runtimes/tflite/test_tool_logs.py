"""Delegation, memory and profiles in the logs of TensorFlow Lite's tools."""

import json
import textwrap

import pytest

from farm.runtimes.tflite.benchmark_model import BenchmarkModel
from farm.runtimes.tflite.label_image import LabelImage
from tests.support import farm_json, shared_file
from tests.support.logs import applied

TIMING = (
    "Inference timings in us: Init: 900, First inference: 7000, Warmup (avg): 7000, Inference (avg): 5200\n"
)
PARTLY = applied("EXTERNAL", "partially executed by the delegate w/ 1 delegate kernels")
HEADER = (
    "=== Run Order ===\n\t[node type]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]\n"
)


def external(library, options=""):
    return f"External delegate path: [/usr/lib/{library}]\nExternal delegate options: [{options}]\n"


def counted(name, taken, total):
    return f"INFO: {name}: {taken} nodes delegated out of {total} nodes with 1 partitions.\n"


def table(*rows):
    lines = (
        f"\t{op:>20}\t9.000\t{ms:.3f}\t1.0%\t2.0%\t0.000\t{calls}\t{name}\n" for op, ms, calls, name in rows
    )
    return f"{HEADER}{''.join(lines)}\n=== Top by Computation Time ===\n"


PROFILE = (
    f"{external('libvx_delegate.so')}ERROR: hybrid data type is not supported in conv2d.\n"
    f"WARNING: Fallback unsupported op 32 to TfLite\n{PARTLY}\n{TIMING}"
    "Memory footprint delta from the start of the tool (MB): init=3.5 overall=9.25\n"
    f"Profiling Info for Benchmark Initialization:\n{table(('AllocateTensors', 4, 1, 'AllocateTensors/0'))}"
    "Timings (microseconds): count=1 curr=4000\n"
    "Operator-wise Profiling Info for Regular Benchmark Runs:\n"
    + table(
        ("Vx Delegate", 3, 1, "[neck, skip]:40"),
        ("CONV_2D", 1.5, 1, "[head]:38"),
        ("Add (ND, F32)", 0.1, 4, "Delegate/Add (ND, F32):0"),
        ("TFLite_Detection_PostProcess", 0.3, 1, "[boxes]:39"),
    )
    + "Timings (microseconds): count=5 curr=1(all same)\nDelegate internal: \n"
    + table(("DelegateOpInvoke", 3, 1, "x"))
)


@pytest.mark.parametrize(
    ("said", "placement"),
    [
        (external("libarmnnDelegate.so", "backends:CpuAcc") + applied("EXTERNAL"), "cpu"),
        (external("libacme.so") + applied("EXTERNAL"), "unknown"),
        (applied("EXTERNAL"), "unknown"),
        (applied("GPU"), "gpu"),
        ("Applied NNAPI delegate.", "unknown"),
        (f"NNAPI accelerator name: [nnapi-reference]\n{applied('NNAPI')}", "cpu"),
        (counted("EthosuDelegate", 1, 1) + "Applied EXTERNAL delegate.", "npu"),
        (counted("NeutronDelegate delegate", 1, 33) + "Applied EXTERNAL delegate.", "partial"),
        (counted("NeutronDelegate", 0, 33) + "Applied EXTERNAL delegate.", "cpu"),
        (counted("AcmeDelegate delegate", 9, 9) + "Applied EXTERNAL delegate.", "unknown"),
        (counted("EthosuDelegate", 1, 1) + "Failed to apply EXTERNAL delegate.", "cpu"),
        (external("libneutron_delegate.so") + PARTLY + applied("XNNPACK"), "partial"),
    ],
)
def test_placement_needs_a_known_delegate_that_took_nodes(said, placement):
    assert BenchmarkModel().parse(f"{said}\n{TIMING}").placement == placement
    assert LabelImage().parse(f"{said}\naverage time: 3 ms\n").placement == placement


@pytest.mark.parametrize(
    ("runtime", "name", "placement"),
    [
        (BenchmarkModel, "armnn_cpu_counted_as_npu", "cpu"),
        (BenchmarkModel, "gpu_called_cpu", "gpu"),
        (BenchmarkModel, "old_applied_nnapi", "unknown"),
        (LabelImage, "label_image_all_nodes", "npu"),
    ],
)
def test_reported_logs_are_placed_right(runtime, name, placement):
    assert runtime().parse(shared_file(f"faults/{name}.txt").read_text()).placement == placement


def test_a_profile_gives_the_timed_runs_layers_and_the_delegates_reasons():
    reading = BenchmarkModel().parse(PROFILE)
    assert [(layer.name, layer.ms, layer.on, layer.reason) for layer in reading.layers] == [
        ("neck, skip", 3, "npu", None),
        ("head", 1.5, "cpu", "hybrid data type is not supported in conv2d."),
        ("Delegate/Add (ND, F32):0", 0.4, "cpu", None),
        ("boxes", 0.3, "cpu", "the delegate takes no custom operator"),
    ]
    assert (reading.summary.mean, reading.summary.n, reading.warnings) == (5.2, None, [])
    assert [(metric.name, metric.value) for metric in reading.metrics] == [("peak_memory", 9.25)]
    assert BenchmarkModel().parse(textwrap.indent(PROFILE.expandtabs(), "    ")) == reading


@pytest.mark.parametrize(
    ("damaged", "layers", "warning"),
    [
        (PROFILE.replace("1.500", "1.5??"), 3, "1 of the profile's rows"),
        (PROFILE[: PROFILE.index("[head]") + 3], 1, "cut short"),
        (PROFILE.replace("[avg ms]", "[mean]"), 0, "no column"),
    ],
    ids=["row", "cut", "header"],
)
def test_a_profile_that_cannot_be_read_costs_only_itself(damaged, layers, warning):
    reading = BenchmarkModel().parse(damaged)
    assert (reading.summary.mean, len(reading.layers)) == (5.2, layers)
    assert warning in reading.warnings[0]


def test_a_class_that_cannot_be_read_is_not_dropped_in_silence():
    reading = LabelImage().parse("average time: 3 ms\n#0.75: 653 uniform\n0.125: 907 tie\n")
    assert "could not be read" in reading.warnings[0]


@pytest.mark.parametrize(
    "name",
    [
        "benchmark_model/op_profile_mobilenet_old",
        "benchmark_model/op_profile_xnnpack_head",
        "ethosu_neutron/ethosu_op_benchmark_model",
    ],
)
def test_real_logs_give_their_layers_and_memory(name):
    expected = json.loads(shared_file(f"logs/{name}.json").read_text())
    log = shared_file(f"logs/{name}.txt").read_text()
    reading = BenchmarkModel().parse(log)
    assert reading.summary.model_dump(include=set(expected["latency_ms"])) == expected["latency_ms"]
    assert reading.placement == expected["placement"]
    memory = [expected["memory_mb"]["overall"]] if "memory_mb" in expected else []
    assert [metric.value for metric in reading.metrics] == memory
    for layer, row in zip(reading.layers, expected.get("layers", []), strict=True):
        assert (layer.op, layer.on, layer.name in row["name"]) == (row["type"], "cpu", True)
        assert layer.ms == pytest.approx(row["avg_ms"] * (row["times_called"] or 1))


def test_farm_parse_gives_metrics_and_layers_and_no_time_of_zero(tmp_path):
    (tmp_path / "log").write_text(PROFILE.replace("5200", "0"))
    code, result = farm_json("parse", "benchmark_model", tmp_path / "log")
    assert (code, result["latency_ms"], result["boxes"]) == (0, None, [])
    assert result["metrics"].pop("cpu_share")["value"] == pytest.approx(2.2 / 5.2)
    assert result["metrics"] == {"peak_memory": {"value": 9.25, "unit": "MiB", "better": "lower"}}
    assert {"name": "head", "op": "CONV_2D", "ms": 1.5, "on": "cpu"}.items() <= result["layers"][1].items()
    assert "0 ms" in result["warnings"][0]
