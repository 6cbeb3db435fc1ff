import csv
import io
import json
import shutil

import pytest

from farm.history.record import read_run
from farm.history.table import load_results
from farm.results import Acceptance, AccuracyResult, Check, DatasetResult, Layer, Metric
from tests.history.nights import CASE, quiet
from tests.support import ROOT


def night(nights, ms=10, fields=(), options=(), **values):
    metrics = {
        name: value if isinstance(value, Metric) else Metric.built_in(name, value)
        for name, value in values.items()
    }
    return nights.judge(nights.case(ms, metrics=metrics, **dict(fields)), **dict(options))


def own(value, unit="", **fields):
    return Metric(name="own", value=value, unit=unit, **fields)


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("peak_memory", 130, "failed"),
        ("peak_memory", 50, "passed"),
        ("throughput", 75, "failed"),
        ("throughput", 200, "passed"),
    ],
)
def test_a_large_loss_fails_from_the_second_run_in_its_own_direction(nights, name, value, status):
    night(nights, None, **{name: 100})
    assert night(nights, None, **{name: value}).status == status


def test_one_pair_of_re_runs_serves_every_metric(nights):
    night(nights, peak_memory=100, throughput=100, power=2)
    case = night(nights, peak_memory=150, throughput=50, power=2)
    assert len(nights.remeasured) == 2 and case.trend.verdict == "learning"
    assert [(c.metric, c.value, c.bound, c.limit) for c in case.checks] == [
        ("peak_memory", 150, "max", 125),
        ("throughput", 50, "min", 80),
    ]
    assert "peak_memory regressed: 150 MiB against 100 MiB (+50.0%)" in case.reason
    assert (case.trend.last_good_run, case.metrics["throughput"].trend.first_bad_run) == tuple(nights.runs)
    assert read_run(nights.record(1).parent).cases == [case]
    assert b'"recent_values":[100.0,150.0]' in nights.record(1).read_bytes()


def test_a_small_loss_takes_a_night_longer_than_latency(nights):
    for value in quiet(20, 100):
        night(nights, energy=value)
    verdicts = [night(nights, energy=106).metrics["energy"].trend.verdict for _ in range(3)]
    assert verdicts == ["suspect", "suspect", "regressed"]


def test_zero_and_below_are_figures_like_any_other(nights):
    cases = [night(nights, own=own(value)) for value in (0, 0, -1, 0, 0, 3)]
    assert [case.status for case in cases[:2] + cases[-1:]] == ["passed", "passed", "failed"]
    assert "own regressed: 3 against 0;" in cases[-1].reason


def test_a_share_of_the_time_is_profiled_again_and_small_ones_do_not_matter(nights):
    def share(value):
        nights.layers_of = lambda _: [
            Layer(name="a", ms=value, on="cpu"),
            Layer(name="b", ms=1 - value, on="npu"),
        ]
        return night(nights, options={"remeasure": lambda _: 10}, cpu_share=value)

    assert [share(value).status for value in (0, 0.02, 0.3)] == ["passed", "passed", "failed"]


def test_accuracy_fails_on_a_real_drop_and_cannot_creep(nights):
    statuses = [night(nights, map=value).status for value in (0.4, 0.395, 0.391, 0.387, 0, 0.4)]
    assert statuses == ["passed"] * 3 + ["failed"] * 2 + ["passed"] and not nights.remeasured
    assert [night(nights, map=value).status for value in (0.5, 0.5, 0.5, 0.4)][-2:] == ["passed", "failed"]


def test_another_unit_or_labelled_set_is_not_compared(nights):
    night(nights, fields={"dataset": DatasetResult(samples=50)}, own=own(1, "MB"), map=0.5)
    case = night(nights, fields={"dataset": DatasetResult(samples=500)}, own=own(1000, "kB"), map=0.3)
    assert case.status == "passed" and [point.value for point in case.metrics["own"].trend.recent] == [1000]
    assert "from 'MB' to 'kB'" in case.warnings[0] and "from 50 samples to 500" in case.warnings[1]
    assert night(nights, own=own(2000, "kB")).status == "failed"


def test_a_metric_that_goes_missing_is_said_once(nights):
    night(nights, power=2)
    assert [night(nights).warnings for _ in range(2)] == [
        [f"run {nights.runs[0]} had metrics that this run lacks: power"],
        [],
    ]


def test_new_files_are_tested_on_every_metric_from_the_second_run(nights):
    def launch(files):
        return {"latency": 10, "peak_memory": 10 * float(files.model.read_text())}

    night(nights, peak_memory=100)
    nights.model.write_text("10.5")
    for _ in range(5):
        case = night(nights, options={"remeasure": launch}, peak_memory=105)
        assert case.status == "failed" and "5.0% worse than the last good" in case.reason
    assert (case.trend.ab.verdict, case.metrics["peak_memory"].trend.ab.outcome) == ("same", "worse")


def test_an_ab_test_that_runs_out_of_time_says_so(nights):
    nights.night(10)
    nights.model.write_text("10.5")
    case = nights.night(10.5, ab_seconds=0)
    assert case.status == "passed" and "ab_timeout" in case.warnings[0] and not nights.remeasured


