"""`farm diff`: one run against another is a change only beyond the noise that is known."""

import random
import shutil
from functools import partial

import pytest

from farm.errors import UsageError
from farm.history.comparison import compare_results
from farm.history.record import run_folders
from farm.history.runs import run_starts
from farm.jobs.diff.noise import distance, stored_noise
from farm.results import Check, InputResult, Latency, Prediction
from tests.support import ROOT, run_farm
from tests.support.session import run_job
from tests.support.stored_runs import case, farm, store
from tests.support.workspace import scripted

WRONG = {"status": "failed", "checks": [Check(name="top1", passed=False)], "reason": "top-1 is 7"}
OVER = {"status": "failed", "checks": [Check(name="max_ms", passed=False, kind="timing")]}
QUIET, LOUD = [0.004, -0.004] * 6, [0.2, -0.2] * 6


def verdicts(old, new, steps=()):
    found = compare_results(old, new, partial(stored_noise, old, new, {(old.id, "latency"): steps}))
    return {difference.metric: difference.verdict for difference in found.differences}


@pytest.mark.parametrize(
    ("old", "new", "steps", "verdict"),
    [
        (case(10), case(10.05), (), "same"),
        (case(10), case(11), (), "undecided"),
        (case(10), case(14), (), "worse"),
        (case(1, tick=1), case(2, tick=1), (), "same"),
        (case(10), case(14).model_copy(update={"latency_ms": Latency(mean=14, min=9.9)}), (), "undecided"),
        (case(10), case(10.5), QUIET, "worse"),
        (case(10), case(9.5), QUIET, "better"),
        (case(10), case(10.12), QUIET, "same"),
        (case(10), case(14), LOUD, "undecided"),
        (case(10, runs_ms=[9.99, 10, 10.02]), case(10.5, runs_ms=[10.48, 10.5, 10.51]), (), "worse"),
        (case(10, runs_ms=[9.99, 10, 10.02]), case(10.5, runs_ms=[10.48, 10.5, 10.51]), LOUD, "undecided"),
        (case(10, runs_ms=[8, 10, 13]), case(14, runs_ms=[9, 14, 15]), (), "undecided"),
        (case(10), case(2, **WRONG), QUIET, "undecided"),
        (case(10), case(20, status="invalid"), QUIET, "undecided"),
        (case(10), case(20, **OVER), QUIET, "worse"),
    ],
)
def test_latency_against_each_kind_of_noise(old, new, steps, verdict):
    assert verdicts(old, new, steps) == {"latency": verdict}


def test_each_metric_is_judged_in_its_own_direction():
    old = case(10, metrics={"throughput": 100, "peak_memory": 50, "map": 0.4, "cpu_share": 0, "power": 2})
    new = case(10, metrics={"throughput": 150, "peak_memory": 90, "map": 0.37, "cpu_share": 0.3, "energy": 9})
    worse = dict.fromkeys(("peak_memory", "map", "cpu_share"), "worse")
    others = {"latency": "same", "throughput": "better", "power": "undecided", "energy": "added"}
    assert verdicts(old, new) == worse | others


@pytest.mark.parametrize("slow_share", [0, 0.4], ids=["one speed", "two speeds"])
def test_an_unchanged_case_is_seldom_called_changed(slow_share):
    luck, alarms = random.Random(3), 0
    for _ in range(500):
        nights = [10 * luck.gauss(1, 0.02) * (1.3 if luck.random() < slow_share else 1) for _ in range(21)]
        steps = list(map(distance, nights[:19], nights[1:20]))
        alarms += verdicts(case(nights[19]), case(nights[20]), steps)["latency"] in ("better", "worse")
    assert alarms <= 8


def test_two_labelled_runs_are_judged_by_the_stored_nights(tmp_path, capsys):
    reports = tmp_path / "reports"
    for night in range(12):
        store(reports, case(10 + night % 3 / 50), days_ago=20 - night)
    store(reports, case(10), case(5, "ocr"), case(1, "gone"), label="bsp 1", history=False, days_ago=1)
    changed = [case(10.6, driver="7.0"), case(5, "ocr", driver="7.0", **WRONG), case(1, "fresh")]
    store(reports, *changed, label="../<b>2", history=False)
    found = farm(reports, "diff", "bsp 1", "../<b>2")
    assert found["changes"] == [
        {"what": "driver", "old": "6.4", "new": "7.0", "cases": [c.id for c in changed[:2]]}
    ]
    assert [c["verdict"] for c in found["cases"]] == ["worse", "worse", "removed", "added"]
    slower = found["differences"][1]
    assert (slower["metric"], slower["change"], slower["verdict"]) == (
        "latency",
        pytest.approx(0.06),
        "worse",
    )
    assert "ocr[b-npu]: went from passed to failed: top-1 is 7" in capsys.readouterr().out
    (page,) = (reports / "diffs").iterdir()
    assert "<b>2" not in page.read_text() and "&lt;b&gt;2" in page.read_text()
    with pytest.raises(UsageError, match="did you mean 'bsp 1'"):
        farm(reports, "diff", "bsp1", "latest")


