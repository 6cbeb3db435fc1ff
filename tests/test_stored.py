"""What a release stored opens whole in every later one. Add to `stored/`; never edit it."""

import json
import shutil

import pytest

import farm
from farm.history.record import RECORD_NAME, read_run, run_folders
from tests.support import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda folder: folder.name)
def old(request, ws):
    shutil.rmtree(ws.root)
    shutil.copytree(request.param, ws.root)
    return ws


def holds(new, old):
    """Whether `new` has everything that `old` has; it may have more fields."""
    if isinstance(old, dict):
        return all(key == "event" or holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_no_field_of_a_stored_case_is_lost(old):
    for folder in run_folders(old.reports):
        events = map(json.loads, (folder / RECORD_NAME).read_text().splitlines())
        cases = [case.model_dump(mode="json") for case in read_run(folder).cases]
        assert holds(cases, [event for event in events if event["event"] == "case"])
    assert list(farm.load_results(old.reports).kind) == ["run"] * 4 + ["compare"] * 2 + ["accept"] * 2


def test_reports_redraw_with_their_verdicts(old):
    assert [old.farm("report", run.run).returncode for run in old.runs()] == [0, 1, 0, 0]


def test_a_new_run_continues_the_history_and_its_accepted_baseline(old, tmp_path):
    home = {"HOME": str(tmp_path)}
    case = old.run(env=home).cases["net[b-npu]"]
    assert (case["status"], [point["ms"] for point in case["trend"]["recent"]]) == ("passed", [4, 6, 6])


def test_a_record_from_a_later_release_is_refused_not_misread(old):
    record = run_folders(old.reports)[0] / RECORD_NAME
    record.write_text(record.read_text().replace('"schema":1', '"schema":999'))
    done = old.farm("report", record.parent.name)
    assert done.returncode == 2 and "upgrade npu-farm" in done.stderr
