"""The measuring loop. Its arguments are a JSON file with the request, and the rest of it as JSON."""

import base64
import gc
import json
import os
import re
import struct
import sys
import threading
import time
from collections import Counter, deque
from typing import Any, Deque, List, Optional

from .engine import Engine, Json, arrays_for, load
from .lite_engine import LiteEngine
from .onnx_engine import OnnxEngine
from .openvino_engine import OpenVinoEngine

REPORT_NAME = "report.json"
FRAMES = "farm frames "  # then the time and the wait of each, in ms
SECONDS_A_BATCH, MOST_A_BATCH = 0.25, 1000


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


def run_stream(engine: Engine, arrays: List[Any], fps: Optional[float], seconds: float) -> None:
    """Frame i is due at i / fps, whatever became of those before it. None is dropped."""
    times: Deque[float] = deque()
    is_over = threading.Event()
    sender = threading.Thread(target=send_frames, args=(times, is_over), daemon=True)
    sender.start()
    clock, frame = time.perf_counter, 0
    began = clock()
    try:
        while True:
            now = clock() - began
            due = frame / fps if fps else now
            if max(now, due) >= seconds:
                break
            engine.feed(arrays)
            if due > now:
                time.sleep(max(began + due - clock(), 0))
            start = clock()
            engine.invoke()
            times.extend(((clock() - start) * 1000, max(start - began - due, 0) * 1000))
            frame += 1
    finally:
        is_over.set()
        sender.join()


def send_frames(times: Deque[float], is_over: threading.Event) -> None:
    """On a thread of its own, so that a slow link delays no frame."""
    while True:
        was_over = is_over.wait(SECONDS_A_BATCH)
        for count in batch_sizes(len(times) // 2):
            batch = struct.pack("<{}f".format(2 * count), *[times.popleft() for _ in range(2 * count)])
            print("\n" + FRAMES + base64.b64encode(batch).decode(), flush=True)
        if was_over:
            return


def batch_sizes(frames: int) -> List[int]:
    return [min(MOST_A_BATCH, frames - first) for first in range(0, frames, MOST_A_BATCH)]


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
    if "stream" in request:
        report["samples_ms"] = []
        run_stream(engine, arrays, **request["stream"])
    else:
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
    engines = {"onnxruntime": OnnxEngine, "litert": LiteEngine, "openvino": OpenVinoEngine}
    engine = engines[request["engine"]](request)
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
