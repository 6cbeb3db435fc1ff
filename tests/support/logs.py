"""Logs written for these tests in the vendors' formats, with what each must parse to. None is a board's."""

from dataclasses import dataclass, field

from tests.support.log_formats import (
    applied,
    ax_detection,
    llama_json,
    llama_loader,
    llama_table,
    mlperf,
    paddle_b,
    paddle_c,
    paddle_detection,
    paddle_graph,
    paddle_table,
    rknn,
    rknn_table,
    tflite,
    zhouyi,
)


@dataclass
class Sample:
    runtime: str
    text: str
    latency: dict = field(default_factory=dict)
    topk: list = field(default_factory=list)  # (index, label, score)
    placement: str = "unknown"
    samples: list = field(default_factory=list)
    failure: str | None = None
    boxes: list | None = None  # (index, label, score, corners)
    metrics: dict = field(default_factory=dict)
    layers: list = field(default_factory=list)  # (name, op, ms, on)
    warning: str | None = None


def rknn_sample(table="", placement="unknown", layers=(), **changes):
    expected = {"latency": {"n": 3, "median": 2.5}, "topk": [(7, None, 0.75), (2, None, -0.125)]}
    expected |= {"samples": [2.5, 2.75, 2.25], "metrics": {"npu_memory": 1.5}, "text": rknn(table=table)}
    named = [(f"/net/{op.lower()}", op, ms, on) for op, ms, on in layers]
    return Sample("rknn_benchmark", placement=placement, layers=named, **expected | changes)