def answering(ms, index):
    return case(ms, inputs=[InputResult(name="cat.jpg", topk=[Prediction(index=index, score=0.9)])])


def diffed(reports, old, new):
    store(reports, *old, label="old", days_ago=1)
    store(reports, *new, label="new")
    return farm(reports, "diff", "old", "new")


def test_a_faster_run_with_another_answer_is_worse(tmp_path):
    found = diffed(tmp_path / "reports", [answering(10, 285)], [answering(5, 7)])
    assert (found["verdict"], found["cases"][0]["verdict"]) == ("worse", "worse")
    assert "from 285 to 7" in found["cases"][0]["warnings"][0]


def test_a_new_case_that_crashes_is_worse(tmp_path):
    found = diffed(tmp_path / "reports", [case(10)], [case(10), case(None, "fresh", status="failed")])
    assert found["verdict"] == "worse" and [c["verdict"] for c in found["cases"]] == ["worse", "same"]


def test_a_run_in_which_no_case_started_says_so(tmp_path, capsys):
    found = diffed(tmp_path / "reports", [case(10)], [case(None, status="error")])
    assert found["verdict"] == "undecided" and "nothing ran" in capsys.readouterr().out.lower()


@pytest.mark.parametrize(
    ("nights", "old", "new"),
    [
        ([10, 14, 14], 0, 1),
        ([10, 14, 14], 0, 2),
        ([10, 10.1, 10, 14, 14.1, 14], 2, 3),
        ([10, 10.1, 10, 14, 14.1, 14], 0, 5),
        ([5, 5.02, 10, 10.1, 10, 10.05, 14], 5, 6),
    ],
)
def test_a_step_is_not_taken_for_noise(tmp_path, nights, old, new):
    reports = tmp_path / "reports"
    runs = [store(reports, case(ms), days_ago=9 - night).name for night, ms in enumerate(nights)]
    assert farm(reports, "diff", runs[old], runs[new])["verdict"] == "worse"


def test_trials_of_two_images_in_turn_are_not_taken_for_noise(tmp_path):
    reports = tmp_path / "reports"
    runs = [
        store(reports, case(10 + turn % 2 * 4), days_ago=9 - turn, history=False, label="ab"[turn % 2]).name
        for turn in range(8)
    ]
    assert farm(reports, "diff", *runs[-2:])["verdict"] == "worse"


def test_a_case_on_another_board_is_compared_and_the_board_is_listed(tmp_path):
    found = diffed(tmp_path / "reports", [case(10)], [case(14, board="c")])
    assert [(c["id"], c["old_id"], c["verdict"]) for c in found["cases"]] == [
        ("net[c-npu]", "net[b-npu]", "worse")
    ]
    assert [change["what"] for change in found["changes"]] == ["board"]


def test_each_setting_that_differs_is_listed(ws):
    for keys in (
        {"command": "echo took 2 ms", "env": {"KEY": "hunter2"}},
        {"command": "echo  took 2 ms", "env": {"KEY": "hunter3"}, "repeat": 20, "labels": "l.txt"},
    ):
        ws.write("suites/l.txt", "cat\ndog\n")
        ws.suite(net=scripted(**keys))
        run_job(ws, "run")
    old, new = (folder.name for folder, _ in run_starts(ws.reports))
    changes = {change["what"]: change["new"] for change in farm(ws.reports, "diff", old, new)["changes"]}
    assert list(changes) == ["command", "env.KEY", "labels", "repeat"]
    assert (changes["command"], changes["repeat"]) == ("echo  took 2 ms", "20") and "hunter" not in str(
        changes
    )


def test_runs_of_the_first_release_can_be_compared(tmp_path):
    reports = shutil.copytree(ROOT / "tests/stored/format-1/reports", tmp_path / "reports")
    first, second, *_ = run_folders(reports)
    done = run_farm("diff", first.name, second.name, cwd=tmp_path)
    assert done.returncode == 0 and "net[b-npu]  latency" in done.stdout, done.stderr
