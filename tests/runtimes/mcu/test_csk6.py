"""Flashing and talking to a CSK6 on a pty."""

import json
import re
from types import SimpleNamespace

import pytest
from onnx import TensorProto, helper

from farm.errors import Cancelled, CaseFailure, LabError, LinkError
from farm.runtimes.mcu.cskburn import FlashOptions, require_finished, restart
from tests.support import shared_file, write
from tests.support.csk6 import INPUT_ADDRESS, MODEL_ADDRESS, Csk6
from tests.support.samples import onnx_model, value
from tests.support.scene import ALL_PHOTOS, RED, SIDE, Results, boxes, counts, lay_out, trap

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
    "detector": thinker(
        "flashed-input",
        {"input_address": hex(INPUT_ADDRESS)},
        task="detect",
        parse={"box": r"found (?P<index>\d) at (?P<x0>\d) (?P<y0>\d) (?P<x1>\d) (?P<y1>\d)"},
        expect={},
    ),
    "flicker": thinker("flicker"),
    "metric": thinker(
        "flicker",
        parse={"metrics": {"arena": {"pattern": r"arena used: (\d+)", "unit": "KiB", "better": "lower"}}},
        expect={"metrics": {"arena": {"max": 40}}},
    ),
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
    "int8-model": mlperf(model="int8.onnx", **ALL_PHOTOS),
    "int8-normalised": mlperf(model="int8.onnx", preprocess={"mean": 128}),
    "float-model": mlperf(model="float32.onnx", preprocess={"std": 255}),
    "told-int8": mlperf(model="int8.onnx", preprocess={"dtype": "int8"}),
    "input-too-small": mlperf(preprocess={"size": 4}),
    "no-input": mlperf(inputs=[], expect={}),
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
    for name, kind in {"int8": TensorProto.INT8, "float32": TensorProto.FLOAT}.items():
        ends = [value("x", kind, [1, SIDE, SIDE, 3])], [value("y", kind, [1, 8])]
        model = onnx_model([helper.make_node("Identity", ["x"], ["y"])], *ends)
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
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


def test_boxes_in_the_flashed_input_are_moved_to_the_photo(results):
    assert boxes(results.passed("detector")) == [[(RED, [8, 6, 16, 12])]]


def test_mlperf_takes_a_mean_from_a_clock_that_wraps(results):
    case = results.passed("mlperf")
    assert {name: ms for name, ms in case["latency_ms"].items() if ms} == {"n": 4, "mean": 12.5}
    assert (counts(case), case["topk"][0]["score"]) == ((2, 4), 0.781)
    assert case["conditions"]["facts"]["firmware_model"] == "colours"
    assert "energy mode" in results.notes("energy")
    assert case["metrics"]["throughput"]["value"] == 80
    assert "throughput" not in results["energy"]["metrics"]


@pytest.mark.parametrize("name", ["int8-model", "int8-normalised", "float-model"])
def test_mlperf_firmware_gets_plain_pixels_whatever_the_models_type(results, name):
    assert results.passed(name)["topk"][0] == {"index": RED, "label": "red", "score": 0.781}


def test_mlperf_firmware_without_an_input_is_only_timed(results):
    case = results.passed("no-input")
    assert (case["latency_ms"]["mean"], case["topk"]) == (12.5, [])


def test_a_metric_is_read_from_the_console_and_held_to_its_limit(results):
    assert results["metric"]["metrics"]["arena"]["value"] == 48
    results.assert_stopped("metric", "failed", "arena")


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
        ("flicker", "failed", "top-1 is 5 (blue)"),
        ("told-int8", "failed", "top-1 is 3 (green)"),
        ("input-too-small", "failed", "Input db has 48 elemented, expected 108"),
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
    code = json.loads(shared_file(f"logs/csk6/cskburn_{name}.json").read_text()).get("error_code")
    assert re.findall(r"\[(E\d+)\]", str(raised.value)) == ([code] if code else [])


@pytest.mark.parametrize(
    ("said", "kind", "advice"),
    [
        ("Failed opening device", LinkError, "power"),
        ("Failed opening device: ENOENT", LabError, "plug the board in"),
        ("Failed opening device: EACCES", LabError, "dialout"),
        (
            "The ending boundary of verify address (0x00900000) exceeds the capacity of flash",
            CaseFailure,
            "fit",
        ),
        ("Address of partition 1 (0x00000001) should be 4K aligned", CaseFailure, "addresses"),
        ("Failed entering update mode", LabError, "flash_baud"),
        ("Failed reading zephyr.bin: EACCES", LabError, "can be read"),
        ("MD5 mismatch", LabError, "does not hold what was sent"),
    ],
)
def test_an_old_cskburn_without_codes_is_blamed_alike(said, kind, advice):
    repeated_attempt = "ERROR: Device not recognized: ETIMEDOUT\n"
    require_finished(f"{repeated_attempt}Finished\n")
    with pytest.raises((CaseFailure, LabError), match=advice) as raised:
        require_finished(f"{repeated_attempt}ERROR: {said}\n")
    assert type(raised.value) is kind
    assert said in str(raised.value)


def test_the_reset_line_is_let_go_whatever_happens():
    """A pty has no modem lines, so this port only records them."""
    levels = []

    def interrupted(_):
        raise Cancelled

    port = SimpleNamespace(read=interrupted, set_lines=lambda **lines: levels.append(lines) or True)
    with pytest.raises(Cancelled):
        restart(SimpleNamespace(options=FlashOptions(), board=SimpleNamespace(console=lambda: port)))
    assert levels == [{"dtr": True, "rts": False}, {"dtr": False, "rts": False}]
