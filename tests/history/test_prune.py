"""`farm prune` frees old files, and nothing that a verdict, an A/B or a running job needs."""

import os
import re
import time
from urllib.parse import unquote

import pytest
from filelock import FileLock

from farm.errors import UsageError
from farm.history.record import read_run
from farm.history.runs import void_run
from farm.report.pages import write_index, write_report
from tests.support import run_farm, write
from tests.support.stored_runs import case, farm, store, unit

BUILDS = {name: f"builds/{name}-{'0' * 20}" for name in ("old", "fresh", "locked")}


def aged(path, days):
    for entry in (path, *path.rglob("*")):
        os.utime(entry, (time.time() - days * 86400,) * 2)


def contents(folder):
    files = (
        path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(("lock", "sqlite"))
    )
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def reports(tmp_path):
    return tmp_path / "reports"


@pytest.fixture
def runs(reports):
    bad = {"status": "failed", "reason": "top-1 is 7", "log": "logs/a.log"}
    folders = {
        "old": store(reports, case(10, log="logs/a.log"), days_ago=100),
        "last good": store(reports, case(10, log="logs/a.log"), days_ago=99),
        "void": store(reports, case(10, **bad), days_ago=98),
        "accept": unit(reports, "SN1", 20, days_ago=97),
        "killed": store(reports, case(10, **bad), days_ago=96, finish=False),
        "recent": store(reports, case(10, **bad), days_ago=2),
        "newest": store(reports, case(10, **bad), days_ago=1),
    }
    void_run(folders["void"], "a loose cable")
    for folder in folders.values():
        for name in ("logs/a.log", "thumbnails/a.jpg", "profiles/a.json", "my notes.txt"):
            write(folder / name, "a line of a log\n" * 5000)
        write_report(read_run(folder), folder)
    aged(folders["killed"], 96)
    for name, build in BUILDS.items():
        aged(write(reports / build / "build.json", "{}").parent, 3 if name == "fresh" else 60)
    write(reports / "objects" / ("a" * 64), "a model")
    aged(reports / "objects", 100)
    farm(reports, "lot", "L")
    write_index(reports)
    return folders


def test_it_frees_what_it_listed_and_keeps_what_is_needed(reports, runs):
    before = contents(reports)
    with FileLock(reports / f"{BUILDS['locked']}.lock"):
        listed = farm(reports, "prune", "--older-than", "30d", "--dry-run")
        assert contents(reports) == before
        assert farm(reports, "prune", "--older-than", "30d")["freed"] == listed["freed"]
        assert farm(reports, "prune", "--older-than", "30d")["freed"] == []
    after = contents(reports)
    gone = {f"{runs[name].name}/logs/a.log" for name in ("old", "last good", "void", "accept", "killed")}
    gone |= {f"{runs[name].name}/thumbnails/a.jpg" for name in ("old", "last good", "void", "killed")}
    gone |= {f"{runs[name].name}/profiles/a.json" for name in ("old", "void", "killed")}
    assert before.keys() - after.keys() == gone | {f"{BUILDS['old']}/build.json"}
    assert all(after[name] == before[name] for name in before if name.endswith(("record.jsonl", "void.json")))
    assert "top-1 is 7" in (runs["killed"] / "index.html").read_text()
    assert "Serial number" in (runs["accept"] / "index.html").read_text()
    for page in reports.rglob("*.html"):
        for link in re.findall(r'href="(?!data:)([^"#]+)', page.read_text()):
            assert (page.parent / unquote(link)).exists(), (page, link)


def test_a_running_job_keeps_its_files_and_the_builds_used_since_it_began(reports, runs):
    running = store(reports, case(10), days_ago=4, finish=False)
    write(running / "logs/a.log", "so far")
    freed = {item["path"] for item in farm(reports, "prune", "--older-than", "0")["freed"]}
    assert {str(runs["recent"]), str(reports / BUILDS["old"])} <= freed
    assert not {str(running), str(runs["newest"]), str(reports / BUILDS["fresh"])} & freed


def test_a_link_is_removed_and_not_followed(reports, tmp_path):
    kept = write(tmp_path / "elsewhere/a.log", "mine")
    (store(reports, case(10), days_ago=9) / "logs").symlink_to(kept.parent)
    store(reports, case(10))
    assert farm(reports, "prune", "--older-than", "1d")["freed"] and kept.exists()


def test_farm_report_does_not_undo_it_in_silence(reports, runs):
    farm(reports, "prune", "--older-than", "30d")
    page = runs["old"] / "index.html"
    short = page.read_text()
    run_farm("report", "--all", "--out", reports)
    assert page.read_text() == short
    assert "pruned" in run_farm("report", runs["old"].name, "--out", reports).stderr
    assert page.read_text() != short
    farm(reports, "prune", "--older-than", "30d")
    assert page.read_text() == short


@pytest.mark.parametrize(
    ("age", "fix"), [("30", "30d"), ("6M", "minutes or months"), ("soon", "not a time"), ("1e12d", "shorter")]
)
def test_a_time_that_is_unclear_is_refused(reports, age, fix):
    with pytest.raises(UsageError, match=fix):
        farm(reports, "prune", "--older-than", age)
