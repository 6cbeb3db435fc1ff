"""Logs written for these tests in the vendors' formats, with what each must parse to. None is a board's."""

from dataclasses import dataclass, field


@dataclass
class Sample:
    runtime: str
    text: str
    latency: dict = field(default_factory=dict)
    topk: list = field(default_factory=list)  # (index, label, score)
    placement: str | None = None
    samples: list = field(default_factory=list)
    failure: str | None = None


def tflite(delegation, measured, closing="2450.5"):
    return (
        f"INFO: STARTING!\nINFO: Graph: [net.tflite]\n{delegation}\n"
        "INFO: count=3 first=2100345 curr=2600 min=2600 max=2100345 avg=701882 std=988862\n\n"
        f"INFO: {measured}\n\n"
        "INFO: Inference timings in us: Init: 8120, First inference: 2100345, Warmup (avg): 701882, "
        f"Inference (avg): {closing}\n"
    )


def applied(name, share="completely executed by the delegate"):
    return f"INFO: Explicitly applied {name} delegate, and the model graph will be {share}."


def paddle_image(label, timing):
    return f"Top1 {label} - 0.812500\nTop2 T-shirt - plain, white - 0.125000\n{timing}"


def paddle_b(number, ms):
    times = f"{ms} ms, avg 1.000000 ms, max 99.000000 ms, min 1.000000 ms\n"
    timing = f"Preprocess time: 7.0 ms, avg 7.0 ms, max 7.0 ms, min 7.0 ms\nPrediction time: {times}"
    return f"[{number}/2] Processing a.jpg\n" + paddle_image("red fox", timing)


def paddle_c(number, ms):
    timing = (
        f"[{number}] Preprocess time: 7.000000 ms Prediction time: {ms} ms Postprocess time: 3.000000 ms\n"
    )
    return paddle_image("red fox", timing)


def zhouyi(ms, error=""):
    result = (
        "Decode Result:\r\n    0: class  278, prob 101; label: red fox, Vulpes\r\n"
        "    1: class   31, prob  -4; label: frog\r\n"
    )
    return (
        "Usage: \r\nStep 1 init ctx handle cost 2 ms\r\nStep 2 load graph cost 88 ms\r\n"
        f"Step 5 AIPU_create_job cost 1 ms\r\n{error}Step 5 AIPU_finish_job cost {ms} ms\r\n"
        f"{'' if error else result}Step 5 decode_result cost 0 ms\r\nStep 5 AIPU_clean_job cost 0 ms\r\n"
    )


def mlperf(laps, results="0.125,0.000,0.875"):
    stamps = "".join(f"m-lap-us-{lap}\r\n" for lap in laps)
    return (
        f"m-warmup-start-2\r\nm-warmup-done\r\nm-infer-start-4\r\n{stamps}m-infer-done\r\n"
        f"m-results-[{results}]\r\nm-ready\r\n"
    )


def paddle_graph(clusters, *operators):
    boxes = "".join(
        f'   node_{number}[label="{name}" shape="box" style="filled" color="black" '
        f'fillcolor="{"red" if "_subgraph_" in name else "white"}"]\n'
        for number, name in enumerate(["feed0", *operators, "fetch0"])
    )
    return f"subgraph clusters: {clusters}\ndigraph G {{\n{boxes}}} // end G\n"


SPREAD = "count=20 first=2500 curr=2410 min=2400 max=2712 avg=2450.5 std=61"
SUMMARY = {"n": 20, "min": 2.4, "max": 2.712, "mean": 2.4505, "median": None}
PADDLE_TOP = [(None, "red fox", 0.8125), (None, "T-shirt - plain, white", 0.125)]
PADDLE_C = (
    paddle_c(0, "41.500000")
    + paddle_c(1, "40.500000")
    + "Prediction time: avg 41.000000 ms, max 41.500000 ms, min 40.500000 ms\nDone.\n"
)
LIBRARY = "[I  3/ 9 10:01:02.345 .../driver/eeasytech_npu/engine.cc:51 Build] "
MLPERF_TOP = [(2, None, 0.875), (0, None, 0.125)]
LABEL_IMAGE = "INFO: invoked\nINFO: average time: 12.25 ms\nINFO: 0.5: 278 278:red fox, Vulpes\n"
LABEL_TOP = [(278, "278:red fox, Vulpes", 0.5)]

