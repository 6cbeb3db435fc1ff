"""Classes, boxes and metrics under `parse`, and the manual's examples on their tools' logs."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from ruamel.yaml import YAML

from farm.config.parse import Parse
from farm.runtimes.common.patterns import read_with_patterns
from tests.support import ROOT, shared_file

CLASSES = Parse(mean=r"avg (\S+) ms", topk=r"class (?P<index>\d+)(?: (?P<score>[\d.]+))?")
BOX = r"(?P<label>\w+) (?P<score>[\d.]+)%? at (?P<x0>\S+) (?P<y0>\S+) (?P<x1>\S+) (?P<y1>\S+)"


def read(log, parse, repeat=3):
    return read_with_patterns(log, parse, warmup=1, repeat=repeat, backend="npu")


def best_classes(reading):
    (answer,) = reading.answers
    return {each.topk[0].index for each in (answer, *answer.repeats)}


@pytest.mark.parametrize(
    "line",
    [
        "avg 2 ms\nclass {c}\n",
        "class {c} 0.{s} avg 2 ms\n",
        "top-1: class {c}\n",
        "iter {s}: class {c}\n",
        "class {c} 0.9\n",
    ],
)
@pytest.mark.parametrize("classes", [(285, 7, 11), (285, 7, 285)])
def test_every_iterations_class_is_kept(line, classes):
    log = "".join(line.format(c=index, s=9 - at) for at, index in enumerate(classes))
    assert best_classes(read(f"{log}avg 2 ms\n", CLASSES)) == set(classes)


def test_the_warm_ups_class_is_left_out():
    log = "".join(f"avg 2 ms class {index}\n" for index in (0, 285, 285, 285))
    assert best_classes(read(log, CLASSES)) == {285}


@given(
    st.lists(st.integers(0, 999), min_size=5, max_size=5, unique=True),
    st.sampled_from([[0.8, 0.1, 0.05, 0, 0], [11, 9, 8.5, 3, 2], [0.99, 0.9, 0.8, 0.7, 0.6], [""] * 5]),
    st.sampled_from(["", "top {}: ", "run 1: "]),
    st.integers(1, 6),
    st.integers(1, 3),
)
def test_a_ranked_list_stays_one_list(indices, scores, prefix, repeat, printed):
    lines = (f"{prefix.format(at + 1)}class {indices[at]} {scores[at]}\n" for at in range(5))
    (answer,) = read("".join(lines) * printed + "avg 2 ms\n", CLASSES, repeat).answers
    assert ([item.index for item in answer.topk], answer.repeats) == (indices, [])


def test_classes_that_could_be_either_give_a_warning():
    assert "one ranked list" in read("class 285\nclass 7\nclass 11\navg 2 ms\n", CLASSES).warnings[0]


def test_a_pattern_may_count_on_a_margin_or_ignore_it():
    log = "[10:00:01] avg 2 ms\n[10:00:02]   7\n[10:00:03] 9\n"
    for pattern, index in [
        (r"^\[\S+\] {3}(?P<index>\d)", 7),
        (r"^  (?P<index>\d)", 7),
        (r"^(?P<index>\d)", 9),
    ]:
        assert [item.index for item in read(log, Parse(topk=pattern)).answers[0].topk] == [index]


def test_boxes_are_read_best_first_and_none_is_an_answer():
    (answer,) = read("cat 40% at 1 2 3 4\ndog 0.9 at 5 6 7 8\n" * 2, Parse(box=BOX)).answers
    assert [(box.label, box.score, box.box) for box in answer.boxes] == [
        ("dog", 0.9, (5, 6, 7, 8)),
        ("cat", 0.4, (1, 2, 3, 4)),
    ]
    assert read("nothing\n", Parse(box=BOX)).answers[0].boxes == []
    assert "not finite" in read("cat 1 at nan 2 3 4\n", Parse(box=BOX)).failure


def test_a_box_may_be_a_corner_and_a_size():
    parse = Parse(box=r"(?P<index>\d) (?P<x>\S+) (?P<y>\S+) (?P<w>\S+) (?P<h>\S+)")
    assert read("3 50 40 100 25", parse).answers[0].boxes[0].box == (50, 40, 150, 65)


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"box": r"(?P<label>\w+) (?P<x0>\d+)"}, "name the corners"),
        ({"box": BOX.replace("?P<label>", "")}, "name the class"),
        ({"metrics": {"speed": r"\d+ fps"}}, "in brackets"),
    ],
)
def test_a_pattern_that_lacks_a_group_is_refused(keys, fix):
    with pytest.raises(ValidationError, match=fix):
        Parse(**keys)


def test_a_metrics_unit_gives_its_direction_and_one_that_is_unread_a_warning():
    units = {"rate": "tok/s", "wait": "ms", "heap": "KB", "lost": "ms"}
    parse = Parse(metrics={name: {"pattern": rf"{name} (\S+)", "unit": unit} for name, unit in units.items()})
    reading = read("rate 1.0\nrate 12.50\nwait 3\nheap 2e3\nlost n/a\n", parse)
    assert [(item.value, item.better, item.kind, item.resolution) for item in reading.metrics] == [
        (12.5, "higher", "timing", 0.01),
        (3, "lower", "timing", 1),
        (2000, "lower", "resource", None),
    ]
    assert "lost was not measured" in reading.warnings[0]
    assert "no result" in read("silence", parse).failure


def manual_patterns(example):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/reference/runtimes.md").read_text(), re.DOTALL)
    blocks.append((ROOT / "tests/runtimes/described/recipes.yaml").read_text())
    (block,) = (block for block in blocks if f"\n  {example}:\n" in block)
    return Parse(**YAML(typ="safe").load(block)["benchmarks"][example]["targets"][0]["parse"])


def figures(reading):
    latency = reading.summary.model_dump(exclude_none=True) if reading.summary else {}
    return {"placement": reading.placement, **latency, **{item.name: item.value for item in reading.metrics}}


TRT = "[01/02/2025-03:04:05] [I] "
TRT_SUMMARY = (
    f"{TRT}Throughput: 480.5 qps\n{TRT}Latency: min = 2 ms, max = 3.5 ms, mean = 2.25 ms, median = 2.1 ms\n"
    f"{TRT}H2D Latency: min = 0.1 ms, max = 0.3 ms, mean = 0.2 ms, median = 0.2 ms\n"
)
TRT_FIGURES = {"min": 2, "max": 3.5, "mean": 2.25, "throughput": 480.5}
# Written for this test in each tool's format. None is a board's.
WRITTEN = [
    (
        "hailo",
        "FPS  (hw_only)  = 210.5\n     (streaming)  = 190.25\nLatency (hw)   = 4.5 ms\n"
        "Power in streaming mode (average) = 1.5 W\n   (max)  = 1.75 W\n",
        {"placement": "npu", "mean": 4.5, "throughput": 190.25, "power": 1.5},
    ),
    (
        "jetson",
        f"{TRT}[TRT] [DlaLayer] body\n{TRT_SUMMARY}&&&& PASSED trtexec --useDLACore=0\n",
        {"placement": "npu", **TRT_FIGURES},
    ),
    (
        "jetson",
        f"{TRT}[TRT] --- Layers Running on DLA ---\n{TRT}[TRT] [GpuLayer] body\n{TRT_SUMMARY}",
        {"placement": "gpu", **TRT_FIGURES},
    ),
    (
        "ax_llm",
        "4.00 count/s] ok,remain_cmm(900 MB)\n[I][ Run][ 1]: ttft: 80.25 ms\n"
        "[N][ Run][ 2]: hit eos,avg 20.50 token/s\n",
        {"placement": "npu", "decode_tokens_per_s": 20.5, "first_token": 80.25},
    ),
    (
        "rkllm",
        "I rkllm:  Prefill  500.00  50  10.00  100.00\nI rkllm:  Generate  4000.00  20  200.00  5.00\n"
        "I rkllm:  Memory Usage (GB)\nI rkllm:  1.25\n",
        {"placement": "unknown", "prefill_tokens_per_s": 100, "decode_tokens_per_s": 5, "memory": 1.25},
    ),
]


def recorded(example, values):
    """The figures in the JSON file beside a real log, under the names that the manual gives them."""
    if example == "hailo":
        return {"throughput": values["throughput"]["streaming_fps"], "power": values["power_w"]["mean"]}
    if example == "jetson":
        return {"throughput": values["throughput"]["qps"]}
    if example == "ax_llm":
        turn = values["turns"][-1]
        return {"decode_tokens_per_s": turn["tokens_per_s"], "first_token": turn["ttft_ms"]}
    prefill, decode = (values[stage]["tokens_per_s"] for stage in ("prefill", "generate"))
    return {"prefill_tokens_per_s": prefill, "decode_tokens_per_s": decode, "memory": values["memory_gb"]}


@pytest.mark.parametrize(("example", "log", "expected"), WRITTEN, ids=[row[0] for row in WRITTEN])
def test_the_manuals_patterns_read_each_tools_format(example, log, expected):
    assert figures(read(log, manual_patterns(example))) == expected


@pytest.mark.parametrize(
    ("example", "name"),
    [
        ("hailo", "hailortcli/benchmark_yolov5m_vehicles"),
        ("hailo", "hailortcli/benchmark_resnet50_summary"),
        ("jetson", "trtexec/dla_gpu_fallback"),
        ("jetson", "trtexec/xavier_mnist_batch16"),
        ("ax_llm", "ax_llm/axllm_qwen3"),
        ("ax_llm", "ax_llm/qwen2_5_two_prompts"),
        ("rkllm", "rkllm/orpheus_3b_rk3588"),
    ],
)
def test_the_manuals_patterns_read_real_logs(example, name):
    values = json.loads(shared_file(f"logs/{name}.json").read_text())
    latency = {key: ms for key, ms in values.get("latency_ms", {}).items() if ms and key != "median"}
    expected = {"placement": values.get("placement", "unknown"), **latency, **recorded(example, values)}
    assert figures(read(shared_file(f"logs/{name}.txt").read_text(), manual_patterns(example))) == expected


def test_a_real_scripts_log_gives_its_time_boxes_and_partial_placement():
    values = json.loads(shared_file("logs/ethosu_neutron/neutron_detector_python.json").read_text())
    parse = Parse(
        mean=r"^Time: (\d+) ms",
        npu=r"NeutronDelegate delegate: [1-9]\d* nodes",
        partial=r"NeutronDelegate delegate: ([1-9]\d*) nodes delegated out of (?!\1 )",
        box=r"(?P<index>\d+) label (?P<score>\S+) \[(?P<x0>\S+) +(?P<y0>\S+) +(?P<x1>\S+) +(?P<y1>[\d.]+)",
    )
    reading = read(shared_file("logs/ethosu_neutron/neutron_detector_python.txt").read_text(), parse)
    assert figures(reading) == {"placement": "partial", "mean": 73}
    boxes = [
        {"class": box.index, "score": box.score, "box": list(box.box)} for box in reading.answers[0].boxes
    ]
    assert boxes == values["boxes"]
