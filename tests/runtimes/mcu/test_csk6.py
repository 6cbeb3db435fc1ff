"""Flashing and talking to a CSK6 on a pty."""

import json
from types import SimpleNamespace

import pytest

from farm.errors import Cancelled, CaseFailure, LabError, LinkError
from farm.runtimes.mcu.cskburn import FlashOptions, require_finished, restart
from tests.support import shared_file, write
from tests.support.csk6 import INPUT_ADDRESS, MODEL_ADDRESS, Csk6
from tests.support.scene import ALL_PHOTOS, RED, Results, counts, lay_out, trap

TIMED = {"sample": r"run took (\d+) ms"}


def thinker(variant="plain", options=None, **target):
    flashed = {"firmware": f"thinker-{variant}.bin", "model_address": hex(MODEL_ADDRESS), "quiet": 0.3}
    return {"options": flashed | (options or {}), **target}


def mlperf(variant="plain", **target):
    return {
        "runtime": "mlperf_tiny",
        "model": None,
        "options": {"firmware": f"mlperf-{variant}.bin"},
        **target,
    }


TARGETS = {
    "untimed": thinker(inputs=[], labels=None, output={"scale": 0.5}),
    "timed": thinker(parse=TIMED | {"npu": "init model"}, warmup=1),
    "too-few": thinker(parse=TIMED, repeat=8),
    "on-cpu": thinker(parse={"npu": "on the NPU"}),
    "no-timing-to-limit": thinker(expect={"max_ms": 50}),
    "forever": thinker("forever", parse=TIMED, repeat=8),
    "prompt": thinker("prompt", {"send": "bench {warmup} {repeat}\n"}, parse=TIMED | {"done": "label"}),
    "stops-early": thinker("prompt", {"send": "bench {repeat} -1\n"}, parse=TIMED),
    "flashed-input": thinker("flashed-input", {"input_address": hex(INPUT_ADDRESS)}, **ALL_PHOTOS),
    "bad-model": thinker(model="labels.txt"),
    "hang": thinker("hang", timeout=2),
    "unknown-flag": thinker(options={"flash_args": ["--bogus"]}),
    "past-the-end": thinker(options={"model_address": "0x100000"}),
    "looks-like-a-signal": thinker(**trap("5003")),
    "flasher-hangs": thinker(options={"flash_timeout": 0.5}, **trap("hang")),
    "flasher-floods": thinker(**trap("flood")),
    "no-cskburn": thinker(tool="./nowhere/cskburn"),
    "mlperf": mlperf(**ALL_PHOTOS),
    "as-flashed": mlperf(options={}),
    "energy": mlperf("energy"),
    "input-too-large": mlperf(preprocess={"size": 32}),
    "mlperf-hang": mlperf("hang", timeout=4),
    "watchdog": mlperf("watchdog"),
    "dead": thinker("dead", timeout=1),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = lay_out(tmp_path_factory.mktemp("csk6"))
    for name in filter(None, (target["options"].get("firmware") for target in TARGETS.values())):
        write(folder / name, name.removesuffix(".bin").replace("-", " ", 1) + "\n")
    with Csk6(folder / "board") as board:
        found = Results(folder, {"csk": board.inventory}, TARGETS)
    found.burnt = board.burnt.read_text().split()
    return found


def test_thinker_firmware_is_read_with_no_patterns(results):
    case = results.passed("untimed")
    assert case["topk"] == [{"index": RED, "label": "apple", "score": 50}]
    assert (case["latency_ms"], case["placement"]) == (None, "unknown")
    assert "prints no timing" in results.notes("untimed")
    assert "thinker-plain.bin" in case["conditions"]["runtime_hashes"]


def test_only_what_changed_is_flashed(results):
    assert results.burnt[:3] == ["thinker-plain.bin", "model.dat", "thinker-forever.bin"]


def test_the_warm_up_is_dropped_and_a_shortfall_is_noted(results):
    case = results.passed("timed")
    assert (case["samples_ms"], counts(case), case["placement"]) == ([30] * 4, (1, 4), "npu")
    assert "red.png was not sent" in results.notes("timed")
    assert "printed 5 timings" in results.notes("too-few")


def test_firmware_that_never_stops_or_waits_for_a_command(results):
    assert results.passed("forever")["samples_ms"] == [30] * 8
    assert counts(results.passed("prompt")) == (2, 4)


def test_each_input_can_be_flashed(results):
    assert len(results.passed("flashed-input")["inputs"]) == 3


def test_mlperf_takes_a_mean_from_a_clock_that_wraps(results):
    case = results.passed("mlperf")
    assert {name: value for name, value in case["latency_ms"].items() if value} == {"n": 4, "mean": 12.5}
    assert (counts(case), case["topk"][0]["score"]) == ((2, 4), 0.781)
    assert case["conditions"]["facts"]["firmware_model"] == "colours"
    assert "energy mode" in results.notes("energy")


def test_a_target_with_no_files_flashes_nothing(results):
    results.passed("as-flashed")
    assert "cskburn" not in results.log("as-flashed")


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("on-cpu", "failed", "CPU fallback"),
        ("no-timing-to-limit", "failed", "latency was not measured"),
        ("stops-early", "failed", "stopped after 3 of 4 runs"),
        ("bad-model", "failed", "error code:20002"),
        ("hang", "failed", "no result"),
        ("unknown-flag", "error", "`Finished`: cskburn: unrecognized option '--bogus'"),
        ("past-the-end", "failed", "do not fit"),
        ("looks-like-a-signal", "error", "lower options.flash_baud"),
        ("flasher-hangs", "error", "raise flash_timeout"),
        ("flasher-floods", "error", "cskburn printed more than"),
        ("no-cskburn", "error", "cskburn is not on this computer"),
        ("input-too-large", "failed", "exceeds maximum"),
        ("mlperf-hang", "failed", "did not finish `infer 4 2`"),
        ("watchdog", "failed", "restarted"),
        ("dead", "error", "printed nothing"),
    ],
)
def test_traps(results, name, status, reason):
    results.assert_stopped(name, status, reason)


@pytest.mark.parametrize(
    ("name", "kind", "advice"),
    [
        ("missing_file", LabError, "can be read"),
        ("no_port", LabError, "plug the board in"),
        ("no_sync", LinkError, "power"),
        ("silent_pty", LabError, "no DTR and RTS"),
        ("unknown_flag", LabError, "unrecognized option"),
    ],
)
def test_what_the_real_cskburn_printed(name, kind, advice):
    require_finished(shared_file("logs/csk6/cskburn_published_ok.txt").read_text())
    with pytest.raises((CaseFailure, LabError), match=advice) as raised:
        require_finished(shared_file(f"logs/csk6/cskburn_{name}.txt").read_text())
    assert type(raised.value) is kind
    assert json.loads(shared_file(f"logs/csk6/cskburn_{name}.json").read_text()).get("error_code", "") in str(
        raised.value
    )


def test_the_reset_line_is_let_go_whatever_happens():
    """A pty has no modem lines, so this port only records them."""
    levels = []

    def interrupted(_):
        raise Cancelled

    port = SimpleNamespace(read=interrupted, set_lines=lambda **lines: levels.append(lines) or True)
    with pytest.raises(Cancelled):
        restart(SimpleNamespace(options=FlashOptions(), bench=SimpleNamespace(console=lambda: port)))
    assert levels == [{"dtr": True, "rts": False}, {"dtr": False, "rts": False}]
