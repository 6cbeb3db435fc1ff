"""A stream's p99 beside MLPerf LoadGen's, and what a million frames cost the host."""

import queue
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import mlperf_loadgen as loadgen
import numpy as np

from benchmarks.figure import Figure, conclude, cost_of
from farm.runner.frames import queued, tails_of
from tests.support import FARM
from tests.support.workspace import Workspace, scripted

FRAMES, FPS, SECONDS_A_CALL = 1500, 100, 0.005
STALLS = {
    "one stall of 500 ms": {99: 0.5},
    "five stalls of 100 ms": dict.fromkeys(range(99, FRAMES, 300), 0.1),
}


def against_loadgen(folder: Path, stalls: dict[int, float]) -> tuple[float, float, float]:
    """LoadGen's p99 in its Server scenario, ours from the same arrivals and calls, and the calls' own."""
    waiting, due, own = queue.SimpleQueue(), [], []

    def issue(samples) -> None:
        for sample in samples:
            due.append(time.perf_counter() * 1000)
            waiting.put(sample.id)

    def serve() -> None:
        while True:
            sample, began = waiting.get(), time.perf_counter()
            time.sleep(SECONDS_A_CALL + stalls.get(len(own), 0))
            own.append((time.perf_counter() - began) * 1000)
            loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(sample, 0, 0)])

    threading.Thread(target=serve, daemon=True).start()
    settings, log = loadgen.TestSettings(), loadgen.LogSettings()
    settings.scenario, settings.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
    settings.min_duration_ms, settings.server_target_qps = 0, FPS
    settings.min_query_count = settings.max_query_count = FRAMES
    log.log_output.outdir, log.enable_trace = str(folder), False
    system = loadgen.ConstructSUT(issue, lambda: None)
    library = loadgen.ConstructQSL(16, 16, lambda _: None, lambda _: None)
    loadgen.StartTestWithLogSettings(system, library, settings, log)
    loadgen.DestroyQSL(library)
    loadgen.DestroySUT(system)
    summary = (folder / "mlperf_log_summary.txt").read_text()
    theirs = float(re.search(r"99\.00 percentile latency \(ns\)\s*: (\d+)", summary)[1]) / 1e6
    return theirs, tails_of(queued(np.array(own), np.array(due)))["p99"], tails_of(np.array(own))["p99"]


def million_frames(folder: Path) -> list[Figure]:
    ws = Workspace(folder)
    tool = scripted(
        "awk 'BEGIN { for (n = 0; n < 1e6; n++) print 1 + rand(), \"ms\" }'", parse={"sample": r"(\S+) ms"}
    )
    ws.suite(m={"stream": {"fps": 500, "for": "1ms"}, "warmup": 0, **tool})
    cost = cost_of([*FARM, "run"], ws.root)
    (run,) = ws.runs()
    if run.cases[0].stream.frames != 10**6:
        sys.exit(f"only {run.cases[0].stream.frames} frames were read")
    sizes = {path.suffix: path.stat().st_size / 1e6 for path in (ws.reports / run.run).glob("*.*")}
    return [
        Figure("a million frames: peak MB on the host", cost.peak_mb, most=200),
        Figure("a million frames: MB of record", sizes[".jsonl"], most=1),
        Figure("a million frames: MB of page", sizes[".html"], most=1),
    ]


def figures(tmp: Path) -> list[Figure]:
    found = []
    for name, stalls in STALLS.items():
        theirs, ours, calls = against_loadgen(tmp, stalls)
        found += [
            Figure(f"{name}: the calls' own p99, ms", calls),
            Figure(f"{name}: LoadGen's p99, ms", theirs),
            Figure(f"{name}: our p99, as a share of that", ours / theirs, least=0.95, most=1.05),
        ]
    return found + million_frames(tmp / "workspace")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        conclude(figures(Path(scratch)))