def test_baseline_accepts_them_all_and_history_shows_them(nights):
    for ms in quiet(21):
        night(nights, ms, peak_memory=100, map=0.5)
    for _ in range(2):
        night(nights, peak_memory=200, map=0.4)
    (series,) = json.loads(nights.cli("history", CASE, "--json", "-").stdout)["series"]
    assert (series["state"], series["metrics"]["peak_memory"]["baseline"]) == ("frozen", 100)
    assert series["runs"][-1]["metrics"]["map"] == {"value": 0.4, "unit": "", "verdict": "regressed"}
    assert "200 MiB regressed" in nights.cli("history", CASE).stdout
    assert nights.cli("history").stdout.splitlines()[2].split()[:6] == [
        "peak_memory",
        "200",
        "MiB",
        "100",
        "MiB",
        "frozen",
    ]
    assert "10 ms, peak_memory 200 MiB, map 0.4" in nights.cli("baseline", CASE, "--why", "meant").stdout
    case = night(nights, peak_memory=200, map=0.4)
    assert (case.status, case.trend.verdict) == ("passed", "ok")


def test_a_regression_names_its_layer_or_the_board(nights):
    def layers(files):
        extra = float(files.model.read_text()) - 10
        return [Layer(name=name, ms=ms) for name, ms in (("stem", 4), ("head", 6), ("extra", extra)) if ms]

    nights.layers_of = layers
    nights.night(10)
    assert "spread evenly" in nights.night(15).reason
    nights.night(10)
    nights.model.write_text("15")
    for case in nights.many([15, 15]):
        assert "layers: extra was added at 5 ms" in case.reason


def test_tables_have_a_column_for_each_metric(nights):
    night(nights, peak_memory=100)
    night(nights, None, options={"label": "=new"}, own=own(0))
    table = load_results(nights.reports)
    assert list(table.columns[-4:]) == ["metric_latency", "metric_top1", "metric_own", "metric_peak_memory"]
    assert table.iloc[:, -4:].fillna(-1).to_numpy().tolist() == [[10, -1, -1, 100], [-1, -1, 0, -1]]
    first, second = csv.DictReader(io.StringIO(nights.cli("export").stdout))
    assert list(first) == list(table.columns)
    assert (first["metric_own"], second["metric_own"], second["label"]) == ("", "0.0", "'=new")


def test_a_unit_rejected_for_its_driver_shows_in_the_table(nights):
    nights.night(10, kind="accept")
    unit = {"board": "a", "board_type": "linux", "operator": "op", "suite_hash": "h", "lot": "may"}
    verdict = Acceptance(serial="007", checks=[Check(name="driver", passed=False)], **unit)
    with nights.record(0).open("a") as record:
        print(json.dumps({"event": "acceptance"} | verdict.as_json()), file=record)
    (row,) = csv.DictReader(io.StringIO(nights.cli("export").stdout))
    assert [row[name] for name in ("status", "serial", "acceptance", "lot")] == [
        "passed",
        "007",
        "REJECT",
        "may",
    ]


def test_runs_of_the_first_release_show_their_figures_as_metrics(tmp_path):
    table = load_results(shutil.copytree(ROOT / "tests/stored/format-1/reports", tmp_path / "reports"))
    assert table.metric_latency.equals(table.latency_ms) and table.latency_ms.notna().any()


def test_accuracy_as_the_first_release_stored_it_goes_on_as_a_metric(nights):
    def accuracy(top1):
        return AccuracyResult(images=200, top1=top1, top5=None, top1_interval=(0, 1), top5_interval=None)

    night(nights, fields={"accuracy": accuracy(0.8)})
    case = night(nights, fields={"accuracy": accuracy(0.7)}, top1=0.7)
    assert "top1 regressed: 0.7 against 0.8" in case.reason
    assert list(load_results(nights.reports).metric_top1) == [0.8, 0.7]


def test_a_labelled_set_is_known_by_its_content(nights):
    def night(value, content):
        dataset = DatasetResult(samples=50, content_hash=content)
        return nights.judge(nights.case(10, metrics={"map": Metric.built_in("map", value)}, dataset=dataset))

    assert [night(0.5, None).warnings, night(0.5, "a").warnings] == [[], []]
    swapped = night(0.9, "b")
    assert swapped.status == "passed" and "has other inputs or labels" in swapped.warnings[0]
    assert night(0.5, "b").status == "failed"


def test_a_rate_that_vanishes_fails_every_night_until_it_returns(nights):
    night(nights, throughput=20)
    for _ in range(2):
        case = night(nights)
        assert case.status == "failed" and "throughput regressed: it was 20" in case.reason
    assert night(nights, throughput=20).status == "passed"


def test_a_score_cannot_shed_its_history_under_a_new_name(nights):
    scored = {"dataset": DatasetResult(samples=50)}
    night(nights, fields=scored, map=0.5)
    for _ in range(2):
        case = night(nights, fields=scored, top1=0.01)
        assert case.status == "failed" and "map regressed" in case.reason and "farm baseline" in case.reason
    assert night(nights, fields=scored, map=0.5).status == "passed"
    assert night(nights).status == "passed"
