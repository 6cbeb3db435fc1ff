import sys
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.parse import Parse
from farm.runtimes.common.patterns import read_with_patterns
from tests.runtimes.generic import networks
from tests.support import write
from tests.support.workspace import CAT, CLASSES, PATTERNS, Workspace, scripted

SAMPLES = Parse(sample=r"iter (\S+) ms")


def read(log, parse=SAMPLES, backend="cpu"):
    return read_with_patterns(log, parse, warmup=2, repeat=3, backend=backend)


@given(
    st.lists(st.floats(0.001, 1e5), max_size=8),
    st.sampled_from(["\n", "\r\n", "\x1b[0m\n[  1.234567] usb\n"]),
)
def test_samples_match_repeat_or_warmup_and_repeat_times(times, line_end):
    reading = read("".join(f"iter {time} ms{line_end}" for time in times))
    assert reading.samples_ms == (times[-3:] if len(times) in (3, 5) else [])
    assert bool(reading.failure) == (len(times) not in (3, 5))


@pytest.mark.parametrize(("unit", "printed"), [("s", "0.002"), ("ms", "2"), ("us", "2000"), ("ns", "2e6")])
def test_a_summary_is_converted_and_nothing_is_estimated(unit, printed):
    summary = read(f"avg {printed}", Parse(mean=r"avg (\S+)", unit=unit)).summary
    assert summary.model_dump(exclude_none=True) == {"mean": 2}


@pytest.mark.parametrize("printed", ["nan", "inf", "-1", "fast"])
def test_a_time_that_is_no_time_is_no_result(printed):
    assert printed in read(f"iter {printed} ms\n" * 3).failure


def test_placement_needs_proof():
    proof = Parse(mean=r"(\d)", npu="on NPU")
    assert [read(log, proof, "npu").placement for log in ("1 on NPU", "1")] == ["npu", "cpu"]
    assert [read("1", Parse(mean=r"(\d)"), side).placement for side in ("npu", "cpu")] == ["unknown", "cpu"]


def test_placeholders_are_quoted_and_libraries_found(ws):
    model = ws.write("suites/it's $(touch hacked) {input}.bin", "weights")
    ws.write("suites/lib/libnet.so", "library")
    ws.write("suites/bin/bench", '#!/bin/sh\necho "args: $*"; cat "$1" "${LD_LIBRARY_PATH%%:*}/libnet.so"\n')
    line = "./bench {model} {warmup} {repeat} {threads} {backend} {other} $GREETING; echo took 1 ms"
    keys = {"model": model, "files": ["bin/bench", "lib/"], "env": {"GREETING": "$(hi)"}, "threads": 2}
    ws.suite(m=scripted(line, **keys))
    outcome = ws.run()
    assert f"args: {model.name} 3 10 2 cpu {{other}} $(hi)\nweightslibrary" in ws.stored(
        outcome, outcome.only["log"]
    )
    assert set(outcome.only["conditions"]["runtime_hashes"]) == {"bench", "lib"}
    assert not list(ws.root.rglob("hacked"))


