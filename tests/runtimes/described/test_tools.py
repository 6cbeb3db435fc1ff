"""Tools that are described as data: their real logs, stand-ins for them, and a type of the user's own."""

import json
import os
import struct

import pytest
from ruamel.yaml import YAML

from farm.runtimes.common.failures import known_cause
from farm.runtimes.registry import find_runtime
from tests.support import ROOT, shared_file
from tests.support.workspace import TINY, Workspace

RUNTIMES = {
    "hailortcli": "hailortcli",
    "trtexec": "trtexec",
    "benchmark_app": "openvino",
    "benchmark_model": "benchmark_model",
}
LOGS = [
    f"{folder}/{path.stem}"
    for folder in RUNTIMES
    for path in sorted((ROOT.parent / "shared/logs" / folder).glob("*.txt"))
]
# For each failed log: words of its cause, and who is to blame.
CAUSES = {
    "benchmark_driver_mismatch": ("HAILO_INVALID_DRIVER_VERSION(76)", "lab"),
    "identify_no_driver": ("driver is not installed", "lab"),
    "run_device_busy": ("HAILO_OUT_OF_PHYSICAL_DEVICES(74)", "lab"),
    "engine_wrong_gpu": ("expecting compute 8.6 got compute 8.0", "case"),
    "engine_wrong_version": ("incompatible serialization version", "case"),
    "missing_library": ("libcublas.so.12", "lab"),
    "onnx_parse_failed": ("/Tile ITensor", "case"),
    "cut_model": ("corrupted or malformed", "case"),
    "dynamic_input": ("is dynamic", "case"),
    "no_npu": ("Plugin compiler is absent", "lab"),
    "no_opencl": ("libOpenCL.so.1", "lab"),
    "unknown_device": ("is not registered", "case"),
    "android_allocate_failed": ("BATCH_MATMUL", None),
    "android_nnapi_bad_data": ("NNAPI", "case"),
    "android_nnapi_compile_failed": ("Nnapi", "case"),
}


@pytest.mark.parametrize("name", LOGS)
def test_real_logs_give_their_recorded_values(name):
    folder, stem = name.split("/")
    text, values = (
        shared_file(f"logs/{name}.txt").read_text(),
        json.loads(shared_file(f"logs/{name}.json").read_text()),
    )
    reading = find_runtime(RUNTIMES[folder])().parse(text)
    if values.get("failed") or values.get("failure"):
        known = known_cause(text)
        assert CAUSES[stem][0] in reading.failure and (known and known[1].blame) == CAUSES[stem][1]
        return
    latency = (values["latency_ms"] or {}) | {"p90": values.get("p90_ms"), "p99": values.get("p99_ms")}
    latency = {key: ms for key, ms in latency.items() if ms}
    assert reading.failure is None and bool(reading.summary) == bool(latency)
    assert {key: getattr(reading.summary, key) for key in latency} == pytest.approx(latency)
    assert reading.placement == (values.get("placement") or values["backend"] or "unknown")
    metrics = {metric.name: metric.value for metric in reading.metrics}
    for key, rate in (values.get("throughput") or {}).items():
        assert metrics["hw_throughput" if key == "hw_only_fps" else "throughput"] == rate
    assert metrics.get("power") == values.get("power_w", {}).get("mean")
    numbers = {f"compute {key} ms": ms for key, ms in values.get("compute_ms", {}).items()}
    numbers |= {"p95 ms": values.get("p95_ms"), "max power W": values.get("power_w", {}).get("max")}
    numbers["batch"] = values.get("batch") if "--batch" in text else None
    assert all(float(reading.facts[key]) == pytest.approx(value) for key, value in numbers.items() if value)
    if values.get("count"):
        printed = reading.facts.get("frames") or reading.facts.get("profiled runs")
        assert int((reading.summary and reading.summary.n) or printed) == values["count"]
    assert values.get("accelerator") in (None, reading.facts.get("accelerator"))
    for key in {"architecture", "firmware", "inputs", "outputs"} & set(values):
        assert (reading.facts | reading.versions)[key] == values[key]


def test_benchmark_app_in_microseconds_on_auto():
    lines = [
        "Execution Devices:['(CPU)']",
        "Count: 7 iterations",
        " Median: 250.00 us",
        " Average: 300.50 us",
    ]
    reading = find_runtime("openvino")().parse("".join(f"[ INFO ] {line}\n" for line in lines))
    assert (reading.placement, reading.summary.n, reading.summary.median) == ("cpu", 7, 0.25)


