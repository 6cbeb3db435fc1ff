"""Made-up runs for the reports to draw. No figure here was measured."""

import math
import random
from datetime import UTC, datetime, timedelta

from PIL import Image, ImageDraw

from farm import results as r
from farm.history.profiles import write_layers
from farm.history.record import RunWriter, read_run
from farm.report.pages import write_report
from farm.results.checks import reasons_of, status_of
from farm.results.stream import NeighbourResult, StreamPoint, StreamResult
from farm.text import file_name

START = datetime(2026, 3, 1, 2, 0, tzinfo=UTC)
RUN_ID = "20260301T020000Z-3f9a"
CLASSES = [(285, "Egyptian cat", 0.81), (281, "tabby", 0.11), (282, "tiger cat", 0.05), (287, "lynx", 0.01)]
TOP5 = [r.Prediction(index=i, label=label, score=score) for i, label, score in [*CLASSES, (7, None, 0.004)]]


def night_id(days_ago):
    return f"{START - timedelta(days=days_ago):%Y%m%dT%H%M%SZ}-3f9a"


def run_of(*cases, **fields):
    defaults = {"run": RUN_ID, "started": START, "finished": START + timedelta(seconds=754)}
    return r.Run(**defaults | {"cases": list(cases), "farm_version": "0.1.0"} | fields)


def night(days_ago, *cases, **fields):
    started = START - timedelta(days=days_ago)
    times = {"run": night_id(days_ago), "started": started, "finished": started + timedelta(seconds=754)}
    return run_of(*cases, **times | fields)


def bare(benchmark="net", board="b1", status="passed", backend="npu", **fields):
    case_id = f"{benchmark}[{board}-{backend}]" if backend else benchmark
    return r.CaseResult(
        id=case_id, benchmark=benchmark, board=board, backend=backend, status=status, **fields
    )


def at_most(name, value, limit, unit="ms"):
    passed = None if value is None else value <= limit
    about = {"kind": "timing", "metric": "latency"} if name == "max_ms" else {}
    return r.Check(name=name, value=value, limit=limit, passed=passed, bound="max", unit=unit, **about)


def measured(benchmark="net", board="b1", ms=4.0, backend="npu", **fields):
    noise = random.Random(f"{benchmark}{board}")
    samples = [ms * noise.gauss(1, 0.01) for _ in range(30)]
    state = {"cpu_mhz": {"policy0": 1800}, "governor": {"policy0": "performance"}, "load": 0.2}
    defaults = {
        "placement": backend,
        "answer": "right",
        "samples_ms": samples,
        "latency_ms": r.Latency.of(samples).model_copy(update={"median": ms}),
        "topk": TOP5,
        "inputs": [r.InputResult(name="cat.jpg", topk=TOP5, thumbnail="thumbs/cat.png")],
        "checks": [r.Check(name="top1", value=285, limit=285, passed=True), at_most("max_ms", ms, ms * 1.25)],
        "conditions": r.Conditions(
            runtime="litert",
            transport="ssh",
            threads=4 if backend == "cpu" else 1,
            precision="fp32" if backend == "cpu" else "int8",
            repeat=r.Counts(asked=30, done=30),
            warmup=r.Counts(asked=3),
            first_inference_ms=ms * 20,
            model_hash="ab12" * 16,
            versions={"kernel": "6.1.55"},
            before=r.Snapshot(temperature_c=41.5, **state),
            after=r.Snapshot(temperature_c=47.25, **state),
        ),
        "reproduce": f"farm run --case '{benchmark}[{board}-{backend}]'",
        "log": "logs/tool.log",
    }
    return bare(benchmark, board, backend=backend, **defaults | fields)


def failing(*checks, benchmark="net", **fields):
    """With the status and reasons that these checks give."""
    status, reason = status_of(checks, None)
    return measured(
        benchmark, status=status, reason=reason, reasons=reasons_of(checks), checks=checks, **fields
    )


