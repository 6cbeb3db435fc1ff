"""A log gives the same reading after a console, a logger or a web page has had it."""

import random
from functools import partial

import pytest

from farm.runtimes.registry import find_runtime
from tests.runtimes.generic.test_patterns import WRITTEN, manual_patterns, read
from tests.runtimes.tflite.test_tool_logs import PROFILE
from tests.support import shared_file
from tests.support.logs import SAMPLES

# Every log in a folder goes through each of these, whichever tool wrote it.
RUNTIMES_BY_FOLDER = {
    "ax650": ("ax_run_model", "ax_sample", "pulsar2_sim"),
    "benchmark_model": ("benchmark_model",),
    "csk6": ("console", "mlperf_tiny", "thinker_sim"),
    "detection": ("ax_sample",),
    "ethosu_neutron": ("benchmark_model",),
    "../faults": ("benchmark_model", "label_image"),
    "imx8mp": ("benchmark_model", "label_image"),
    "llama_bench": ("llama_bench",),
    "r329": ("zhouyi", "aipu_sim"),
    "rknn_benchmark": ("rknn_benchmark",),
    "sh506": ("paddle_demo", "paddle_benchmark"),
}
# These are read by `command`, with the patterns of the manual's example of that name.
EXAMPLE_BY_FOLDER = {"hailortcli": "hailo", "trtexec": "jetson", "ax_llm": "ax_llm", "rkllm": "rkllm"}
KERNEL_LINE = "[  812.004211] usb 1-1: count=9 avg=77 ms\n"
COLOURS = ("\x1b[1;32m", "\x1b[0m")
MARGINS = ("    ", "\t", "> ", "  ")
STAMPS = (
    "[2031-02-03 04:05:{:02}.678] ",
    "2031-02-03T04:05:{:02}.6789012Z ",
    "Feb  3 04:05:{:02} ",
    "[04:05:{:02}] ",
)


def scattered(text, pieces, draw):
    for place in sorted(draw.choices(range(len(text) + 1), k=6), reverse=True):
        text = text[:place] + draw.choice(pieces) + text[place:]
    return text


def at_each_line(text, start):
    return "".join(start.format(number % 60) + line for number, line in enumerate(text.splitlines(True)))


# In the order in which they befall a log.
DRESSES = {
    "kernel lines": lambda text, draw: scattered(text, [KERNEL_LINE], draw),
    "time stamps": lambda text, draw: at_each_line(text, draw.choice(STAMPS)),
    "indented": lambda text, draw: at_each_line(text, draw.choice(MARGINS)),
    "coloured": lambda text, draw: scattered(text, COLOURS, draw),
    "CRLF": lambda text, draw: text.replace("\n", "\r\n"),
}


def parsers_of(*runtimes):
    return [find_runtime(runtime)().parse for runtime in runtimes]


def assert_no_dress_matters(parsers, text, seed):
    """Each dress alone, then all together, then a few mixtures."""
    draw = random.Random(seed)
    plain = [parser(text) for parser in parsers]
    mixtures = [[name for name in DRESSES if draw.random() < 0.6] for _ in range(3)]
    for names in [*([name] for name in DRESSES), list(DRESSES), *mixtures]:
        dressed = text.replace("\r\n", "\n")
        for name in names:
            dressed = DRESSES[name](dressed, draw)
        assert [parser(dressed) for parser in parsers] == plain, f"{seed}, with {names}:\n{dressed}"


@pytest.mark.parametrize("name", SAMPLES)
def test_each_fixture(name):
    assert_no_dress_matters(parsers_of(SAMPLES[name].runtime), SAMPLES[name].text, name)


def test_a_profile_of_benchmark_model():
    assert_no_dress_matters(parsers_of("benchmark_model"), PROFILE, "profile")


@pytest.mark.parametrize(("example", "text"), [row[:2] for row in WRITTEN], ids=[row[0] for row in WRITTEN])
def test_each_fixture_for_patterns(example, text):
    assert_no_dress_matters([partial(read, parse=manual_patterns(example))], text, example)


@pytest.mark.parametrize("folder", [*RUNTIMES_BY_FOLDER, *EXAMPLE_BY_FOLDER])
def test_each_real_log(folder):
    logs = [
        path for path in sorted(shared_file(f"logs/{folder}").iterdir()) if path.suffix in (".txt", ".out")
    ]
    assert logs
    if folder in EXAMPLE_BY_FOLDER:
        parsers = [partial(read, parse=manual_patterns(EXAMPLE_BY_FOLDER[folder]))]
    else:
        parsers = parsers_of(*RUNTIMES_BY_FOLDER[folder])
    for path in logs:
        assert_no_dress_matters(parsers, path.read_text(errors="replace"), path.name)