SAMPLES = {
    "vx": Sample("benchmark_model", tflite(applied("EXTERNAL"), SPREAD), SUMMARY, placement="npu"),
    "xnnpack": Sample("benchmark_model", tflite(applied("XNNPACK"), SPREAD), SUMMARY, placement="cpu"),
    "created only": Sample(
        "benchmark_model", tflite("EXTERNAL delegate created.", SPREAD), SUMMARY, [], "cpu"
    ),
    "nnapi on its reference device": Sample(
        "benchmark_model",
        tflite(f"NNAPI accelerators available: [nnapi-reference]\n{applied('NNAPI')}", SPREAD),
        SUMMARY,
        placement="cpu",
    ),
    "partial, then xnnpack": Sample(
        "benchmark_model",
        tflite(
            "ERROR: Fallback unsupported op 32 to TfLite\n"
            + applied("EXTERNAL", "partially executed by the delegate w/ 2 delegate kernels")
            + f"\n{applied('XNNPACK')}",
            SPREAD,
        ),
        SUMMARY,
        placement="partial",
    ),
    "percentiles": Sample(
        "benchmark_model", tflite("", f"{SPREAD} p5=2401 median=2440 p95=2700"), SUMMARY | {"median": 2.44}
    ),
    "all same": Sample(
        "benchmark_model",
        tflite("", "count=5 curr=2450(all same)", "2450"),
        {"n": 5, "min": 2.45, "mean": 2.45},
    ),
    "one slow run": Sample(
        "benchmark_model", tflite("", "count=1 curr=1234567", "1.23457e+06"), {"n": 1, "mean": 1234.567}
    ),
    "link dropped in mid-line": Sample(
        "benchmark_model",
        "count=1 curr=9\ncount=20 first=25 curr=24 min=24 max=27 avg=2\n",
        failure="no result",
    ),
    "no runs": Sample("benchmark_model", tflite("", "count=0", "nan"), failure="no result"),
    "timings after a failed invoke": Sample(
        "benchmark_model",
        tflite("ERROR: Node number 9 (Vx Delegate) failed to invoke.", SPREAD)
        + "ERROR: Benchmarking failed.\n",
        failure="Node number 9",
    ),
    "label_image": Sample(
        "label_image",
        f"INFO: Applied EXTERNAL delegate.\n{LABEL_IMAGE}",
        {"mean": 12.25},
        LABEL_TOP,
        "unknown",
    ),
    "label_image on xnnpack": Sample(
        "label_image", f"INFO: Applied XNNPACK delegate.\n{LABEL_IMAGE}", {"mean": 12.25}, LABEL_TOP, "cpu"
    ),
    "label_image goes on": Sample(
        "label_image", f"Failed to invoke tflite!\n{LABEL_IMAGE}", failure="invoke"
    ),
    "paddle A": Sample(
        "paddle_demo",
        "iter 0 cost: 20.500000 ms\niter 1 cost: 21.500000 ms\n"
        "warmup: 1 repeat: 2, average: 21.000000 ms, max: 21.500000 ms, min: 20.500000 ms\n"
        "results: 3\nTop0  red fox - 0.812500\nPrediction time: 21.000000 ms\n",
        {"min": 20.5, "max": 21.5, "mean": 21},
        PADDLE_TOP[:1],
        "unknown",
        [20.5, 21.5],
    ),
    "paddle B": Sample(
        "paddle_demo",
        paddle_b(1, "31.0") + paddle_b(2, "33.0"),
        {"mean": 32},
        PADDLE_TOP,
        "unknown",
        [31, 33],
    ),
    **{
        f"paddle C {name}": Sample(
            "paddle_demo", head + PADDLE_C, {"mean": 41}, PADDLE_TOP, placed, [41.5, 40.5]
        )
        for name, head, placed in [
            ("silent", "", "unknown"),
            ("built", f"{LIBRARY}eeasytech Build.\n", "partial"),
            ("never built", f"{LIBRARY}Load naive buffer model\n", "cpu"),
            ("no subgraph", paddle_graph(0, "softmax0"), "cpu"),
            ("with softmax", paddle_graph(1, "conv2d0_subgraph_0", "softmax0"), "partial"),
            ("whole", paddle_graph(1, "conv2d0_subgraph_0"), "npu"),
        ]
    },
    "benchmark_bin with memory": Sample(
        "paddle_benchmark",
        "warmup: 2\nrepeats: 7\nbackend: arm\n======= Perf Info =======\nTime(unit: ms):\n"
        "init  = 9.125       \nfirst = 70.000\nmin   = 61.250\nmax   = 63.000\navg   = 62.125      \n\n"
        "Memory Usage(unit: MB):\ninit  = 44.000\n",
        {"n": 7, "min": 61.25, "max": 63, "mean": 62.125},
        placement="cpu",
    ),
    "descending percentiles": Sample(
        "ax_run_model",
        "ERROR,Func(__syslog_parma_cfg_get), NOT find\n  repeat: 100\n"
        "  min =   1.250 ms   max = 112.500 ms   avg =   2.375 ms  median =   1.300 ms\n"
        "   5% =   1.400 ms   90% =   1.260 ms   95% =   1.255 ms     99% =   1.250 ms\n",
        {"n": 100, "min": 1.25, "max": 112.5, "mean": 2.375, "median": 1.3, "p99": None},
        placement="npu",
    ),
    "verify failed": Sample(
        "ax_run_model",
        "[ERROR] Verify ground truth failed.\n  min =   1.0 ms   max =   1.0 ms   avg =   1.0 ms\n",
        failure="Verify ground truth",
    ),
    "ax_sample": Sample(
        "ax_sample",
        "topk cost time:0.05 ms \n11.2500, 278\n-0.5000, 31\n-----\n"
        "Repeat 12 times, avg time 1.25 ms, max_time 1.50 ms, min_time 1.00 ms\n",
        {"n": 12, "min": 1, "max": 1.5, "mean": 1.25},
        [(278, None, 11.25), (31, None, -0.5)],
        "npu",
    ),
    "zhouyi": Sample(
        "zhouyi", zhouyi(127), {"mean": 127}, [(278, "red fox, Vulpes", 101), (31, "frog", -4)], "npu", [127]
    ),
    "zhouyi timed a failure": Sample(
        "zhouyi", zhouyi(3, "[DEMO ERROR] AIPU_finish_job: job exception\n"), failure="AIPU_finish_job: job"
    ),
    "mlperf": Sample("mlperf_tiny", mlperf([1000, 51000]), {"n": 4, "mean": 12.5, "min": None}, MLPERF_TOP),
    "mlperf clock wraps": Sample("mlperf_tiny", mlperf([2**32 - 1000, 49000]), {"mean": 12.5}, MLPERF_TOP),
    "mlperf energy mode": Sample("mlperf_tiny", mlperf([]), topk=MLPERF_TOP),
    "mlperf logits": Sample(
        "mlperf_tiny", mlperf([0, 4000], "-1.500,0.000"), {"mean": 1}, [(1, None, 0), (0, None, -1.5)]
    ),
    "mlperf error": Sample("mlperf_tiny", "e-[Unknown command: x]\r\nm-ready\r\n", failure="Unknown command"),
    "thinker": Sample(
        "console",
        "forward successful!\nMax probability: -12\nPredicted category index: 34\nPredicted label: fox\n",
        topk=[(34, "fox", -12)],
    ),
    "thinker, score last": Sample(
        "console",
        "Predicted category index: 34\nPredicted label: fox\nprobability:120\n",
        topk=[(34, "fox", 120)],
    ),
    "arcs": Sample("console", "[I][app] best score: 97, index: 34, label: fox\n", topk=[(34, "fox", 97)]),
    "thinker error": Sample("console", "tSetInput failed, error coe:30002\n", failure="30002"),
    "boot noise": Sample("console", "*** Booting Zephyr OS build 1234  ***\n", failure="no result"),
}
