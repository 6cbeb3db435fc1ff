import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.parse import Parse
from farm.runtimes.common.patterns import read_with_patterns
from tests.support.workspace import CAT, scripted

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
    assert outcome.named("wrong")["reason"] == "second.bin: top-1 is 0, expected 2"
    assert "wrote no result" in outcome.named("stale")["reason"]
    assert outcome.named("tensor")["latency_ms"]["mean"] == 4 * 4 * 3
    assert outcome.named("nan")["reason"] == "the output holds NaN or infinity"
