"""What a release stored opens whole in every later one. Add to `stored/`; never edit it."""

import json
import shutil

import pytest

import farm
from farm.history.record import RECORD_NAME, pack_charts, read_run, run_folders
from tests.support import ROOT

# By folder: the kind of each case's run, and each run's exit code.
RELEASES = {
    "format-1": (["run"] * 4 + ["compare"] * 2 + ["accept"] * 2, [0, 1, 0, 0]),
    "release-2": (["run"] * 4 + ["accept"] * 6, [0, 1, 0, 0, 0]),
}


def opened(ws, release):
    shutil.rmtree(ws.root)
    shutil.copytree(ROOT / "tests/stored" / release, ws.root)
    return ws


@pytest.fixture
def old(ws):
    return opened(ws, "format-1")


def holds(new, old):
    """Whether `new` has everything that `old` has; it may have more fields."""
    if isinstance(old, dict):
        return all(key == "event" or holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("release", sorted(folder.name for folder in (ROOT / "tests/stored").iterdir()))
def test_no_field_of_a_stored_case_is_lost(ws, release):
    old = opened(ws, release)
    for folder in run_folders(old.reports):
        events = map(json.loads, (folder / RECORD_NAME).read_text().splitlines())
        cases = [pack_charts(case.model_dump(mode="json")) for case in read_run(folder).cases]
        assert holds(cases, [event for event in events if event["event"] == "case"])
    assert list(farm.load_results(old.reports).kind) == RELEASES[release][0]


@pytest.mark.parametrize("release", RELEASES)
def test_reports_redraw_with_their_verdicts(ws, release):
    old = opened(ws, release)
    assert old.farm("report", "--all").returncode == 0
    assert all((folder / "index.html").exists() for folder in run_folders(old.reports))
    assert [run.exit_code for run in old.runs()] == RELEASES[release][1]


def test_metrics_boxes_labels_a_lot_and_a_voided_run_go_on(ws, tmp_path):
    old = opened(ws, "release-2")
    lot = old.job("lot", "PO-1").result
    assert (lot["units"], lot["accepted"]) == (2, 2)
    assert [run.acceptance.serial for run in old.runs() if run.void] == ["SN-l"]
    assert old.runs()[0].cases[0].inputs[0].boxes[0].box == (2, 2, 12, 12)
    differences = old.job("diff", "before", "after").result["differences"]
    assert {(one["old"], one["new"]) for one in differences if one["metric"] == "peak_memory"} == {(50, 80)}
    case = old.run(env={"HOME": str(tmp_path)}).cases["net[b-npu-threads=1]"]
    recent = case["metrics"]["peak_memory"]["trend"]["recent"]
    assert (case["status"], [point["value"] for point in recent]) == ("passed", [50, 80, 80])


def test_a_new_run_continues_the_history_and_its_accepted_baseline(old, tmp_path):
    home = {"HOME": str(tmp_path)}
    case = old.run(env=home).cases["net[b-npu]"]
    assert (case["status"], [point["ms"] for point in case["trend"]["recent"]]) == ("passed", [4, 6, 6])


def test_a_record_from_a_later_release_is_refused_not_misread(old):
    record = run_folders(old.reports)[0] / RECORD_NAME
    record.write_text(record.read_text().replace('"schema":1', '"schema":999'))
    done = old.farm("report", record.parent.name)
    assert done.returncode == 2 and "upgrade npu-farm" in done.stderr
