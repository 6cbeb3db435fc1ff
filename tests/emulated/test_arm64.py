"""A real arm64 Debian kernel, with dropbear, a login on its UART, ONNX Runtime and LiteRT."""

import hashlib
import random
from functools import partial

import numpy as np
import pytest

from tests.emulated.qemu import PASSWORD, Arm64
from tests.support import ROOT, write_yaml
from tests.support.samples import _tflite, _tflite_tensor
from tests.support.workspace import CAT, scripted

pytestmark = pytest.mark.emulated

PANIC = "echo c >/proc/sysrq-trigger"


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with Arm64(tmp_path_factory.mktemp("arm64")) as running:
        yield running


@pytest.fixture
def board(emulator, ws, monkeypatch):
    monkeypatch.setenv("BOARD_PASSWORD", PASSWORD)
    ws.boards(b=emulator.entry())
    emulator.wait_until_up()
    return emulator


def classifier(path):
    """One layer of random weights, from an 8x8 photo to ten classes."""
    weights = np.random.default_rng(1).normal(size=(10, 192)).astype("float32")
    tensors = [
        _tflite_tensor("photo", [1, 8, 8, 3]),
        _tflite_tensor("weights", [10, 192], buffer=1),
        _tflite_tensor("scores", [1, 10]),
    ]
    path.write_bytes(_tflite(tensors, [0], [2], [("FULLY_CONNECTED", [0, 1, -1], [2], {})], [weights]))
    return path


def findings(ws):
    outcome = ws.job("doctor")
    return outcome.code, {found["name"]: found for found in outcome.result["boards"][0]["findings"]}


def recovery(case):
    return [step for attempt in case["retries"] for step in attempt["recovery"]]


def assert_the_top_5_of_the_host(ws, entry, models):
    ws.boards(b=entry, host=ws.local("host"))
    keys = {"inputs": [CAT], "preprocess": {"std": 255}, "warmup": 1, "repeat": 3, "timeout": 300}
    ws.suite(
        **{
            runtime: keys | {"targets": [{"board": "linux", "runtime": runtime, "model": model}]}
            for runtime, model in models.items()
        }
    )
    outcome = ws.run()
    assert outcome.code == 0, outcome.stderr
    for runtime in models:
        there, here = (outcome.cases[f"{runtime}[{name}-cpu]"] for name in ("b", "host"))
        assert there["conditions"]["versions"]["kernel"].endswith("arm64") and there["attempts"] == 1
        assert there["conditions"]["transport"] == entry.get("transport", "ssh")
        assert len(there["topk"]) == 5
        for found, wanted in zip(there["topk"], here["topk"], strict=True):
            assert (found["index"], found["score"]) == (
                wanted["index"],
                pytest.approx(wanted["score"], abs=1e-4),
            )


def test_doctor_is_right_about_it(board, ws):
    tools = {"onnxruntime": "python3", "litert": "python3", "benchmark_model": "/opt/benchmark_model"}
    ws.boards(b=board.entry(tools=tools, npu_device="/dev/galcore"))
    code, found = findings(ws)
    amiss = {name: one["status"] for name, one in found.items() if one["status"] != "ok"}
    assert (code, amiss) == (
        3,
        {"npu device": "failed", "benchmark_model": "warning", "temperature": "warning"},
    )
    assert {"onnxruntime", "litert", "free space", "power"} <= set(found)
    assert "-cloud-arm64" in found["login"]["found"] and found["governor"]["found"] == "no cpufreq"


def test_both_runtimes_give_the_top_5_of_the_host_over_ssh(board, ws):
    """They are found only through the PYTHONPATH that /etc/profile sets."""
    models = {"onnxruntime": ROOT / "suites/models/colour.onnx", "litert": classifier(ws.root / "m.tflite")}
    assert_the_top_5_of_the_host(ws, board.entry(), models)


def test_litert_gives_it_over_the_uart_alone(board, ws):
    entry = board.entry(ssh=None, transport="serial", workdir="/tmp/by-uart")
    assert_the_top_5_of_the_host(ws, entry, {"litert": classifier(ws.root / "m.tflite")})


def test_a_kernel_panic_in_mid_case_is_cured_by_a_power_cycle(board, ws):
    ws.suite(m=scripted(f"[ -e /data/once ] || {{ touch /data/once; sync; {PANIC}; }}; echo took 2 ms"))
    outcome = ws.run()
    case = outcome.only
    assert (case["status"], case["attempts"], recovery(case)[-1]) == (
        "passed",
        2,
        "power-cycle: the board is back",
    )
    assert "Kernel panic" in ws.stored(outcome, case["evidence"]["console"])
    assert "is alive" not in "".join(recovery(case))


def test_a_dead_network_is_told_from_a_dead_board(board, ws):
    write_yaml(ws.root / "uart.yaml", {"boards": {"b": board.entry(ssh=None)}})
    on_console = partial(ws.farm, "exec", "--devices", "uart.yaml", "b")
    assert on_console("ip link set eth0 down").returncode == 0
    assert "only its ssh link is down" in str(findings(ws)[1])
    ws.suite(m=scripted())
    case = ws.run().only
    assert (case["status"], recovery(case)[-1]) == ("passed", "reboot: the board is back")

    assert "Kernel panic" in on_console(PANIC).stderr
    code, found = findings(ws)
    board.power_cycle()
    assert code == 3 and "no shell answered on the console" in str(found)


def test_a_pushed_file_survives_a_power_cut(board, ws):
    data = random.Random(1).randbytes(300_000)
    (ws.root / "model").write_bytes(data)
    # So that nothing reaches the disk by luck.
    assert ws.farm("exec", "b", "echo 0 >/proc/sys/vm/dirty_writeback_centisecs").returncode == 0
    assert ws.farm("push", "b", "model", "/data/pushed/").stdout.startswith("1 copied")
    assert ws.farm("exec", "b", "cp /data/pushed/model /data/unsynced").returncode == 0
    board.power_cycle()
    board.wait_until_up()
    listed = ws.farm("exec", "b", "md5sum /data/pushed/model /data/unsynced").stdout
    digest = hashlib.md5(data).hexdigest()
    assert f"{digest}  /data/pushed/model" in listed and listed.count(digest) == 1
