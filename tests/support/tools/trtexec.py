"""A stand-in for trtexec, whose times are made up. Its "network" doubles and negates 4 floats."""

import array
import json
import os
import sys
from pathlib import Path

flags = dict(word.partition("=")[::2] for word in sys.argv[1:])
trap = os.environ.get("TRAP")
BANNER = (
    f"TensorRT.trtexec [TensorRT v{os.environ.get('RELEASE', '8602')}] # trtexec {' '.join(sys.argv[1:])}"
)


def say(text, level="I"):
    print(f"[01/02/2031-03:04:05] [{level}] {text}")


def fail(text):
    say(text, "E")
    say("Engine set up failed", "E")
    sys.exit(f"&&&& FAILED {BANNER}")


def build():
    with Path(os.environ["BUILDS"]).open("a") as builds:
        builds.write(os.environ["NAME"] + "\n")
    on_dla = "--useDLACore" in flags
    if on_dla and trap == "no-dla":
        fail("Cannot create DLA engine, 0 not available")
    if on_dla and trap == "partial" and "--allowGPUFallback" not in flags:
        fail("Error[9]: layer head is not supported on DLA")
    say("[TRT] ---------- Layers Running on DLA ----------")
    say(f"[TRT] [{'Dla' if on_dla and trap != 'refused' else 'Gpu'}Layer] stem")
    say(f"[TRT] [{'Dla' if on_dla and not trap else 'Gpu'}Layer] SHUFFLE: head")
    Path(flags["--saveEngine"]).write_text("an engine")


def infer():
    assert Path(flags["--loadEngine"]).read_text() == "an engine"
    if trap == "crash":
        sys.exit(0)
    name, _, file = flags.get("--loadInputs", "'x':").rpartition(":")
    assert name == "'x'"
    values = array.array("f", Path(file).read_bytes()) if file else [0.5] * 4
    values = [0] * 4 if trap == "zeros" else values
    outputs = {"negated": [-value for value in values], "doubled": [2 * value for value in values]}
    saved = json.dumps([{"name": key, "dimensions": "1x4", "values": each} for key, each in outputs.items()])
    Path(flags["--exportOutput"]).write_text(saved.replace("1.0,", "-nan,") if trap == "nan" else saved)
    runs = [
        {"startH2dMs": 100 + 4 * at if at else 0, "endD2hMs": 104 + 4 * at, "latencyMs": 4 if at else 104}
        for at in range(int(flags["--iterations"]))
    ]
    for run in runs:
        run["latencyMs"] *= {"slow": 3, "zero": 0, "not-a-time": float("nan")}.get(trap, 1)
    if "--exportTimes" in flags and trap != "no-time":
        Path(flags["--exportTimes"]).write_text(json.dumps(runs))
    say("Throughput: 80 qps")
    say("Latency: min = 4 ms, max = 104 ms, mean = 12 ms, median = 4 ms, percentile(99%) = 104 ms")
    if "--dumpProfile" in flags:
        say("=== Profile (10 iterations ) ===")
        for row in (
            "30.00 3.0000 3.0000 75.0 stem",
            "10.00 1.0000 1.0000 25.0 head",
            "40.00 4.0 4.0 100.0 Total",
        ):
            say(f"  {row}")


print(f"&&&& RUNNING {BANNER}")
if "--help" in flags:
    sys.exit(print("  --skipInference"))
build() if "--onnx" in flags else infer()
print(f"&&&& PASSED {BANNER}")