def test_every_input_is_checked_from_a_fresh_output(ws):
    ws.write("suites/first.bin", "abz")
    ws.write("suites/second.bin", "zba")
    keys = {"inputs": ["first.bin", "second.bin"], "output": {"dtype": "uint8", "scale": 0.5}, "parse": {}}
    pixels = {"inputs": CAT, "preprocess": {"size": 4, "dtype": "uint8"}, "parse": {"mean": r"(\d+)"}}
    nan = f"{sys.executable} -c 'import numpy; numpy.save(\"{{}}\".format(input()), [1, numpy.nan])'"
    ws.suite(
        right=scripted("cp {input} {output}", expect={"top1": {"first.bin": 2, "second": 0}}, **keys),
        wrong=scripted("cp {input} {output}/scores.bin", expect={"top1": 2}, **keys),
        stale=scripted(": {input} {output}", **keys),
        tensor=scripted("wc -c < {input}", **pixels),
        nan=scripted("echo {output}/x | " + nan, parse={}),
    )
    outcome = ws.run()
    assert outcome.named("right")["status"] == "passed"
    assert outcome.named("right")["topk"][0] == {"index": 2, "label": None, "score": ord("z") / 2}
    assert outcome.named("wrong")["reason"].startswith("second.bin: top-1 is 0, expected 2")
    assert "wrote no result" in outcome.named("stale")["reason"]
    assert outcome.named("tensor")["latency_ms"]["mean"] == 4 * 4 * 3
    assert outcome.named("nan")["reason"] == "the output holds NaN or infinity"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """One run of many small tools, and its workspace."""
    ws = Workspace(tmp_path_factory.mktemp("tools"))
    suites = ws.root / "suites"
    networks.sum_and_difference(suites / "pair.onnx")
    np.save(suites / "x.npy", np.ones((1, 3), "f"))
    np.savez(suites / "both.npz", a=np.ones((1, 3), "f"), b=np.ones((1, 3), "f"))
    with wave.open(str(suites / "word.wav"), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(bytes(range(200)))
    write(suites / "hook.py", "def pair(path):\n    return {'a': [[1.0, 2.0]], 'b': [[3.0, 4.0]]}\n")
    write(suites / "plain", "may not be executed")
    write(suites / "first.bin", "on NPU")
    write(suites / "second.bin", "on GPU")

    def sizes(files, **target):
        return scripted(f"echo took $(cat {files} | wc -c) ms", model="pair.onnx", **target)

    box = r"(?P<label>\w+) (?P<score>\S+) at (?P<x0>\S+) (?P<y0>\S+) (?P<x1>\S+) (?P<y1>\S+)"
    telemetry = "echo took 1$ORT_DISABLE_TELEMETRY ms"
    ws.suite(
        wav=sizes("{input}", inputs="word.wav"),
        npz=sizes("{input}", inputs="both.npz"),
        map=sizes(
            "{input}/a.bin {input}/b.bin", inputs=[{"name": "m", "files": {"a": "x.npy", "b": "x.npy"}}]
        ),
        hook=sizes("{input}/b.bin", inputs="word.wav", preprocess={"function": "hook.py:pair"}),
        boxes=scripted(
            ": {input}; echo cat 0.9 at 0 0.5 0.5 1",
            parse={"box": box, "box_unit": "fractions"},
            inputs=CAT,
            expect={"objects": [{"label": "cat"}]},
        ),
        resized=scripted(
            ": {input}; echo cat 0.9 at 0 4 4 8", parse={"box": box}, inputs=CAT, preprocess={"size": 8}
        ),
        metric=scripted("echo 12.5 tok/s", parse={"metrics": {"decode_tokens_per_s": r"(\S+) tok/s"}}),
        wavering=scripted(
            "for class in 285 7 11 285; do echo took 2 ms; echo class $class 0.4; done",
            parse={"sample": r"took (\S+) ms", "topk": CLASSES},
            repeat=4,
            expect={"top1": 285},
        ),
        later=scripted(
            "cat {input}; echo; echo took 2 ms",
            parse=PATTERNS | {"gpu": "on GPU"},
            backend="npu",
            inputs=["first.bin", "second.bin"],
        ),
        many=scripted(
            "for n in $(seq 0 10); do printf abcd > {output}/out$n.bin; done", parse={}, task="tensor"
        ),
        missing=scripted("no-such-tool"),
        barred=scripted("./plain", files="plain"),
        piped=scripted("echo 'tool: error while loading shared libraries: libx.so' | cat"),
        telemetry=scripted(telemetry),
        chosen=scripted(telemetry, env={"ORT_DISABLE_TELEMETRY": "0"}),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
        return ws, ws.run()


def printed(tools, name):
    case = tools[1].named(name)
    assert case["status"] == "passed", case["reason"]
    return case["latency_ms"]["mean"]


def test_a_wav_or_npz_is_passed_on_and_several_tensors_are_a_folder(tools):
    on_disk = [(tools[0].root / "suites" / name).stat().st_size for name in ("word.wav", "both.npz")]
    assert [printed(tools, name) for name in ("wav", "npz", "map", "hook")] == [*on_disk, 24, 8]


@pytest.mark.parametrize("name", ["boxes", "resized"])
def test_printed_boxes_are_in_the_photos_pixels(tools, name):
    case = tools[1].named(name)
    (photo,) = case["inputs"]
    width, height = photo["size"]
    assert (case["status"], photo["boxes"][0]["box"]) == ("passed", [0, height / 2, width / 2, height])


def test_numbered_outputs_are_in_the_order_of_their_numbers(tools):
    (only,) = tools[1].named("many")["inputs"]
    assert [output["name"] for output in only["outputs"]] == [f"out{number}" for number in range(11)]


def test_a_metric_alone_is_a_measurement(tools):
    case = tools[1].named("metric")
    assert (case["status"], case["metrics"]["decode_tokens_per_s"]["value"]) == ("passed", 12.5)


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("wavering", "failed", "expected 285"),
        ("later", "failed", "GPU"),
        ("missing", "error", "not found; install it"),
        ("barred", "error", "noexec"),
        ("piped", "error", "LD_LIBRARY_PATH"),
    ],
)
def test_every_iteration_and_input_is_judged_and_blame_follows_the_cause(tools, name, status, reason):
    case = tools[1].named(name)
    assert (case["status"], reason in case["reason"]) == (status, True), case["reason"]


def test_telemetry_is_off_unless_the_user_sets_it(tools):
    assert [printed(tools, name) for name in ("telemetry", "chosen")] == [11, 10]


def test_a_metric_that_cannot_be_judged_is_named_with_its_line(ws):
    suite = """
        benchmarks:
          m:
            targets: [{board: b, runtime: command, command: ./tool}]
            parse:
              metrics:
                throughput: {pattern: '(.+)', unit: FPS}
                peak_memory: {pattern: '(.+)', unit: GB}
                power: {pattern: '(.+)', better: higher}
                quality: '(.+)'
        """
    ws.write("suites/suite.yaml", suite)
    problems = ws.farm("check").stderr.splitlines()
    expected = [(7, "always in MiB"), (8, "lower is always better"), (9, "which way is good")]
    for (line, words), problem in zip(expected, [row for row in problems if ".yaml:" in row], strict=True):
        assert f"suite.yaml:{line}:" in problem and words in problem