def regression(**fields):
    times = [4 + 0.03 * math.sin(n * 2) for n in range(24)] + [5.18, 5.22]
    recent = [r.TrendPoint(run=night_id(26 - n), ms=ms) for n, ms in enumerate(times)]
    return r.Trend(
        verdict="regressed",
        baseline_ms=4.0,
        baseline_count=21,
        baseline_runs=[night_id(26), night_id(6)],
        detectable_change=0.021,
        recent=recent,
        reruns_ms=[5.21, 5.19],
        ab=r.ABTest(old_ms=[4.01, 3.99], new_ms=[5.2, 5.23], slower=True),
        last_good_run=night_id(3),
        first_bad_run=night_id(2),
        changes=[r.Change(what="model", old="0f" * 32, new="ab12" * 16)],
        **fields,
    )


def nightly():
    mistake = r.Mistake(name="val/17.jpg", expected=TOP5[3], got=TOP5[1], thumbnail="thumbs/wrong.png")
    accuracy = r.AccuracyResult(
        images=200,
        top1=0.69,
        top5=0.89,
        top1_interval=(0.623, 0.75),
        top5_interval=(0.839, 0.926),
        reference_top1=0.705,
        drop=0.015,
        wrong=62,
        mistakes=[mistake] * 3,
    )
    retry = r.Attempt(status="error", reason="the link was lost", recovery=["reconnect", "power-cycle"])
    known = r.Trend(verdict="ok", known=True)
    printed = r.Latency(n=10, min=0.71, mean=0.72, max=0.75)
    return run_of(
        measured("mobilenet_v2", "imx-1", 38.2, "cpu", accuracy=accuracy),
        measured(
            "mobilenet_v2", "ax-1", 0.72, samples_ms=[], latency_ms=printed, notes=["threads are fixed"]
        ),
        measured("resnet50", "ax-1", 2.9, retries=[retry], evidence={"dmesg": "logs/dmesg.log"}),
        measured("resnet50", "imx-1", 17.4, placement="partial", warnings=["3.1% over the baseline"]),
        measured("mobilenet_v2", "sh-1", 9.1, placement="unknown"),
        measured(
            "resnet50", "sh-1", 212.0, status="failed", reason="ran on the CPU", placement="cpu", trend=known
        ),
        measured("mobilenet_v2", "imx-1", 5.2, status="failed", reason="30% slower", trend=regression()),
        *(
            bare(name, "r329-1", "error", reason="no route to the board")
            for name in ("mobilenet_v2", "resnet50")
        ),
        bare("test_camera", "", backend=None),
        git_commit="9c1d" * 10,
    )


def rack(boards=50, benchmarks=20):
    cases = [
        measured(f"net{n:02}", f"board{b:02}", 1.0 + n + (b * 37 % boards) / 4)
        for b in range(boards)
        for n in range(benchmarks)
    ]
    cases[-3] = cases[-3].model_copy(update={"status": "failed", "reason": "wrong answer"})
    return run_of(*cases)


def changed(record, **fields):
    return record.model_copy(update=fields)


def compared(name, board, cpu_ms, npu_ms, placed="npu"):
    """A CPU case, an NPU case and their comparison."""
    fell_back = {"status": "failed", "reason": "the NPU took no node"} if placed == "cpu" else {}
    cpu = measured(name, board, cpu_ms, "cpu")
    npu = measured(name, board, npu_ms, placement=placed, **fell_back)
    speedup = cpu_ms / npu_ms
    figures = {
        "speedup": speedup,
        "interval": (speedup * 0.96, speedup * 1.04),
        "cpu_rounds_ms": [cpu_ms] * 5,
        "npu_rounds_ms": [npu_ms] * 5,
        "agreement": r.Agreement(top1_same=True, topk_overlap=0.8, cosine=0.9987, max_abs_error=0.031),
    }
    sides = {"cpu_case": cpu.id, "npu_case": npu.id, "cpu_ms": cpu_ms, "npu_ms": npu_ms}
    return cpu, npu, r.Comparison(benchmark=name, board=board, **sides, **{} if fell_back else figures)


def comparison(*pairs, alone=()):
    pairs = pairs or [
        compared("mobilenet_v2", "imx-1", 38.0, 3.8),
        compared("resnet50", "imx-1", 310.0, 17.4),
        compared("mobilenet_v2", "sh-1", 61.0, 14.0, "partial"),
        compared("resnet50", "sh-1", 420.0, 415.0, "cpu"),
    ]
    cases = [case for cpu, npu, _ in pairs for case in (cpu, npu)]
    return run_of(*cases, *alone, kind="compare", comparisons=[pair for *_, pair in pairs])


