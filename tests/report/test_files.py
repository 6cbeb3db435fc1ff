"""What lands on disk: embedded files, the Markdown summary, the list of runs and its digests."""

import errno
import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta, timezone

import pytest

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, RunWriter, read_run
from farm.report.pages import write_index, write_report
from farm.results import InputResult
from tests.report import runs
from tests.report.runs import START, bare, drawn, measured, run_of, store


def listed(reports):
    write_index(reports)
    return (reports / "index.html").read_text()


def test_a_redrawn_report_is_the_same(tmp_path):
    folder = store(runs.nightly(), tmp_path)
    live = runs.nightly().model_copy(update={"finished": read_run(folder).finished})
    assert write_report(live, folder).read_text() == write_report(read_run(folder), folder).read_text()


def test_a_failure_gives_each_broken_limit_once(tmp_path):
    told = runs.at_most("told", 5.0, 4).model_copy(update={"detail": "5 ms is too slow"})
    case = bare(status="failed", reason="5 ms is too slow", checks=[told, runs.at_most("other", 9.0, 8)])
    page = write_report(run_of(case), tmp_path).read_text()
    assert "<b>9 ms</b>, expected ≤ 8 ms" in page and "expected ≤ 4 ms" not in page


def test_a_picture_is_embedded_once_whatever_its_name(tmp_path):
    copy = InputResult(name="copy", thumbnail="copy.png")
    run = run_of(measured("a"), measured("b"), measured("c", inputs=[copy]))
    folder = store(run, tmp_path)
    shutil.copy(folder / "thumbs/cat.png", folder / "copy.png")
    page = write_report(run, folder).read_text()
    assert page.count("data:image/png") == 1 and len(re.findall(r'class="[^"]*\bp0\b', page)) == 3


def test_a_long_log_shows_its_head_and_tail(tmp_path):
    (tmp_path / "long.log").write_text("".join(f"line {n};\n" for n in range(200_000)))
    page = write_report(run_of(bare(log="long.log")), tmp_path).read_text()
    assert "line 0;" in page and "line 199999;" in page and "left out" in page
    assert "line 100000;" not in page and len(page) < 100_000


