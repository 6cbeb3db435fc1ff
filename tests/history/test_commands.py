import csv
import io
import json
from datetime import timedelta

import pandas
import pytest

import farm
from farm.errors import UsageError
from farm.history.profiles import write_layers
from farm.history.record import RunWriter
from farm.history.table import load_results
from farm.results import Acceptance, Check, Layer, Prediction, Run
from tests.history.nights import CASE, quiet


def test_history_lists_the_runs_of_the_baseline(nights):
    nights.many(quiet(3))
    nights.night(11.5, mode="off")
    nights.judge(nights.case(30, status="invalid"))
    nights.many(quiet(18))
    (series,) = json.loads(nights.cli("history", CASE, "--json", "-").stdout)["series"]
    roles = ["in"] * 3 + ["outlier", None] + ["in"] * 14 + ["too new"] * 4
    assert [(run["run"], run["baseline"]) for run in series["runs"]] == list(
        zip(nights.runs, roles, strict=True)
    )
    assert all(run in nights.cli("history", "net").stdout for run in nights.runs)
    trend = nights.night(10).trend
    assert (trend.baseline_ms, trend.baseline_count) == (series["baseline_ms"], 17)


def test_the_overview_puts_trouble_first_and_filters_by_board(nights):
    for ms in (10, 15, 15):
        nights.judge(nights.case(10), nights.case(ms, "b\x1b[2J\x07"))
    _, first, second = nights.cli("history").stdout.splitlines()
    assert first.split() == ["net[b\\x07-npu]", "failed", "15", "10", "frozen", nights.runs[1]]
    assert second.startswith(CASE) and "frozen" not in nights.cli("history", "--board", "a").stdout


def test_an_accepted_level_passes_and_is_guarded_in_turn(nights):
    nights.many([10, 15, 15])
    (series,) = json.loads(nights.cli("history", CASE, "--json", "-").stdout)["series"]
    assert [run["baseline"] for run in series["runs"]] == ["in", None, None]
    assert "accepted 15 ms" in nights.cli("baseline", CASE, "--why", "larger model").stdout
    assert [case.status for case in nights.many([15, 18.75])] == ["passed", "failed"]
    assert "larger model" in nights.cli("history", CASE).stdout


def test_a_long_regression_needs_no_learning_once_accepted(nights):
    nights.many(quiet(20) + quiet(20, 11))
    nights.cli("baseline", "net", "--why", "meant")
    assert [case.trend.verdict for case in nights.many([11, 11.5, 11.5])] == ["ok", "suspect", "regressed"]


def test_accepting_takes_the_newest_of_two_steps(nights):
    nights.many(quiet(20) + quiet(20, 11) + [11.2] * 2)
    nights.cli("baseline", CASE, "--why", "meant")
    assert {case.status for case in nights.many([11.2] * 6)} == {"passed"}


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["baseline", "net[a-nup]", "--why", "x"], f"did you mean '{CASE}'"),
        (["baseline", CASE, "--why", " "], "--why is empty"),
        (["baseline", CASE, "--why", "x"], "no run has a valid latency"),
        (["history", "--board", "aa"], "did you mean 'a'"),
        (["history", "--serial", "SN1"], "no acceptance record"),
        (["history", CASE, "--serial", "SN1"], "takes no CASE"),
        (["export", "/"], "cannot be written"),
    ],
)
def test_mistakes_are_explained(nights, args, said):
    nights.judge(nights.case(None, status="error"))
    with pytest.raises(UsageError) as error:
        nights.cli(*args)
    assert said in str(error.value) and not (nights.reports / "baselines").exists()


def test_acceptance_records_are_found_by_serial_number(nights):
    for day, (serial, passed) in enumerate([("007", False), ("7", True), ("007", True)]):
        run = Run(kind="accept", run=f"run-{9 - day}", started=nights.clock + timedelta(days=day))
        writer = RunWriter(nights.reports, run)
        writer.add(nights.case(10))
        unit = {"board": "a", "board_type": "linux", "operator": "op", "suite_hash": "h"}
        writer.add(Acceptance(serial=serial, checks=[Check(name="memory", passed=passed)], **unit))
        writer.finish()
    found = json.loads(nights.cli("history", "--serial", "007", "--json", "-").stdout)["acceptances"]
    assert [(record["run"], record["verdict"]) for record in found] == [
        ("run-9", "REJECT"),
        ("run-7", "ACCEPT"),
    ]
    assert "run-8" in nights.cli("history", "--serial", "7").stdout


