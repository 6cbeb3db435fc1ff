"""Logs written for these tests in the vendors' formats, with what each must parse to. None is a board's."""

import json
from dataclasses import dataclass, field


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


VX_PATH = "INFO: External delegate path: [/usr/lib/libvx_delegate.so]\n"


def tflite(delegation, measured, closing="2450.5"):
    return (
        f"INFO: STARTING!\nINFO: Graph: [net.tflite]\n"
        f"{VX_PATH if 'EXTERNAL' in delegation else ''}{delegation}\n"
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


def paddle_table(*operators):
    total = sum(ms for _, _, ms in operators)
    rows = "".join(
        f"{op:20} {target + '/float/NCHW':30} {'some_kernel':24} 3x3p1s2 relu  {'1x3x8x8':15} {'N/A':15} "
        f"{'1x8x4x4':15} {ms:<7.3f} 0.500   99.000  7.000   {100 * ms / total:.2f}%    0.002   1.25   \n"
        for op, target, ms in operators
    )
    return (
        "[I  3/ 9 10:01:02.345 .../core/program.cc:9 Run] \n"
        "===== Detailed Dispatch Profiler Summary: N/A, Exclude 1 warm-ups =====\n"
        "OperatorType KerneAttr(Place) KernelFuncName Remark InDim FilterDim OutDim Avg(ms) Min(ms) Max(ms) "
        f"Last(ms) Avg(%) GOPs GOPS\n{rows}\n"
    )


def paddle_detection(boxes):
    return (
        f"type: 2\ndraw_threshold: 0.250000\n[1/1] Processing a.jpg\n{boxes}"
        "[0] Preprocess time: 7.000000 ms Prediction time: 70.500000 ms Postprocess time: 3.000000 ms\n"
        "Prediction time: avg 70.500000 ms, max 70.500000 ms, min 70.500000 ms\nDone.\n"
    )


def ax_detection(count, boxes):
    return (
        "post process cost time:1.75 ms \n-----\n"
        "Repeat 3 times, avg time 4.50 ms, max_time 4.75 ms, min_time 4.25 ms\n-----\n"
        f"detection num: {count}\n{boxes}-----\n"
    )


def rknn(times=(2.5, 2.75, 2.25), shapes=("1, 10",), table=""):
    def elapsed(values):
        return "".join(
            f"{run:4}: Elapse Time = {ms:.2f}ms, FPS = {1000 / ms:.2f}\n" for run, ms in enumerate(values)
        )

    outputs = "".join(
        f"  index={index}, name=head{index}, n_dims=2, dims=[{shape}], n_elems=10, zp=-5, scale=0.1\n"
        for index, shape in enumerate(shapes)
    )
    return (
        "rknn_api/rknnrt version: 2.0.1 (0a1b2c3@2024-01-02T03:04:05), driver version: 0.9.1\n"
        "total weight size: 4096, total internal size: 8192\ntotal dma used size: 1572864\n"
        f"output tensors:\n{outputs}custom string: \nWarmup ...\n{table}{elapsed([9, 3, 3, 3, 3])}"
        f"Begin perf ...\n{elapsed(times)}\nAvg Time {sum(times) / len(times):.2f}ms, Avg FPS = 400.000\n\n"
        + "---- Top5 ----\n0.750000 - 7\n-0.125000 - 2\n"
        * len(shapes)
    )


def rknn_table(*operators, titles="Cycles(DDR/NPU/Total) Time(us)", cycles="1/2/2"):
    """Operators are (type, target, microseconds). As in the runtime's, an unknown MacUsage is left blank."""
    every = [("InputOperator", "CPU", 4), *operators, ("OutputOperator", "CPU", 9)]
    rows = [
        f"{number:<4} {op:16} INT8     {target}    (1,3,8,8),(4)   (1,4,8,8)   {cycles}   {us:<8} "
        f"{'1.00/0.00/0.00' if op == 'Conv' else '':16} 100.0%/0.0%/0.0%   12   {op}:/net/{op.lower()}"
        for number, (op, target, us) in enumerate(every, 1)
    ]
    header = f"ID   OpType  DataType Target InputShape OutputShape {titles} "
    header += "MacUsage(%) WorkLoad(0/1/2) RW(KB) FullName"
    return "".join(f"D RKNN: [10:20:30.400] {line}\n" for line in [header, "-" * 40, *rows, "-" * 40])


def rknn_sample(table="", placement="unknown", layers=(), **changes):
    expected = {"latency": {"n": 3, "median": 2.5}, "topk": [(7, None, 0.75), (2, None, -0.125)]}
    expected |= {"samples": [2.5, 2.75, 2.25], "metrics": {"npu_memory": 1.5}, "text": rknn(table=table)}
    named = [(f"/net/{op.lower()}", op, ms, on) for op, ms, on in layers]
    return Sample("rknn_benchmark", placement=placement, layers=named, **expected | changes)


def llama_json(backends="CPU", rates=(61.5, 12.25)):
    tests = [
        {"build_commit": "0a1b2c3", "backends": backends, "model_filename": "a {b}.gguf", "n_gpu_layers": 99}
        | {"n_prompt": prompt, "n_gen": generated, "avg_ts": rate, "samples_ts": [rate]}
        for (prompt, generated), rate in zip([(64, 0), (0, 16)], rates, strict=True)
    ]
    return json.dumps(tests, indent=2) + "\n"


def llama_table(*tests):
    rows = "".join(
        f"| tiny 1B Q4_0 | 0.61 GiB | CPU | 4 | {test:>10} | {rate} ± 0.25 |\n" for test, rate in tests
    )
    return (
        f"| model | size | backend | threads | test | t/s |\n| --- | ---: | --- | --: | --: | --: |\n{rows}"
    )


def llama_loader(offloaded, **buffers):
    sizes = "".join(
        f"load_tensors: {name:>12} model buffer size = {size:8.2f} MiB\n" for name, size in buffers.items()
    )
    return f"load_tensors: offloaded {offloaded}/17 layers to GPU\n{sizes}"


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
            ("on a GPU", llama_loader(17, CUDA_Host=90, CUDA0=500), "gpu"),
            ("on an unknown device", llama_loader(17, CPU=90, Acme0=500), "unknown"),
        ]
    },
    "thinker error": Sample("console", "tSetInput failed, error coe:30002\n", failure="30002"),
    "boot noise": Sample("console", "*** Booting Zephyr OS build 1234  ***\n", failure="no result"),
}
