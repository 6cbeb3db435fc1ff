"""Writes logs in the formats of the vendors' tools. Their figures are made up."""

import json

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


def llama_loader(offloaded, splits=None, **buffers):
    sizes = "".join(
        f"load_tensors: {name:>12} model buffer size = {size:8.2f} MiB\n" for name, size in buffers.items()
    )
    return f"load_tensors: offloaded {offloaded}/17 layers to GPU\n{sizes}" + (
        f"llama_context: graph splits = {splits}\n" if splits else ""
    )