MODELS = {"mobilenet_v1": 2.9, "mobilenet_v2": 4.0, "resnet50": 17.4, "yolov5s": 48.0, "deeplab": 61.0}


def acceptance(*extra_checks, models=MODELS, **fields):
    placed = r.Check(name="placement", value="npu", limit="npu", passed=True)
    cases = [measured(name, "imx-9", ms) for name, ms in models.items()]
    cases = [changed(case, checks=[*case.checks, placed]) for case in cases]
    soak = [
        r.SoakPoint(
            case=case.id,
            elapsed_s=t,
            latency_ms=case.typical_ms * (1 + 0.004 * math.sin(t) + t / 2e5),
            temperature_c=68 - 26 * math.exp(-t / 400),
        )
        for t in range(0, 1801, 20)
        for case in cases
    ]
    unit = r.Acceptance(
        board="imx-9",
        board_type="imx8mp",
        serial="SN-0042",
        operator="lab",
        suite_hash="5e" * 32,
        unit_id="1a2b3c4d5e6f7081",
        versions={"kernel": "6.1.55", "driver": "6.4.11", "tool": "2.12.1"},
        like=["imx-1"],
        checks=[
            r.Check(name="NPU present", value=True, limit=True, passed=True),
            r.Check(name="kernel", value="6.1.55", limit="6.1.55", passed=True),
            r.Check(name="memory", value=3900, limit=3800, passed=True, bound="min", unit="MiB"),
            r.Check(name="soak outputs identical", value=True, limit=True, passed=True),
            at_most("soak temperature", 67.7, 85, "°C"),
            *extra_checks,
        ],
        soak_s=1800,
        soak=soak,
    )
    tests = [bare(name, "imx-9", backend=None) for name in ("test_camera", "test_ethernet")]
    return run_of(*cases, *tests, kind="accept", acceptance=unit, **fields)


def metric(name, value, baseline=None, verdict="ok"):
    """With a baseline it has ten nights of history, the last two of them bad if it has regressed."""
    found = r.Metric.built_in(name, value)
    if baseline is None:
        return found
    values = [baseline * (1 + 0.004 * math.sin(n * 2)) for n in range(9)] + [value]
    recent = [r.MetricPoint(run=night_id(10 - n), value=past) for n, past in enumerate(values)]
    since = {"first_bad_run": night_id(1), "last_good_run": night_id(2)} if verdict == "regressed" else {}
    return changed(found, trend=r.MetricTrend(verdict=verdict, baseline=baseline, recent=recent, **since))


def metrics(*found, **values):
    return {one.name: one for one in (*found, *(metric(name, value) for name, value in values.items()))}


BUS = r.Box(index=5, label="bus", score=0.91, box=(80, 120, 560, 360))
PERSON = r.Box(index=0, label="person", score=0.78, box=(480, 240, 600, 456))
DOG = r.Box(label="dog", box=(40, 340, 160, 440))
PROFILE = f"profiles/{file_name('any')}.json"
LAYERS = [
    r.Layer(name="Vx Delegate/0", op="Vx Delegate", ms=6.0, on="npu"),
    r.Layer(
        name="head/resize_1",
        op="RESIZE_BILINEAR",
        ms=2.0,
        on="cpu",
        reason="half_pixel_centers is not supported",
    ),
    r.Layer(
        name="head/resize_2",
        op="RESIZE_BILINEAR",
        ms=1.0,
        on="cpu",
        reason="half_pixel_centers is not supported",
    ),
    *(r.Layer(name=f"head/gather_{n}", op="GATHER", ms=0.1, on="cpu") for n in range(10)),
]


def street(name, boxes=(BUS, PERSON), missed=()):
    return r.InputResult(
        name=name, size=(640, 480), thumbnail="thumbs/street.png", threshold=0.25, boxes=boxes, missed=missed
    )


