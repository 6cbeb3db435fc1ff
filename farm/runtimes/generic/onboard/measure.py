"""The measuring loop. Its arguments are a JSON file with the request, and the rest of it as JSON."""

import gc
import json
import os
import re
import sys
import time
from collections import Counter
from typing import Any, List, Optional

from .engine import Engine, Json, arrays_for, load
from .lite_engine import LiteEngine
from .onnx_engine import OnnxEngine

REPORT_NAME = "report.json"


def milliseconds(action: Any, *arguments: Any) -> float:
    start = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - start) * 1000


def kernel_figure(path: str, pattern: str) -> Optional[float]:
    try:
        with open(path, errors="replace") as file:
            match = re.search(pattern, file.read())
    except OSError:
        return None
    return float(match.group(1)) if match else None


def uptime() -> Optional[float]:
    return kernel_figure("/proc/uptime", r"([\d.]+)")


def infer(engine: Engine, arrays: List[Any]) -> float:
    engine.feed(arrays)  # each time, since an interpreter may reuse the input's memory
    return milliseconds(engine.invoke)


def placed(engine: Engine, warmup: int) -> Json:
    """Each provider's count of nodes. The nodes are listed for a profile, or if several providers ran."""
    nodes = engine.nodes(warmup)
    if nodes is None:
        return {"by": None, "nodes": []}
    by = Counter(node["by"] for node in nodes if not node["op"].startswith("Memcpy"))
    return {"by": by, "nodes": nodes if engine.request["profile"] or len(by) > 1 else []}


def time_loop(engine: Engine, arrays: List[Any]) -> Json:
    """The first inference is always set apart, and counts as warm-up."""
    request = engine.request
    report: Json = {"first_ms": infer(engine, arrays)}
    if not request["profile"]:
        report.update(placed(engine, 0))
    gc.disable()
    for _ in range(request["warmup"] - 1):
        infer(engine, arrays)
    start = uptime()
    report["samples_ms"] = [infer(engine, arrays) for _ in range(request["repeat"])]
    report["span"] = [start, uptime()]
    gc.enable()
    # Not getrusage, whose peak starts at that of the process that started this one.
    report["peak_kib"] = kernel_figure("/proc/self/status", r"VmHWM:\s*(\d+) kB")
    if request["profile"]:
        report.update(placed(engine, request["warmup"]))
    return report


def measure(request: Json) -> Json:
    load("numpy")
    engine = {"onnxruntime": OnnxEngine, "litert": LiteEngine}[request["engine"]](request)
    report: Json = {"version": engine.version, "load_ms": milliseconds(engine.open), "answers": []}
    for position, given in enumerate(request["samples"]):
        arrays = arrays_for(engine, given)
        if position == 0:
            report["load_ms"] += milliseconds(engine.fit, arrays)
            report.update(time_loop(engine, arrays))
        else:
            engine.fit(arrays)
            infer(engine, arrays)
        if request["answers"]:
            report["answers"].append(save_outputs(engine, request["output"], position))
        elif not request["profile"]:
            report.update(look_at_outputs(engine, arrays))
    report.update(notes=engine.notes, devices=engine.devices)
    return report


def look_at_outputs(engine: Engine, zeros: List[Any]) -> Json:
    """Zeros may give a sound model NaN, as when it divides by their norm. So random input is tried too."""
    numpy = load("numpy")

    def first_with(flaw: Any) -> Optional[str]:
        floats = [
            pair for pair in engine.outputs() if hasattr(pair[1], "dtype") and pair[1].dtype.kind == "f"
        ]
        return next((facts["name"] or "output" for facts, array in floats if flaw(array).any()), None)

    if not first_with(lambda array: ~numpy.isfinite(array)):
        return {}
    random = numpy.random.RandomState(0)
    # Integers may be indices or a mask, for which 1 is nearly always valid.
    fills = [random.uniform(0.1, 1, one.shape) if one.dtype.kind == "f" else one + 1 for one in zeros]
    try:
        infer(engine, [numpy.asarray(fills[at], one.dtype) for at, one in enumerate(zeros)])
    except Exception:  # the runtimes' errors share no narrower class
        return {"not_finite": True}
    return {"not_finite": True, "always_nan": first_with(numpy.isnan)}


def save_outputs(engine: Engine, folder: str, position: int) -> List[Json]:
    saved = []
    for order, (facts, array) in enumerate(engine.outputs()):
        if hasattr(array, "dtype") and array.dtype.kind in "biuf":
            name = "{}-{}.bin".format(position, order)
            array.tofile(os.path.join(folder, name))
            saved.append(dict(facts, file=name, dtype=array.dtype.name, shape=list(array.shape)))
        elif position == 0:
            engine.notes.append(
                "the output '{}' is no tensor of numbers, so it was left out".format(facts["name"])
            )
    return saved


def main() -> None:
    with open(sys.argv[1]) as file:
        request = dict(json.load(file), **json.loads(sys.argv[2]))
    report = measure(request)
    with open(os.path.join(request["output"], REPORT_NAME), "w") as file:
        json.dump(report, file)
    print("{} {}".format(request["engine"], report["version"]))
    print("load {load_ms:.3f} ms, first inference {first_ms:.3f} ms".format(**report))
    print("nodes " + json.dumps(report["by"]))
    for number, sample in enumerate(report["samples_ms"], 1):
        print("iteration {} {:.3f} ms".format(number, sample))