PADDLE_SHAPES = "1x3x8x8 to 1x8x4x4"
TOKENS = {"prefill_tokens_per_s": 61.5, "decode_tokens_per_s": 12.25}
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
        "benchmark_model",
        tflite("", f"{SPREAD} p5=2401 median=2440 p95=2700"),
        SUMMARY | {"median": 2.44},
        placement="cpu",
    ),
    "all same": Sample(
        "benchmark_model",
        tflite("", "count=5 curr=2450(all same)", "2450"),
        {"n": 5, "min": 2.45, "mean": 2.45},
        placement="cpu",
    ),
    "one slow run": Sample(
        "benchmark_model",
        tflite("", "count=1 curr=1234567", "1.23457e+06"),
        {"n": 1, "mean": 1234.567},
        placement="cpu",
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
            ("on the adapter's CPU", f"{LIBRARY}Create program for builtin_device\n", "cpu"),
            ("on a GPU", f"{LIBRARY}Create program for nvidia_tensorrt\n", "gpu"),
            ("on an unknown device", f"{LIBRARY}Create program for acme_dsp\n", "unknown"),
            ("whole", paddle_graph(1, "conv2d0_subgraph_0"), "npu"),
        ]
    },
    "benchmark_bin with memory": Sample(
        "paddle_benchmark",
        "warmup: 2\nrepeats: 7\nbackend: arm\n======= Perf Info =======\nTime(unit: ms):\n"
        "init  = 9.125       \nfirst = 70.000\nmin   = 61.250\nmax   = 63.000\navg   = 62.125      \n\n"
        "Memory Usage(unit: MB):\ninit  = 44.000\npeak  = 57.250     \n",
        {"n": 7, "min": 61.25, "max": 63, "mean": 62.125},
        placement="cpu",
        metrics={"peak_memory": 57.25},
    ),
    "benchmark_bin profiled": Sample(
        "paddle_benchmark",
        paddle_table(("conv2d", "arm", 9))
        + paddle_table(*[("conv2d", "arm", 1.5)] * 2, ("softmax", "arm", 1))
        + "backend: arm\n======= Perf Info =======\nmin   = 4.000\nmax   = 4.500\navg   = 4.250\n"
        "Memory Usage(unit: kB):\ninit  = Not supported yet\n",
        {"mean": 4.25},
        placement="cpu",
        layers=[
            (f"conv2d {PADDLE_SHAPES}", "conv2d", 1.5, "cpu"),
            (f"conv2d {PADDLE_SHAPES} #2", "conv2d", 1.5, "cpu"),
            (f"softmax {PADDLE_SHAPES}", "softmax", 1, "cpu"),
        ],
    ),
    "paddle profiled": Sample(
        "paddle_demo",
        paddle_table(("subgraph", "nnadapter", 39), ("softmax", "arm", 2)) + PADDLE_C,
        {"mean": 41},
        PADDLE_TOP,
        "partial",
        [41.5, 40.5],
        layers=[
            (f"subgraph {PADDLE_SHAPES}", "subgraph", 39, "npu"),
            (f"softmax {PADDLE_SHAPES}", "softmax", 2, "cpu"),
        ],
    ),
    "paddle detector": Sample(
        "paddle_demo",
        paddle_detection("[0] hot - dog - 0.875000 [12.500000,-3.000000,140.000000,96.250000]\n"),
        {"mean": 70.5},
        samples=[70.5],
        boxes=[(None, "hot - dog", 0.875, (12.5, -3, 140, 96.25))],
    ),
    "paddle detector saw nothing": Sample(
        "paddle_demo", paddle_detection(""), {"mean": 70.5}, samples=[70.5], boxes=[]
    ),
    "paddle box damaged": Sample(
        "paddle_demo",
        paddle_detection("[0] dog - 0.875000 [12.5000\n"),
        {"mean": 70.5},
        samples=[70.5],
        boxes=[],
        warning="cannot be read",
    ),
    "ax batch": Sample(
        "ax_run_model",
        "  batch: 4\n  cmm size: 3145728 Bytes\n  min =   7.000 ms   max =   9.000 ms   avg =   8.000 ms\n",
        {"mean": 8},
        placement="npu",
        metrics={"npu_memory": 3, "throughput": 500},
    ),
    "ax detector": Sample(
        "ax_sample",
        ax_detection(
            2, " 9:  88%, [  12,    0, 1140,  960], traffic light\n16:  47%, [   3,   40,   90,  75], dog\n"
        ),
        {"mean": 4.5},
        placement="npu",
        boxes=[(9, "traffic light", 0.88, (12, 0, 1140, 960)), (16, "dog", 0.47, (3, 40, 90, 75))],
    ),
    "ax detector saw nothing": Sample(
        "ax_sample", ax_detection(0, ""), {"mean": 4.5}, placement="npu", boxes=[]
    ),
    "ax box lost": Sample(
        "ax_sample", ax_detection(2, "16:  47%, [ 3, 40, 90, 75], dog\n"), failure="1 of its 2 boxes"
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
    "mlperf": Sample(
        "mlperf_tiny",
        mlperf([1000, 51000]),
        {"n": 4, "mean": 12.5, "min": None},
        MLPERF_TOP,
        metrics={"throughput": 80},
    ),
    "mlperf clock wraps": Sample(
        "mlperf_tiny", mlperf([2**32 - 1000, 49000]), {"mean": 12.5}, MLPERF_TOP, metrics={"throughput": 80}
    ),
    "mlperf energy mode": Sample("mlperf_tiny", mlperf([]), topk=MLPERF_TOP),
    "mlperf logits": Sample(
        "mlperf_tiny",
        mlperf([0, 4000], "-1.500,0.000"),
        {"mean": 1},
        [(1, None, 0), (0, None, -1.5)],
        metrics={"throughput": 1000},
    ),
    "mlperf wrong size": Sample(
        "mlperf_tiny",
        "Input db has 108 elemented, expected 3072\n" + mlperf([0, 4000]),
        failure="expected 3072",
    ),
    "mlperf results damaged": Sample(
        "mlperf_tiny",
        mlperf([0, 4000], "0.1#5,0.5"),
        {"mean": 1},
        metrics={"throughput": 1000},
        warning="m-results",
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
    "rknn": rknn_sample(),
    "rknn detector": rknn_sample(text=rknn(shapes=["1, 84, 100"]), topk=[]),
    "rknn on the NPU": rknn_sample(
        "".join(rknn_table(("Conv", "NPU", us)) for us in (9000, 2100, 2000)), "npu", [("Conv", 2.1, "npu")]
    ),
    "rknn partial": rknn_sample(
        rknn_table(("Conv", "NPU", 2000), ("TopK", "CPU", 450)),
        "partial",
        [("Conv", 2, "npu"), ("TopK", 0.45, "cpu")],
    ),
    "rknn on the CPU, in an old table": rknn_sample(
        rknn_table(
            ("Exp", "CPU", 80), titles="DDR Cycles  NPU Cycles  Total Cycles  Time(us)", cycles="1 2 2"
        ),
        "cpu",
        [("Exp", 0.08, "cpu")],
    ),
    "rknn table with a row lost": rknn_sample(
        rknn_table(("Conv", "NPU", 2000), ("TopK", "C#U", 450)), warning="table of layers"
    ),
    "rknn sample lost": rknn_sample(
        text=rknn().replace("= 2.75ms", "= 2.7"),
        latency={"mean": 2.5, "n": None},
        samples=[],
        warning="are missing",
    ),
    "rknn without its NPU": Sample(
        "rknn_benchmark",
        "E RKNN: [10:20:30.400] failed to open rknn device!\nrknn_init fail! ret=-1\n",
        failure="failed to open rknn device! (rknn_init fail! ret=-1)",
    ),
    "rknn timed a failed job": Sample(
        "rknn_benchmark",
        rknn(table="E RKNN: [10:20:30.400] failed to submit!, op id: 3\n"),
        failure="op id: 3",
    ),
    "rknn outputs lost": Sample(
        "rknn_benchmark", "rknn_outputs_get fail! ret=-9\n" + rknn(), failure="ret=-9"
    ),
    "llama json": Sample("llama_bench", llama_json(), placement="cpu", metrics=TOKENS),
    "llama table": Sample(
        "llama_bench",
        llama_table(("pp 64", "61.50"), ("tg16 @ d8", "12.25")),
        placement="cpu",
        metrics=TOKENS,
    ),
    "llama table of many tests": Sample(
        "llama_bench",
        llama_table(("pp8+tg8", "30.00"), ("pp64", "61.50"), ("tg16", "12.25"), ("tg32", "11.00")),
        placement="cpu",
        metrics=TOKENS,
        warning="pp8+tg8 30 tok/s, tg32 11 tok/s",
    ),
    "llama row damaged": Sample(
        "llama_bench",
        llama_table(("pp64", "61.50"), ("tg16", "12#25")),
        placement="cpu",
        metrics={"prefill_tokens_per_s": 61.5},
        warning="1 of the tests",
    ),
    "llama without its model": Sample(
        "llama_bench", "[\nmain: error: failed to load model 'a'\n", failure="load"
    ),
    "llama rate of 0": Sample("llama_bench", llama_json(rates=(0, 0)), failure="no measurement"),
    **{
        f"llama {name}": Sample("llama_bench", loader + llama_json("HTP"), placement=placed, metrics=TOKENS)
        for name, loader, placed in [
            ("offload only requested", "", "unknown"),
            ("offloaded", llama_loader(17, CPU=90, HTP0=500), "npu"),
            ("half offloaded", llama_loader(9, CPU=290, HTP0=300), "partial"),
            ("most weights refused", llama_loader(17, CPU=500, HTP0=90), "partial"),
            ("all weights refused", llama_loader(17, CPU_REPACK=590, HTP0=0.25), "cpu"),
            ("in one piece", llama_loader(17, 2, CPU=90, HTP0=500), "npu"),
            (
                "in many pieces",
                llama_loader(17, "3 (with bs=512), 66 (with bs=1)", CPU=90, HTP0=500),
                "partial",
            ),
            ("held and never used", llama_loader(17, 1, CPU=90, RKNPU=500), "cpu"),
            ("in parts", llama_loader(17, CPU=400, HTP0=10) + llama_loader(17, CPU=50, HTP0=90), "partial"),
            ("mostly on a GPU", llama_loader(17, CPU=28, OpenCL=67, HTP0=5), "gpu"),
            ("on a GPU", llama_loader(17, CUDA_Host=90, CUDA0=500), "gpu"),
            ("on an unknown device", llama_loader(17, CPU=90, Acme0=500), "unknown"),
        ]
    },
    "thinker error": Sample("console", "tSetInput failed, error coe:30002\n", failure="30002"),
    "boot noise": Sample("console", "*** Booting Zephyr OS build 1234  ***\n", failure="no result"),
}
