"""Each parser against logs in its tool's formats: whole, cut short and scrambled."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.runtimes.registry import find_runtime
from tests.support import ROOT, farm_json, run_farm, shared_file
from tests.support.log_formats import zhouyi
from tests.support.logs import SAMPLES

VENDOR_LOGS = [
    f"{path.parent.name}/{path.stem}"
    for path in sorted((ROOT.parent / "shared" / "logs").glob("*/*.json"))
    if "runtime" in json.loads(path.read_text())
]
# Where a log's record gives none. An .axmodel runs nowhere else, and these other logs hold no proof.
PLACEMENTS = {"ax_run_model": "npu", "ax_sample": "npu", "paddle_demo": "unknown", "mlperf_tiny": "unknown"}
# Read from the logs, whose records leave them out or name them otherwise.
VERSIONS = {
    "ax650/axcl_run_model_percentiles": {"engine_ver": "1.0.0"},
    "imx8mp/03_bm_vx_full_tf215": {"tool_ver": "2.15.0"},
    "sh506/10_benchmark_bin_armlinux": {"tool_ver": "acf6614"},
}


def parse(runtime, text):
    return find_runtime(runtime)().parse(text)


def classes(reading):
    return (
        [(entry.index, entry.label, entry.score) for entry in reading.answers[0].topk]
        if reading.answers
        else []
    )


def boxes(reading):
    found = reading.answers[0].boxes if reading.answers else None
    return found and [(box.index, box.label, box.score, box.box) for box in found]


def metrics(reading):
    return {metric.name: metric.value for metric in reading.metrics}


def layers(reading):
    return [(layer.name, layer.op, layer.ms, layer.on) for layer in reading.layers]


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
    assert (reading.placement, boxes(reading)) == (sample.placement, sample.boxes)
    assert (metrics(reading), layers(reading)) == (sample.metrics, sample.layers)
    assert [sample.warning in warning for warning in reading.warnings] == ([True] if sample.warning else [])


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
        error = expected.get("error") or expected["errors"][0]
        assert error.split(" in ")[0] in reading.failure
        return
    assert figures(reading, expected["latency_ms"]) == pytest.approx(expected["latency_ms"])
    assert reading.samples_ms == expected.get("samples_ms", [])
    assert reading.placement == (expected.get("placement") or PLACEMENTS[expected["runtime"]])
    assert reading.first_inference_ms == expected.get("first_inference_ms")
    assert reading.load_ms == expected.get("init_ms")
    for ours, theirs in {"tool": "tool_ver", "engine": "engine_ver", "compiler": "pulsar2_ver"}.items():
        assert reading.versions.get(ours) == (expected | VERSIONS.get(name, {})).get(theirs)


@pytest.mark.parametrize("name", [*SAMPLES, *VENDOR_LOGS])
def test_a_log_cut_at_any_character_gives_no_wrong_figure(name):
    runtime, text = log_of(name)
    whole = parse(runtime, text)
    # A long log repeats itself, so only its end is cut at every character.
    for length in [*range(0, max(len(text) - 500, 0), 7), *range(max(len(text) - 500, 0), len(text))]:
        cut = parse(runtime, text[:length])
        if cut.failure:
            continue
        assert whole.failure is None or cut.warnings, text[:length]
        if whole.failure:
            continue
        if cut.summary:
            printed = cut.summary.model_dump(exclude_none=True)
            assert printed == figures(whole, printed), text[:length]
        assert cut.samples_ms in ([], whole.samples_ms)
        assert cut.placement == whole.placement
        assert metrics(cut).items() <= metrics(whole).items(), text[:length]
        assert boxes(cut) == boxes(whole) or cut.warnings, text[:length]
        for seen, true in zip(classes(cut), classes(whole), strict=False):
            assert all(part in (None, right) for part, right in zip(seen, true, strict=True)), text[:length]


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=5), st.data())
def test_a_cut_loop_of_zhouyi_launches_keeps_only_whole_samples(times, data):
    text = "".join(map(zhouyi, times))
    assert parse("zhouyi", text).samples_ms == times
    cut = parse("zhouyi", text[: data.draw(st.integers(0, len(text)))]).samples_ms
    assert cut == times[: len(cut)]


def test_a_zhouyi_log_that_stops_early_says_so():
    loop = "$ for each in 0.bmp 0.bmp 0.bmp; do zhouyi aipu.bin $each 1; done\n"
    whole = zhouyi(20) + zhouyi(21)
    assert parse("zhouyi", whole).warnings == []
    assert parse("zhouyi", loop + whole).warnings == ["the log stops after 2 of its 3 launches"]
    for cut in (whole + "Usa", whole[: whole.rindex("    1: class")]):
        assert "stops in mid-launch, after 2 timings" in parse("zhouyi", cut).warnings[0]


@pytest.mark.parametrize("runtime", ["console", "thinker_sim"])
def test_each_class_that_thinker_prints_is_kept(runtime):
    text = "".join(f"Max probability: 90\nPredicted category index: {index}\n" for index in (34, 7, 11))
    (answer,) = parse(runtime, text).answers
    assert [each.topk[0].index for each in (answer, *answer.repeats)] == [34, 7, 11]


def test_a_real_detector_sample_gives_its_boxes():
    expected = json.loads(shared_file("logs/detection/ax_yolo11.json").read_text())
    reading = parse("ax_sample", shared_file("logs/detection/ax_yolo11.txt").read_text())
    assert figures(reading, expected["latency_ms"]) == expected["latency_ms"]
    assert boxes(reading) == [
        (box["class"], box["label"], box["score"], tuple(box["xyxy"])) for box in expected["boxes"]
    ]


def test_farm_parse_gives_a_profiles_layers(tmp_path):
    (tmp_path / "log").write_text(SAMPLES["paddle profiled"].text)
    code, result = farm_json("parse", "paddle_demo", tmp_path / "log")
    assert (code, result["placement"]) == (0, "partial")
    assert [(layer["op"], layer["ms"], layer["on"]) for layer in result["layers"]] == [
        ("subgraph", 39, "npu"),
        ("softmax", 2, "cpu"),
    ]


@pytest.mark.parametrize("runtime", sorted({sample.runtime for sample in SAMPLES.values()}))
@settings(max_examples=30)
@given(data=st.data())
def test_scrambled_logs_never_crash_a_parser(runtime, data):
    lines = [
        line for sample in SAMPLES.values() if sample.runtime == runtime for line in sample.text.split("\n")
    ]
    pieces = st.one_of(st.sampled_from(lines), st.text(max_size=8), st.just("\n"), st.just("9" * 5000))
    reading = parse(runtime, data.draw(st.sampled_from(["", "\n"])).join(data.draw(st.lists(pieces))))
    assert reading.failure or reading.summary or reading.answers or reading.metrics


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