def detector():
    broken = r.Check(name="objects", passed=False, input="park.jpg", detail="park.jpg: no dog was found")
    worst = [street("val/9.jpg", [], [BUS, PERSON, DOG]), street("val/4.jpg", [BUS], [PERSON])]
    return measured(
        "yolo",
        "imx-1",
        48.0,
        task="detect",
        status="failed",
        reason=broken.detail,
        answer="wrong",
        topk=[],
        inputs=[street("bus.jpg"), street("park.jpg", missed=[DOG])],
        checks=[broken],
        metrics=metrics(map=0.374, map50=0.521),
        dataset=r.DatasetResult(samples=50, worst=worst),
    )


def segmenter(backend="npu", ms=10.0, **fields):
    """Partly on the CPU, with a profile, sensors and a made-up input."""
    case = measured("deeplab", "imx-1", ms, backend)
    output = r.OutputSummary(
        name="mask", dtype="int8", shape=[1, 21, 65, 65], min=-4.5, max=9.25, mean=0.1, std=2
    )
    power = [(t / 4, 1.9 if t < 3 else 3.4 + 0.1 * math.sin(t)) for t in range(41)]
    shapes = {
        "fed_shapes": {"image": [1, 3, 513, 513], "scale": [1]},
        "made_up": ["scale"],
        "model": "deeplab.tflite",
    }
    defaults = {
        "task": "tensor",
        "answer": "unchecked",
        "placement": "partial" if backend == "npu" else "cpu",
        "topk": [],
        "checks": [],
        "inputs": [r.InputResult(name="room.npz", outputs=[output], score=0.93)],
        "conditions": changed(case.conditions, **shapes),
        "metrics": metrics(peak_memory=212.5, energy=3.4 * ms, cpu_share=0.4),
        "profile": PROFILE if backend == "npu" else None,
        "traces": [
            r.Trace(name="power", unit="W", points=power, idle=1.85),
            r.Trace(name="CPU clock", unit="MHz", points=[(0, 1800), (6, 1800), (6.2, 1200), (10, 1200)]),
        ],
    }
    return changed(case, **defaults | fields)


def streamed():
    """A camera whose board heats up, and halves its clock after six of ten minutes."""
    points = [
        StreamPoint(
            at_s=t, median_ms=20.0 if t < 360 else 40.0, worst_ms=24.0 + max(t - 360, 0), late=float(t > 360)
        )
        for t in range(0, 601, 2)
    ]
    slowed = {"slowed_at_s": 360.0, "slowed_from_ms": 20.0, "slowed_to_ms": 40.0}
    stream = StreamResult(
        fps=30,
        seconds=600,
        elapsed_s=600,
        frames=18_000,
        processes=1,
        source="paced",
        points=points,
        **slowed,
    )
    heat = [(t, 85 - 45 * math.exp(-t / 120)) for t in range(0, 721, 5)]
    clock = [(0, 1800), (358, 1800), (360, 900), (720, 900)]
    return failing(
        changed(at_most("p99", 260.0, 33), metric="p99", kind="timing"),
        benchmark="camera",
        ms=20.0,
        stream=stream,
        metrics=metrics(p99=260.0, late_frames=0.4, sustained_fps=25.0, contention=1.25),
        traces=[
            r.Trace(name="temperature", unit="°C", points=heat),
            r.Trace(name="CPU clock", unit="MHz", points=clock),
        ],
        beside=[NeighbourResult(id="wake_word[b1-npu]", status="passed", latency_ms=2.5, overlap=1.0)],
        alone_ms=16.0,
    )


def chat(threads, tokens_per_s):
    """A case of a sweep, with metrics and no latency."""
    case = bare(
        "chat", "rk-1", backend="cpu", placement="cpu", answer="unchecked", target=f"threads={threads}"
    )
    return changed(
        case,
        id=f"chat[rk-1-cpu-threads={threads}]",
        metrics=metrics(decode_tokens_per_s=tokens_per_s, peak_memory=900.0 + threads),
        parameters={"threads": threads},
        sweep="chat[rk-1-cpu]",
    )