HAILORTCLI = """#!/bin/sh
[ "$1" = --version ] && echo "HailoRT-CLI version ${RELEASE:-4.20.0}" && exit
[ -z "$STATUS" ] || { echo "[HailoRT CLI] [error] failed with status=HAILO_ANY($STATUS)"; exit $STATUS; }
case "${RELEASE:-4} $*" in
"4 run "*latency*) printf '> Inference result:\\n    Frames count: 10\\n    HW Latency: 3.25 ms\\n' ;;
"4 run "*) printf '> Inference result:\\n    Frames count: 900\\n    FPS: 450.50\\n' ;;
"4 benchmark "*) printf 'FPS (hw_only) = 460\\n  (streaming) = 450.5\\nLatency (hw) = 3.25 ms\\n' ;;
5*" run2 "*latency*) printf 'net: hw latency: 9.00 ms\\n\\033[Anet: hw latency: 3.25 ms\\n' ;;
5*" run2 "*) printf 'net: fps: 0.00\\n\\033[Anet: fps: 450.50\\n' ;;
*) exit 109 ;;
esac
"""
TRTEXEC = """echo '[I] [DlaLayer] a'; echo '[I] Throughput: 9 qps'
echo '[I] Latency: min = 1 ms, max = 3 ms, mean = 2 ms'"""
ACME = {
    "backend": "gpu",
    "command": "echo on $UNIT; echo median 4, p99 9; echo used 3; exit ${STATUS:-0}",
    "parse": {"median": r"median (\d+)", "p99": r"p99 (\d+)", "gpu": "on gpu", "lab_error": "on strike"},
}


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("described"))
    ws.write("bin/hailortcli", HAILORTCLI)
    ws.write("bin/trtexec", f"#!/bin/sh\n{TRTEXEC}\n")
    local = ws.local("b", env={"PATH": f"{ws.root}/bin:{os.environ['PATH']}"})
    ws.boards(
        **{name: local | {"type": name, "workdir": ws.root / name} for name in ("hailo", "acme", "jetson")},
        b=local,
    )
    ws.write(
        "devices/types.yaml",
        json.dumps({"types": {"acme": ACME, "jetson": {"runtime": "command", "backend": "npu"}}}),
    )
    for name in ("net.hef", "resnet50.hef"):
        ws.write(f"suites/{name}", "").write_bytes(b"\1HEF" + struct.pack(">II", 2, 4) + bytes(40))
    ws.write("suites/resnet50.onnx", "a model")
    recipes = (
        (ROOT / "tests/runtimes/described/recipes.yaml").read_text().replace("/usr/src/tensorrt/bin/", "")
    )
    released = YAML(typ="safe").load(recipes)["benchmarks"]

    def target(board, more=None, **env):
        return {"targets": [{"board": board, "model": "net.hef", "env": env} | (more or {})]}

    ws.suite(
        four=target("hailo"),
        five=target("hailo", RELEASE="5.2.0"),
        **{f"status{status}": target("hailo", STATUS=status) for status in (64, 74, 76, 93)},
        typed=target("acme", {"parse": {"metrics": {"peak_memory": r"used (\d+)"}}}, UNIT="gpu"),
        fell_back=target("acme", UNIT="cpu"),
        on_strike=target("acme", UNIT="strike", STATUS=1),
        own_jetson={"targets": [released["jetson"]["targets"][0] | {"board": "jetson"}]},
        **{f"{name}_recipe": recipe for name, recipe in released.items()},
    )
    return ws


@pytest.fixture(scope="module")
def run(ws):
    return ws.run()


@pytest.mark.parametrize("name", ["four", "five", "hailo_recipe"])
def test_hailo_gives_latency_and_throughput(run, name):
    case = run.named(name)
    assert (case["status"], case["placement"]) == ("passed", "npu"), case["reason"]
    assert (case["latency_ms"]["mean"], case["metrics"]["throughput"]["value"]) == (3.25, 450.5)


def test_hailos_status_says_who_must_act(run):
    assert [run.named(f"status{status}")["status"] for status in (64, 74, 76, 93)] == [
        *["error"] * 3,
        "failed",
    ]


def test_a_type_carries_a_command_and_a_target_adds_to_its_patterns(run):
    case = run.named("typed")
    assert (case["status"], case["placement"], case["metrics"]["peak_memory"]["value"]) == (
        "passed",
        "gpu",
        3,
    )
    assert (case["latency_ms"]["median"], case["latency_ms"]["p99"]) == (4, 9)
    assert (run.named("fell_back")["status"], run.named("fell_back")["placement"]) == ("failed", "cpu")
    assert run.named("on_strike")["status"] == "error" and "on strike" in run.named("on_strike")["reason"]


@pytest.mark.parametrize("name", ["own_jetson", "jetson_recipe"])
def test_a_jetson_of_the_users_own_still_runs(run, name):
    assert (run.named(name)["status"], run.named(name)["placement"]) == ("passed", "npu")


def test_farm_parse_tries_a_benchmarks_patterns_on_a_saved_log(ws):
    log = ws.write("saved.txt", "on gpu\nmedian 5, p99 8\n")
    assert "--case" in ws.farm("parse", "command", log).stderr
    assert "median 5 ms" in ws.farm("parse", "command", log, "--case", "fell_back").stdout
    assert "fell_back" in ws.farm("parse", "command", log, "--case", "fel_back").stderr


def test_a_jetson_of_the_users_own_with_another_runtime_stays_on_the_cpu(tmp_path):
    ws = Workspace(tmp_path)
    ws.write("devices/types.yaml", "types: {jetson: {runtime: onnxruntime}}")
    ws.boards(b=ws.local("b") | {"type": "jetson"})
    ws.suite(net={**TINY, "targets": "b"})
    assert "net[b-cpu]" in ws.farm("check").stdout
