"""What a tool's messages mean, whichever runtime started it. A stand-in replays each log."""

import os
import re

import pytest

from farm.runtimes.common.failures import _messages, complaints
from tests.support import samples
from tests.support.logs import SAMPLES
from tests.support.workspace import Workspace, scripted

RKNN = {"runtime": "rknn_benchmark", "model": "net.rknn"}
LITE = {"runtime": "benchmark_model", "model": "net.tflite"}
FLOAT = LITE | {"model": "float.tflite"}
COMMAND = {"runtime": "command", "parse": {"mean": r"took (\S+) ms"}}
RKNN_RUN = "Begin perf ...\n" + "   0: Elapse Time = 4.00ms, FPS = 1\nAvg Time 4.00ms, Avg FPS = 1\n"
LITE_RUN = "count=1 curr=900\ncount=1 curr=800\n"
APPLIED = "Explicitly applied EXTERNAL delegate, and the model graph will be completely executed by it.\n"
REFUSED = "Though EXTERNAL delegate is explicitly applied, the model graph will not be executed by it.\n"
TABLE = [
    "ID OpType DataType Target InputShape OutputShape Time(us) FullName",
    "1 Conv INT8 CPU (1) (1) 30 Conv:stem",
    "Total Operator Elapsed Per Frame Time(us): 30",
]


def rknn(*lines, level="E"):
    return "".join(f"{level} RKNN: [07:00:01.{at}00] {line}\n" for at, line in enumerate(lines))


