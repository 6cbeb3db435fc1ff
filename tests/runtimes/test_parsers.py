"""Each parser against logs in its tool's formats: whole, dirtied by a serial console, and cut short."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.runtimes.registry import find_runtime
from tests.support import ROOT, farm_json, run_farm, shared_file
from tests.support.logs import SAMPLES, zhouyi

VENDOR_LOGS = [
    f"{path.parent.name}/{path.stem}"
    for path in sorted((ROOT.parent / "shared" / "logs").glob("*/*.json"))
    if "runtime" in json.loads(path.read_text())
]
KERNEL_LINE = "[  812.004211] usb 1-1: count=9 avg=77 ms\n"


def parse(runtime, text):
    return find_runtime(runtime)().parse(text)


def classes(reading):
    return (
        [(entry.index, entry.label, entry.score) for entry in reading.answers[0].topk]
        if reading.answers
        else []
    )


def figures(reading, names):
    return {name: getattr(reading.summary, name) for name in names}


def log_of(name):
    if name in SAMPLES:
        return SAMPLES[name].runtime, SAMPLES[name].text
    expected = json.loads(shared_file(f"logs/{name}.json").read_text())
    return expected["runtime"], shared_file(f"logs/{name}.txt").read_text()


@pytest.mark.parametrize("name", SAMPLES)
def test_each_documented_format(name):
    sample = SAMPLES[name]
    reading = parse(sample.runtime, sample.text)
    if sample.failure:
        assert sample.failure in reading.failure
        assert reading.summary is None
        return
    assert reading.failure is None
    assert figures(reading, sample.latency) == sample.latency
    assert bool(reading.summary) == bool(sample.latency)
    assert (classes(reading), reading.samples_ms) == (sample.topk, sample.samples)
    assert reading.placement == (sample.placement or reading.placement)


@pytest.mark.parametrize("name", VENDOR_LOGS)
def test_real_logs_give_their_recorded_values(name):
    expected = json.loads(shared_file(f"logs/{name}.json").read_text())
    reading = parse(*log_of(name))
    assert (reading.failure is None) == expected["ok"]
    assert classes(reading) == [
        (entry["index"], entry["label"], entry["score"]) for entry in expected["topk"]
    ]
    if not expected["ok"]:
        assert reading.summary is None
        assert expected.get("error", expected.get("errors", [""])[0]).split(" in ")[0] in reading.failure
        return
    assert figures(reading, expected["latency_ms"]) == pytest.approx(expected["latency_ms"])
    assert reading.samples_ms == expected.get("samples_ms", [])
    assert reading.placement == expected.get("placement", reading.placement)
    assert reading.first_inference_ms == expected.get("first_inference_ms")
    assert reading.load_ms == expected.get("init_ms")
    for ours, theirs in {"tool": "tool_ver", "engine": "engine_ver", "compiler": "pulsar2_ver"}.items():
        assert reading.versions.get(ours) == expected.get(theirs, reading.versions.get(ours))


@pytest.mark.parametrize("name", [*SAMPLES, *VENDOR_LOGS])
@settings(max_examples=4)
@given(data=st.data())
def test_console_noise_changes_nothing(name, data):
    runtime, text = log_of(name)
    noisy = text.replace("\r", "")
    places = data.draw(st.lists(st.integers(0, len(noisy)), max_size=12))
    for place in sorted(places, reverse=True):
        noise = data.draw(st.sampled_from([KERNEL_LINE, "\x1b[1;32m", "\x1b[0m"]))
        noisy = noisy[:place] + noise + noisy[place:]
    assert parse(runtime, noisy.replace("\n", "\r\n")) == parse(runtime, text)


@pytest.mark.parametrize("name", [*SAMPLES, *VENDOR_LOGS])
def test_a_log_cut_at_any_character_gives_no_wrong_figure(name):
    runtime, text = log_of(name)
    whole = parse(runtime, text)
    for length in range(len(text)):
        cut = parse(runtime, text[:length])
        if cut.failure:
            continue
        assert whole.failure is None, text[:length]
        if cut.summary:
            printed = cut.summary.model_dump(exclude_none=True)
            assert printed == figures(whole, printed), text[:length]
        assert cut.samples_ms in ([], whole.samples_ms)
        assert cut.placement == whole.placement
        for seen, true in zip(classes(cut), classes(whole), strict=False):
            assert all(part in (None, right) for part, right in zip(seen, true, strict=True)), text[:length]


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=5), st.data())
def test_a_cut_loop_of_zhouyi_launches_keeps_only_whole_samples(times, data):
    text = "".join(map(zhouyi, times))
    assert parse("zhouyi", text).samples_ms == times
    cut = parse("zhouyi", text[: data.draw(st.integers(0, len(text)))]).samples_ms
    assert cut == times[: len(cut)]


@pytest.mark.parametrize("runtime", sorted({sample.runtime for sample in SAMPLES.values()}))
@settings(max_examples=30)
@given(data=st.data())
def test_scrambled_logs_never_crash_a_parser(runtime, data):
    lines = [
        line for sample in SAMPLES.values() if sample.runtime == runtime for line in sample.text.split("\n")
    ]
    pieces = st.one_of(st.sampled_from(lines), st.text(max_size=8), st.just("\n"), st.just("9" * 5000))
    reading = parse(runtime, data.draw(st.sampled_from(["", "\n"])).join(data.draw(st.lists(pieces))))
    assert reading.failure or reading.summary or reading.answers


@pytest.mark.parametrize(
    "name", ["thinker211_ok", "thinker2_ok", "thinker2_loop3", "thinker_published_tutorial"]
)
def test_console_reads_what_thinker_really_prints(name):
    (best,) = json.loads(shared_file(f"logs/csk6/{name}.json").read_text())["topk"]
    reading = parse("console", shared_file(f"logs/csk6/{name}.txt").read_text())
    assert classes(reading) == [(best["index"], best["label"], best["score"])]


def test_farm_parse_reads_a_log_saved_by_a_windows_terminal(tmp_path):
    log = tmp_path / "putty.log"
    log.write_text(SAMPLES["ax_sample"].text, encoding="utf-16", newline="\r\n")
    code, result = farm_json("parse", "ax_sample", log)
    assert (code, result["ok"], result["reason"], result["placement"]) == (0, True, None, "npu")
    assert (result["latency_ms"]["mean"], result["latency_ms"]["median"]) == (1.25, None)
    assert result["topk"][0] == {"index": 278, "label": None, "score": 11.25}
    assert "mean 1.25 ms" in run_farm("parse", "ax_sample", log).stdout


@pytest.mark.parametrize(
    ("runtime", "text", "reason"),
    [
        ("zhouyi", SAMPLES["zhouyi timed a failure"].text, "AIPU_finish_job"),
        ("ax_sample", SAMPLES["ax_sample"].text.replace("11.2500", "-nan"), "finite"),
    ],
)
def test_farm_parse_exits_1_without_a_result(tmp_path, runtime, text, reason):
    (tmp_path / "log").write_text(text)
    code, result = farm_json("parse", runtime, tmp_path / "log")
    assert (code, result["ok"], result["latency_ms"], result["topk"]) == (1, False, None, [])
    assert reason in result["reason"]


def test_farm_parse_names_a_wrong_argument(tmp_path):
    misspelt = run_farm("parse", "zhoyi", tmp_path / "log")
    missing = run_farm("parse", "zhouyi", tmp_path / "log")
    assert (misspelt.returncode, missing.returncode) == (2, 2)
    assert "did you mean 'zhouyi'" in misspelt.stderr
    assert "cannot be read" in missing.stderr