@pytest.mark.parametrize("lines", [2_000, 100_000])
def test_a_failed_cases_log_keeps_the_line_that_explains_it(tmp_path, lines):
    noise = "".join(f"op {n} is not supported\n" for n in range(lines // 2))
    (tmp_path / "a b.log").write_text(f"{noise}ERROR: the driver ran out of memory\n{noise}")
    page = write_report(run_of(bare(status="failed", log="a b.log")), tmp_path).read_text()
    assert "the driver ran out of memory" in page and len(page) < 300_000
    assert ('href="a%20b.log"' in page) == ("left out" in page) == (lines > 2_000)


@pytest.mark.parametrize(
    "path", ["../secret", "{outside}", "link", "gone", "pipe", "loop", ".", "\0", "x" * 300]
)
def test_only_plain_files_inside_the_folder_are_read(tmp_path, path):
    outside = tmp_path / "secret"
    outside.write_bytes(b"\x89PNG private words")
    folder = tmp_path / "run"
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "pipe")
    path = path.format(outside=outside)
    case = measured(log=path, evidence={"dmesg": path}, inputs=[InputResult(name="cat", thumbnail=path)])
    page = write_report(run_of(case), folder).read_text()
    assert "private words" not in page and "data:image" not in page
    assert page.count("not in the run's folder") == 2


def test_a_folder_that_cannot_be_written_is_a_clear_error(tmp_path):
    (tmp_path / "index.html").mkdir()
    with pytest.raises(UsageError, match=r"cannot write .*index\.html"):
        write_report(run_of(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_a_full_disk_is_a_message_with_the_path_and_keeps_the_old_page(tmp_path, monkeypatch):
    def fill(*_, **__):
        yield "<!doctype html>"
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = write_report(run_of(), tmp_path).read_bytes(), sorted(tmp_path.iterdir())
    monkeypatch.setattr("farm.report.pages.in_pieces", fill)
    with pytest.raises(UsageError, match=r"cannot write .*index\.html: No space left"):
        write_report(run_of(measured()), tmp_path)
    assert ((tmp_path / "index.html").read_bytes(), sorted(tmp_path.iterdir())) == old


@pytest.mark.parametrize(
    ("run", "lines"),
    [
        (
            runs.nightly(),
            ["1 new failure", "4 ms → 5.2 ms (+30.0%)", runs.night_id(2), "Changed: model", "--case"],
        ),
        (runs.comparison(), ["| 310 | 17.4 | 17.8", "fell back to CPU | 420 | \N{EN DASH} | \N{EN DASH} |"]),
        (runs.acceptance(), ["ACCEPT: unit SN-0042", "| 3900 MiB | ≥ 3800 MiB | +100 MiB (+2.6%) |"]),
        (
            runs.every_task(),
            ["1 gap", "max_ms.npu", "old\\[imx-1-npu\\] failed", "14.5 tok/s", "| unchecked |"],
        ),
        (runs.every_task(), ["Peak memory: 260 MiB → 390 MiB (+50.0%)", "2 objects", "bsp-6.6"]),
    ],
    ids=["run", "compare", "accept", "remarks", "metrics"],
)
def test_markdown_summary(tmp_path, run, lines):
    text = write_report(run, tmp_path).with_name("summary.md").read_text()
    assert [line for line in lines if line not in text] == []


def test_markdown_stays_short_when_everything_fails(tmp_path):
    run = run_of(*(bare(f"net{n}", status="failed", reason="long " * 500) for n in range(200)))
    text = write_report(run, tmp_path).with_name("summary.md").read_text()
    assert len(text) < 20_000 and "And 180 more" in text


def test_latest_goes_by_start_time_not_by_name_or_zone(tmp_path):
    drawn(run_of(measured(), run="a-new", started=START + timedelta(hours=1)), tmp_path)
    drawn(run_of(measured(), run="z-old", started=START.astimezone(timezone(timedelta(hours=8)))), tmp_path)
    page = listed(tmp_path)
    assert page.index("<small>a-new") < page.index("<small>z-old")
    assert "url=a-new/index.html" in (tmp_path / "latest.html").read_text()


def test_the_list_reads_no_record_twice_even_after_a_copy(tmp_path):
    drawn(runs.acceptance(), tmp_path / "here")
    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    record = tmp_path / "there" / runs.RUN_ID / RECORD_NAME
    record.write_bytes(b"?" * record.stat().st_size)
    assert "ACCEPT: unit SN-0042" in listed(tmp_path / "there")


def test_a_running_run_is_listed_and_followed(tmp_path):
    drawn(run_of(measured(), run="done", started=START - timedelta(days=1)), tmp_path)
    writer = RunWriter(tmp_path, run_of(finished=None, planned=["net[b1-npu]", "other[b1-npu]"]))
    writer.add(measured())
    assert "Unfinished: 1 of 2 measured" in listed(tmp_path)
    assert "url=index.html" in (tmp_path / "latest.html").read_text()
    writer.add(measured("other"))
    writer.finish()
    assert "All passed, 2 of 2 measured" in listed(tmp_path)


@pytest.mark.parametrize("content", [b"\xff\0\n\n", b"[1]\n\n", b'{"schema": 99}\n'])
def test_a_damaged_run_is_listed_as_such_in_its_place(tmp_path, content):
    drawn(run_of(measured()), tmp_path)
    (tmp_path / "20260302T020000Z-0000").mkdir()
    (tmp_path / "20260302T020000Z-0000" / RECORD_NAME).write_bytes(content)
    page = listed(tmp_path)
    assert page.index("Cannot be read: record.jsonl") < page.index("All passed")
    assert str(tmp_path) not in page


def test_a_run_dated_in_the_future_is_listed_last_and_said_to_be(tmp_path):
    drawn(run_of(measured(), run="ahead", started=START + timedelta(days=9000)), tmp_path)
    drawn(run_of(measured(), run="today"), tmp_path)
    page = listed(tmp_path)
    assert page.index("<small>today") < page.index("<small>ahead") and "1 run dated in the future" in page


def test_an_empty_record_is_no_run(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty" / RECORD_NAME).touch()
    assert "no runs yet" in listed(tmp_path)


def test_no_runs(tmp_path):
    assert "no runs yet" in listed(tmp_path / "new")


def draw_in_a_process(folder, cache):
    code = """if True:
        import pathlib, sys
        from farm.history.record import read_run
        from farm.report.pages import write_index, write_report
        folder = pathlib.Path(sys.argv[1])
        write_report(read_run(folder), folder)
        write_index(folder.parent)
    """
    return subprocess.Popen(
        [sys.executable, "-c", code, folder], env=os.environ | {"XDG_CACHE_HOME": str(cache)}
    )


def test_processes_share_the_list_and_survive_a_bad_template_cache(tmp_path):
    reports, cache = tmp_path / "reports", tmp_path / "cache"
    folders = [store(run_of(measured(), run=f"run{n}"), reports) for n in range(3)]
    assert [process.wait() for process in [draw_in_a_process(folder, cache) for folder in folders]] == [0] * 3
    page = (reports / "index.html").read_text()
    assert all(f'href="run{n}/index.html"' in page for n in range(3))
    assert not list(reports.rglob(".*"))

    compiled = list(cache.rglob("*.cache"))
    assert compiled
    for path in compiled:
        path.write_bytes(path.read_bytes()[:20])
    not_a_folder = folders[0] / RECORD_NAME
    processes = [draw_in_a_process(folders[0], cache), draw_in_a_process(folders[1], not_a_folder)]
    assert [process.wait() for process in processes] == [0, 0]