@pytest.mark.parametrize("text", ["=cmd|' /C calc'!A0", " +1", "-1+1", "@SUM(A1)", "\t=1", "\x1b[0m=1"])
def test_export_leaves_no_formula(nights, text):
    nights.judge(nights.case(10, reason=text, topk=[Prediction(label='a,"b"\n\x00猫\r=1', score=-0.5)]))
    (row,) = csv.DictReader(io.StringIO(nights.cli("export").stdout))
    assert row["reason"].startswith("'") and row["top1_label"] == 'a,"b"\n\\x00猫\\r=1'
    assert (row["latency_ms"], row["median_ms"], row["top1_score"]) == ("10.0", "", "-0.5")


def test_export_to_a_file_never_overwrites_a_record(nights, tmp_path):
    nights.many([10, 11])
    nights.cli("export", str(tmp_path / "new/all.csv"))
    assert list(pandas.read_csv(tmp_path / "new/all.csv").latency_ms) == [10, 11]
    with pytest.raises(UsageError, match="own record"):
        nights.cli("export", str(nights.record(0)))


def test_load_results_takes_any_folder_that_holds_runs(nights, tmp_path):
    nights.night(10)
    nights.judge(nights.case(None, status="error"), nights.case(3, "b", topk=[Prediction(index=285)]))
    table = load_results(str(nights.reports))
    assert list(table.status) == ["passed", "error", "passed"] and table.started.is_monotonic_increasing
    assert list(table.latency_ms.isna()) == [False, True, False] and table.top1[2] == 285
    assert table.equals(load_results(tmp_path))
    assert len(load_results(nights.record(1))) == len(load_results(nights.record(1).parent)) == 2
    empty = load_results(nights.reports / "objects")
    assert empty.empty and empty.dtypes.equals(table.dtypes)
    with pytest.raises(UsageError, match="no such folder"):
        load_results(tmp_path / "missing")


def test_load_results_warns_of_damage(nights):
    nights.many([10, 11])
    nights.record(0).write_text("damaged\n")
    with pytest.warns(UserWarning, match="damaged"):
        assert list(load_results(nights.reports).latency_ms) == [11]


def test_samples_and_layers_are_rows_too(nights, tmp_path):
    layers = [
        Layer(name="=conv", op="Conv", ms=2.5, on="npu"),
        Layer(name="nms", on="cpu", reason="no such op"),
    ]
    profile = write_layers(tmp_path, CASE, layers)
    nights.judge(nights.case(10, samples_ms=[9, 10, 12], profile=profile), nights.case(3, "b"))
    with pytest.warns(UserWarning, match="pruned or are damaged"):
        assert load_results(nights.reports, rows="layers").empty
    write_layers(nights.record(0).parent, CASE, layers)
    samples, found = (farm.load_results(nights.reports, rows=rows) for rows in ("samples", "layers"))
    assert samples[["id", "sample", "ms"]].values.tolist() == [[CASE, 0, 9], [CASE, 1, 10], [CASE, 2, 12]]
    assert (
        found.groupby("on").ms.count().to_dict() == {"npu": 1, "cpu": 0} and found.reason[1] == "no such op"
    )
    for rows, table in (("samples", samples), ("Layers", found)):
        written = pandas.read_csv(io.StringIO(nights.cli("export", "--rows", rows).stdout))
        assert list(written.columns) == list(table.columns) and written.ms.equals(table.ms)
    assert written.name[0] == "'=conv"


def test_an_unknown_kind_of_row_overwrites_nothing(nights, tmp_path):
    nights.night(10)
    (tmp_path / "all.csv").write_text("kept")
    with pytest.raises(UsageError, match="did you mean 'layers'"):
        nights.cli("export", str(tmp_path / "all.csv"), "--rows", "layer")
    assert (tmp_path / "all.csv").read_text() == "kept"