def every_task():
    limit = changed(at_most("peak_memory", 390.0, 300, "MiB"), metric="peak_memory", kind="resource")
    swollen = measured(
        "resnet50",
        "imx-1",
        17.4,
        status="failed",
        reason="peak memory grew by half",
        checks=[limit],
        trend=r.Trend(first_bad_run=night_id(1), last_good_run=night_id(2)),
        metrics=metrics(metric("peak_memory", 390.0, 260.0, "regressed"), metric("top1", 0.76, 0.76)),
    )
    heard = r.InputResult(name="hello.wav", details={"text": "hello world", "word errors": 1})
    speech = measured(
        "whisper", "rk-1", 310.0, task="speech", topk=[], inputs=[heard], metrics=metrics(power=4.2)
    )
    return run_of(
        detector(),
        segmenter(),
        swollen,
        speech,
        measured("resnet50", "rk-1", 9.3, metrics=metrics(top1=0.752, npu_memory=31.0)),
        *(chat(threads, rate) for threads, rate in [(4, 14.5), (1, 4.4), (16, 9.0), (2, 8.3)]),
        warnings=["old[imx-1-npu] failed in the last full run, and is not in this one"],
        gaps=["no case measured max_ms.npu of chat"],
        label="bsp-6.6",
    )


def bench():
    cpu, npu = segmenter("cpu", 84.0), segmenter()
    return run_of(npu, cpu, kind="bench", history=False)


def fortnight():
    """Fourteen nights, the oldest first. A driver update slows one case, and later a board dies."""
    for ago in range(13, -1, -1):
        noise = 1 + 0.01 * math.sin(ago * 2)
        slow = {"status": "failed", "reason": "30% slower", "checks": [at_most("max_ms", 5.2, 5)]}
        updated = measured(
            "mobilenet_v2", "imx-1", (5.2 if ago < 4 else 4.0) * noise, **slow if ago < 4 else {}
        )
        driver = changed(updated.conditions, versions={"driver": "6.4.11" if ago < 4 else "6.4.3"})
        figures = {"metrics": metrics(top1=0.71, peak_memory=48.0, energy=2.9)}
        yield night(
            ago,
            changed(updated, conditions=driver),
            measured("mobilenet_v2", "imx-1", 38.0 * noise, "cpu"),
            measured("mobilenet_v2", "imx-10", 4.1 * noise, warnings=["retried"] * (ago == 8)),
            measured("mobilenet_v2", "ax-1", 0.72 * noise, **figures),
            measured("resnet50", "ax-1", 2.9 * noise, status="failed" if ago == 10 else "passed"),
            *(
                bare(name, "sh-1", "error", reason="no route to the board")
                if ago < 2
                else measured(name, "sh-1", ms * noise)
                for name, ms in (("mobilenet_v2", 9.1), ("resnet50", 61.0))
            ),
        )


def store(run, reports):
    """Record a run as the runner would, with the files that its cases name. Returns its folder."""
    empty = {"cases": [], "comparisons": [], "acceptance": None, "finished": None}
    writer = RunWriter(reports, run.model_copy(update=empty))
    for part in [*run.cases, *run.comparisons, *filter(None, [run.acceptance])]:
        writer.add(part)
    if run.finished:
        writer.finish(interrupted=run.interrupted)
    for name in ("thumbs", "logs"):
        (writer.folder / name).mkdir()
    Image.radial_gradient("L").resize((96, 96)).save(writer.folder / "thumbs/cat.png")
    Image.linear_gradient("L").resize((96, 64)).save(writer.folder / "thumbs/wrong.png")
    scene = Image.new("RGB", (160, 120), "slategray")
    for found, colour in ((BUS, "steelblue"), (PERSON, "tan"), (DOG, "sienna")):
        ImageDraw.Draw(scene).ellipse([side / 4 for side in found.box], colour)
    scene.save(writer.folder / "thumbs/street.png")
    write_layers(writer.folder, "any", LAYERS)
    (writer.folder / "logs/tool.log").write_text("loading the model\ninference done\n")
    (writer.folder / "logs/dmesg.log").write_text("npu: watchdog timeout\n")
    return writer.folder


def drawn(run, reports):
    """Store a run and draw its page. Returns its folder."""
    folder = store(run, reports)
    write_report(read_run(folder), folder)
    return folder
