import json
import resource
import signal
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import typer
from typer.testing import CliRunner

from farm.cli import history as commands
from farm.errors import LabError, UsageError
from farm.history.record import RECORD_NAME, RunWriter, read_run, read_start, run_folders
from farm.history.runs import find_run
from farm.results import Acceptance, Check, Difference, Run
from tests.history.nights import quiet

START = Run(run="r", started=datetime(2024, 1, 1, tzinfo=UTC), warnings=["early"])


@contextmanager
def room_for(size):
    """The kernel refuses to let any file grow past this size."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def void(nights, *args):
    app = typer.Typer()
    app.command()(commands.void)
    return CliRunner().invoke(app, [*args, "--out", str(nights.reports)], catch_exceptions=False)


def test_every_part_is_read_back_and_the_start_is_left_alone(nights):
    writer = RunWriter(nights.reports, START)
    writer.add(nights.case(10))
    writer.add(Difference(id="a", metric="latency", old=1, new=2, change=1, verdict="worse"))
    writer.warn("late")
    writer.gap("unmeasured")
    writer.finish(interrupted=True)
    run = read_run(writer.folder)
    assert run == writer.run and (run.warnings, run.gaps) == (["early", "late"], ["unmeasured"])
    assert (len(run.cases), len(run.differences), run.interrupted) == (1, 1, True)
    assert (START.cases, START.warnings, START.finished) == ([], ["early"], None)


def test_a_full_disk_at_the_start_leaves_nothing(tmp_path):
    with room_for(10), pytest.raises(LabError) as error:
        RunWriter(tmp_path, START)
    assert str(tmp_path) in str(error.value) and not list(tmp_path.iterdir())


def test_a_disk_that_fills_loses_no_result(nights):
    cases = [nights.case(10), nights.case(10, "b", status="failed")]
    writer = RunWriter(nights.reports, START)
    writer.add(cases[0])
    with room_for((writer.folder / RECORD_NAME).stat().st_size + 200):
        writer.add(cases[1])
        writer.finish()
    assert (writer.run.cases, writer.run.exit_code) == (cases, 1)
    assert RECORD_NAME in writer.run.gaps[0]
    stored = read_run(writer.folder)
    assert (stored.cases, stored.exit_code) == (cases[:1], 3)


def test_the_record_catches_up_when_there_is_room_again(nights):
    case, writer = nights.case(10), RunWriter(nights.reports, START)
    with room_for((writer.folder / RECORD_NAME).stat().st_size + 200):
        writer.add(case)
    writer.finish()
    assert read_run(writer.folder) == writer.run and (writer.run.cases, writer.run.gaps) == ([case], [])


@pytest.mark.parametrize("content", [b"", b'{"event":"sta'])
def test_a_record_that_never_began_is_not_the_latest(nights, content):
    nights.night(10)
    (nights.reports / "2999").mkdir()
    (nights.reports / "2999" / RECORD_NAME).write_bytes(content)
    assert find_run(nights.reports, "latest").name == nights.runs[0]
    assert len(run_folders(nights.reports)) == 1 + bool(content)


def test_runs_are_found_by_id_or_label(nights):
    for label in ("old image", "../new", "twice", "twice"):
        nights.night(10, label=label)
    nights.night(10, started=datetime.now(UTC) + timedelta(days=365))
    names = [nights.runs[1], f"reports/{nights.runs[1]}/", "../new", "old image", "latest"]
    assert [find_run(nights.reports, name).name for name in names] == [
        nights.runs[n] for n in (1, 1, 1, 0, 3)
    ]
    with pytest.raises(UsageError, match="did you mean 'old image'"):
        find_run(nights.reports, "old-image")
    with pytest.raises(
        UsageError, match=f"2 runs have the label 'twice'.*{nights.runs[3]}, {nights.runs[2]}"
    ):
        find_run(nights.reports, "twice")
    void(nights, nights.runs[3], "--why", "wrong image")
    assert find_run(nights.reports, "twice").name == nights.runs[2]


def test_a_void_run_is_kept_and_feeds_no_baseline(nights):
    nights.many(quiet(2))
    for _ in range(3):
        nights.night(5, label=str(len(nights.runs)))
    nights.cli("history")
    record = nights.record(2).read_bytes()
    for label in "234":
        said = json.loads(void(nights, label, "--why", "unmerged", "--json", "-").stdout)
    assert (said["run"], said["void"]["why"]) == (nights.runs[4], "unmerged")
    assert nights.record(2).read_bytes() == record and (nights.record(2).parent / "index.html").exists()
    assert read_start(nights.record(4), print).void == read_run(nights.record(4).parent).void is not None
    assert [point.run for point in nights.night(10).trend.recent] == [*nights.runs[:2], nights.runs[-1]]
    for why, refusal in (("again", "void already"), (" ", "--why is empty")):
        with pytest.raises(UsageError, match=refusal):
            void(nights, "2", "--why", why)


@pytest.mark.parametrize("fields", [{"history": False}, {"kind": "bench"}, {"kind": "gate"}])
def test_runs_outside_the_history_feed_no_baseline(nights, fields):
    nights.night(10)
    for _ in range(3):
        nights.night(5, **fields)
    assert nights.night(10).status == "passed"


def test_a_serial_number_shows_its_void_tests(nights):
    writer = RunWriter(nights.reports, START.model_copy(update={"kind": "accept"}))
    unit = {"board": "a", "board_type": "linux", "operator": "op", "suite_hash": "h"}
    writer.add(Acceptance(serial="007", checks=[Check(name="memory", passed=False)], **unit))
    writer.finish()
    void(nights, "r", "--why", "mistyped")
    listed = nights.cli("history", "--serial", "007").stdout
    # A long path to the report makes the other cells wrap.
    assert {"VOID", "(was", "REJECT)", "mistyped"} <= set(listed.split())


def test_a_start_time_that_has_no_place_in_utc_is_damage(tmp_path):
    record = RunWriter(tmp_path, START).folder / RECORD_NAME
    record.write_text(record.read_text().replace("2024-01-01T00:00:00Z", "0001-01-01T00:00:00+09:00"))
    said = []
    assert read_start(record, said.append) is None and ":1: damaged" in said[0]


@pytest.mark.parametrize(("name", "stored"), [("猫", "猫"), ("\udcb9", r"\udcb9")])
def test_a_line_is_plain_json_whatever_a_check_holds(tmp_path, name, stored):
    check = Check(name=name, value={"deep": [float("nan"), (float("inf"), 1.0)]}, passed=False)
    unit = Acceptance(board="b", board_type="t", serial="s", operator="o", suite_hash="", checks=[check])
    writer = RunWriter(tmp_path, START)
    writer.add(unit)
    assert (writer.folder / RECORD_NAME).read_bytes().isascii()
    (read,) = read_run(writer.folder).acceptance.checks
    assert (read.name, read.value) == (stored, {"deep": [None, [None, 1.0]]})