# The target, the log, its exit status; the case's status, and a pattern for its reason.
STOPPED = {
    "old-library": (
        RKNN,
        rknn("6, 4", "Invalid RKNN model version 6", "rknn_init, load model failed!")
        + "rknn_init fail! ret=-1\n",
        255,
        "failed",
        r"255: Invalid RKNN model version 6 .*rknn-toolkit2 2.3.2, format_version 6; .* newer toolkit",
    ),
    "no-memory": (
        RKNN,
        rknn("failed to malloc npu memory!, size: 9000000, flags: 0x2") + "rknn_init fail! ret=-6\n",
        255,
        "failed",
        r"failed to malloc npu memory.*; the NPU has no memory",
    ),
    "code-alone": (
        RKNN,
        rknn("failed to parse it") + "rknn_init fail! ret=-6\n",
        255,
        "failed",
        "failed to parse it",
    ),
    "neutron": (
        LITE,
        "Neutron hardware init failed!!!\n" + REFUSED + LITE_RUN,
        0,
        "error",
        "init failed.*CmaFree",
    ),
    "vivante": (
        LITE,
        "[  1] HAL user version 6.1\n[  2] HAL kernel version 6.2\n",
        139,
        "error",
        "do not match",
    ),
    "rockchip-driver": (
        COMMAND,
        rknn("Mismatch driver version, it requires 0.9"),
        1,
        "error",
        "do not match",
    ),
    "hailo-driver": (
        COMMAND,
        "[HailoRT] [error] Driver version (4.1.0) is different from library version (4.2.0)\n",
        76,
        "error",
        "4.1.0.*do not match",
    ),
    "library": (
        COMMAND,
        "[F 1/1 a.cc:5] libx.so: cannot open shared object file\n",
        134,
        "error",
        "LD_LIBRARY_PATH",
    ),
    "optional-device": (
        COMMAND,
        "warning: failed to open /dev/dri\nerror: bad model\n",
        1,
        "failed",
        "bad model$",
    ),
    "unknown-format": (
        LITE,
        "bench 2.0\nspeed: 12 fps\n",
        0,
        "failed",
        r"output ends: bench 2.0 \| speed: 12 fps",
    ),
    "float-fallback": (FLOAT, REFUSED + LITE_RUN, 0, "failed", "CPU fallback.*floating point"),
}
# The target, the log, and what its one warning says.
FINISHED = {
    "register": (RKNN, rknn("REGTASK: too wide") + RKNN_RUN, "reported: REGTASK: too wide"),
    "version": (
        RKNN,
        rknn("RKNN Model version: 2.2.0 not match with rknn runtime version: 1.6.0", level="W") + RKNN_RUN,
        "2.2.0 not match",
    ),
    "vx": (LITE, "E [graph.c:verify:12]Shape is odd\n" + APPLIED + LITE_RUN, "Shape is odd"),
    "own-program": (COMMAND, "[ERROR] queue stalled\ntook 3 ms\n", "queue stalled"),
    "float": (FLOAT, APPLIED + LITE_RUN, "floating point (fp32)"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("messages"))

    def replaying(name, target, log, status=0, **more):
        text = ws.write(f"{name}.log", log)
        tool = ws.write(
            f"{name}.sh", f'#!/bin/sh\ncase "$1" in --help) exit;; esac\ncat {text}; exit {status}\n'
        )
        start = {"command": str(tool)} if target is COMMAND else {"tool": tool}
        return {"targets": [{"board": "b", "backend": "npu", "repeat": 1} | target | start | more]}

    table = "".join(f"D/RKNN    : {line}\n" for line in TABLE)
    ws.write("android/logcat", f'#!/bin/sh\ncase "$*" in "-d -v tag --pid="[0-9]*) printf "{table}";; esac\n')
    path = {"PATH": f"{ws.root}/android:{os.environ['PATH']}"}
    ws.boards(b=ws.local("b"), phone=ws.local("phone", env=path))
    ws.suite(
        **{name: replaying(name, *row[:3]) for name, row in STOPPED.items()},
        **{name: replaying(name, *row[:2]) for name, row in FINISHED.items()},
        android=replaying("android", RKNN, RKNN_RUN, board="phone"),
        dots=scripted(
            "head -c 100000 /dev/zero | tr '\\0' .; echo; echo 0.9, 7",
            parse={"topk": r"(?P<score>[\d.]+), (?P<index>\d+)"},
            board="b",
        ),
    )
    models = {"net.rknn": samples.rknn(), "net.tflite": samples.tflite()}
    for name, data in (models | {"float.tflite": samples.tflite_chain("ADD", scale=None)}).items():
        (ws.root / "suites" / name).write_bytes(data)
    return ws.run()


@pytest.mark.parametrize("name", STOPPED)
def test_the_reason_is_the_cause_and_blames_whoever_must_act(run, name):
    case, (*_, status, reason) = run.named(name), STOPPED[name]
    assert case["status"] == status and re.search(reason, case["reason"]), case["reason"]
    assert "6, 4" not in case["reason"] and "damaged" not in case["reason"]


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_that_finishes_keeps_its_errors_as_warnings(run, name):
    case = run.named(name)
    assert case["status"] == "passed", case["reason"]
    assert [FINISHED[name][2] in warning for warning in case["warnings"]] == [True]


def test_on_android_rockchips_table_comes_from_logcat(run):
    assert (run.named("android")["status"], run.named("android")["placement"]) == ("failed", "cpu")


def test_a_pattern_that_backtracks_is_stopped_at_its_limit(run):
    assert "more than the limit of 3 s; the tool's longest line has 100000" in run.named("dots")["reason"]


def test_healthy_logs_and_results_that_say_error_give_no_complaint():
    healthy = [sample.text for sample in SAMPLES.values() if not (sample.failure or "ERROR:" in sample.text)]
    healthy += [
        "max error: 0.01\nerror: 0.02\n0.9: 12 fatal attraction\nE 0.93\nTotal errors: 0\nversion 2\n"
    ]
    assert [found for text in healthy if (found := complaints(text))] == []


def test_many_errors_are_counted_and_never_hide_a_version_warning():
    log = "".join(f"ERROR: layer {at} is odd\n" for at in range(9)) + "W driver version mismatch\n"
    first, *_, last = complaints(log)
    assert "version mismatch" in first and "7 more errors" in last


def test_every_message_is_well_formed():
    for message in (message for group in _messages().values() for message in group):
        assert not re.search(message.says, "") and message.error("it broke", "b").advice
