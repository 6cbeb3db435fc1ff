"""The lab at a glance, and what a selection says of the rest."""

import html
import shutil
from pathlib import Path

import pytest

from farm.history.record import RECORD_NAME, RunWriter, read_run
from farm.history.runs import void_run
from farm.report import summaries
from farm.report.pages import write_index, write_report
from farm.report.summaries import listed_runs
from farm.report.views import nights
from farm.results import Check, Metric, Trend
from farm.results.deployment import Deployment
from tests.report import runs
from tests.report.runs import at_most, bare, changed, drawn, measured, night, night_id
from tests.support.browser import follow, missing, open_page, texts
from tests.support.stored_runs import farm, store

FAILING = measured(status="failed", reason="wrong class")
OTHER = measured("other")


@pytest.fixture(scope="module")
def reports(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for run in runs.fortnight():
        drawn(run, folder)
    for days_ago, run in ((20, runs.acceptance()), (21, runs.acceptance(at_most("fan", 9, 5)))):
        unit = changed(run.acceptance, serial=f"SN-{days_ago}", lot="March <1>")
        drawn(night(days_ago, *run.cases, kind="accept", acceptance=unit), folder)
    drawn(night(22, OTHER, label="new BSP", history=False), folder)
    void_run(drawn(night(23, OTHER), folder), "the fan was off")
    write_index(folder)
    return folder


def test_the_first_screen_tells_what_is_failing_and_which_board_is_down(reports):
    with open_page(reports / "index.html", width=1366, height=657, java_script_enabled=False) as page:
        assert "1 failing, 1 board down, 4 of 7 cases passing" in page.inner_text("h1.bad")
        assert missing(page.inner_text("#down"), "sh-1", "2 cases", "2026-02-28", "no route") == []
        first_row = page.locator(".night").first
        assert first_row.bounding_box()["y"] < 630
        assert [first_row.locator(f".strip .{tone}").count() for tone in ("good", "bad")] == [10, 4]
        first_row.locator("summary > b").click()
        assert missing(first_row.inner_text(), "26 Feb: driver 6.4.3 → 6.4.11") == []
        for link, days_ago in (('span:text("first bad") a', 3), ('span:text("last good") a', 4), ("b a", 0)):
            assert follow(page, f"#failing {link}") == night_id(days_ago)
            assert "mobilenet_v2[imx-1-npu]" in page.inner_text(".case[open] > summary")
            follow(page, "a.home")
        assert follow(page, '.night:has-text("resnet50[ax-1") a.bad') == night_id(10)


def test_boards_are_ranked_by_their_last_figures_and_runs_carry_their_marks(reports):
    with open_page(reports / "index.html") as page:
        ranking = texts(page, "#boards tbody:first-of-type tr:has(td)")
        assert [row.split()[0] for row in ranking] == ["ax-1", "imx-10", "imx-1", "sh-1", "imx-1"]
        assert missing(ranking[0], "0.72 ms", "Top-1 71.0%", "48 MiB", "2.9 mJ") == []
        assert "on 2026-02-27" in ranking[3] and "CPU 38 ms" in ranking[4]
        marks = ("lot March <1>", "new BSP", "out of history", "Void: all passed", "the fan was off")
        assert missing(page.inner_text("#runs"), *marks) == []
        assert "days ago" in page.inner_text("header")


def test_the_filter_takes_verdicts_and_names_whole_and_holds_after_back(reports):
    with open_page(reports / "index.html") as page:

        def found(words, what):
            page.fill("[type=search]", words)
            return len(texts(page, what))

        assert found("ACCEPT", "#runs tbody tr") == 1 and found("acceptance", "#runs tbody tr") == 2
        assert found("failed", "#runs tbody tr") == 6 and found("imx-1", ".night") == 2
        assert found("sn-21", "#runs tbody tr") == 1 and not page.is_visible("#nights")
        follow(page, "#runs td:nth-child(2) a:visible")
        assert "REJECT" in page.inner_text("h1.verdict")
        page.go_back()
        assert page.input_value("[type=search]") == "sn-21" and len(texts(page, "#runs tbody tr")) == 1


def test_a_long_page_folds_its_rows_and_the_filter_reaches_them(browser, tmp_path):
    drawn(night(0, *(bare(f"net{n}") for n in range(45))), tmp_path)
    write_index(tmp_path)
    with open_page(tmp_path / "index.html") as page:
        assert len(texts(page, ".night")) == 40
        page.fill("[type=search]", "net44")
        assert len(texts(page, ".night")) == 1
        page.fill("[type=search]", "")
        page.click("#nights .unfold")
        assert len(texts(page, ".night")) == 45


def with_memory(name, mib, **fields):
    return changed(measured(name, **fields), metrics={"peak_memory": Metric.built_in("peak_memory", mib)})


def test_each_point_of_each_metric_of_any_row_tells_its_date_and_leads_to_its_run(browser, tmp_path):
    for days_ago, mib in ((2, 50), (1, 80.5), (0, 81)):
        drawn(night(days_ago, *(with_memory(f"net{n}", mib + n) for n in range(45))), tmp_path)
    write_index(tmp_path)
    with open_page(tmp_path / "index.html") as page:
        page.fill("[type=search]", "net44")
        page.click(".night:visible summary > b")
        memory = page.locator(".night:visible .chart", has_text="Peak memory, MiB")
        memory.locator("a").nth(1).hover()
        assert memory.locator(".key").inner_text() == "2026-02-28 02:00 UTC: 124.5 MiB"
        assert page.locator(".night:visible .chart").count() == 2
        assert follow(page, '.night:visible .chart:has-text("memory") a >> nth=1') == night_id(1)
        assert "net44" in page.inner_text(".case[open] > summary")


def regression(metric, **fields):
    return Check(name="regression", kind="resource", metric=metric, passed=False, **fields)


def test_a_row_that_fails_on_memory_shows_memory_until_that_is_accepted(tmp_path):
    advice = f"run: farm baseline '{'net' * 70}' --why TEXT"
    checks = [regression("peak_memory", detail="memory regressed", evidence=["x" * 300], advice=advice)]
    failed = with_memory("net", 80, status="failed", checks=checks)
    failed = changed(failed, reasons=[checks[0].reason])
    lab_after(tmp_path, night(1, with_memory("net", 50)), night(0, failed))
    assert verdict(tmp_path)[0] == "bad"
    page = html.unescape((tmp_path / "index.html").read_text())
    assert "<b>80 MiB</b></summary>" in page and advice in page and "memory regressed; …" in page
    farm(tmp_path, "baseline", "net", "--why", "a larger cache")
    page = (tmp_path / "index.html").read_text()
    assert '<h1 class="verdict good' in page and "a larger cache" in page


def test_accepting_mends_no_broken_limit(tmp_path):
    checks = [regression("latency"), at_most("max_ms", 4, 3)]
    lab_after(tmp_path, night(0, measured(status="failed", checks=checks)))
    farm(tmp_path, "baseline", "net", "--why", "meant")
    assert verdict(tmp_path)[0] == "bad"


def test_each_board_shows_the_release_that_was_last_seen_on_it(browser, tmp_path):
    def deploy(days_ago, **boards):
        found = (
            Deployment(id=f"net[{board}-npu]", board=board, to="/opt/cam", status=status, release=release)
            for board, (status, release) in boards.items()
        )
        store(tmp_path, *found, days_ago=days_ago, kind="deploy")

    deploy(3, a=("deployed", "r1"), b=("deployed", "r1"), c=("deployed", "r1"))
    deploy(2, a=("deployed", "r2"), b=("held", None), c=("error", None))
    deploy(1, c=("altered", "r1"), d=("absent", None))
    write_index(tmp_path)
    with open_page(tmp_path / "index.html") as page:
        rows = [row.split() for row in texts(page, "#releases tbody tr")]
    expected = [
        ("a", "r2", "deployed"),
        ("b", "r1", "deployed"),
        ("c", "r1", "altered"),
        ("d", "none", "absent"),
    ]
    assert [(row[0], row[2], row[4]) for row in rows] == expected


def test_a_diff_is_linked(tmp_path):
    lab_after(tmp_path, night(1, OTHER, label="old BSP"), night(0, OTHER, label="new BSP"))
    report = farm(tmp_path, "diff", "old BSP", "new BSP")["report"]
    assert f'href="diffs/{Path(report).name}">old BSP → new BSP' in (tmp_path / "index.html").read_text()


def lab_after(reports, *made):
    for run in made:
        drawn(run, reports)
    return summaries.lab_of(listed_runs(reports))


def verdict(reports):
    """The dashboard's tone, and its line."""
    write_index(reports)
    page = (reports / "index.html").read_text()
    return page.partition('<h1 class="verdict ')[2].partition('"')[0], page.partition("<title>")[2].partition(
        " ·"
    )[0]


def test_only_a_pass_ends_a_failure(tmp_path):
    since = [
        night(4, measured()),
        night(3, FAILING),
        night(2, bare(status="error")),
        night(1, bare(status="skipped")),
    ]
    (problem,) = lab_after(tmp_path, *since).failures
    assert (problem.first_bad_run, problem.last_good_run) == (night_id(3), night_id(4))
    assert lab_after(tmp_path, night(0, measured())).failures == []


def test_a_board_that_is_down_was_last_up_when_any_case_ran(tmp_path):
    def down(name, good):
        return changed(bare(name, status="error"), trend=Trend(first_bad_run=night_id(1), last_good_run=good))

    nights_down = (night(days_ago, down("net", night_id(3)), down("other", None)) for days_ago in (1, 0))
    (board,) = lab_after(tmp_path, night(3, measured(), OTHER), night(2, FAILING, OTHER), *nights_down).down
    assert (board.problem.first_bad_run, board.problem.last_good_run) == (night_id(1), night_id(2))


def test_a_failure_older_than_the_nights_shown_keeps_its_first_bad_run(tmp_path):
    trend = Trend(known=True, first_bad_run=night_id(90), last_good_run=night_id(91))
    (problem,) = lab_after(tmp_path, night(0, changed(FAILING, trend=trend))).failures
    assert (problem.first_bad_run, problem.last_good_run) == (night_id(90), night_id(91))


@pytest.mark.parametrize(
    "aside", [{"history": False}, {"kind": "bench"}, {"kind": "compare"}, "void", "future"]
)
def test_a_pass_that_does_not_count_leaves_the_failure_standing(tmp_path, aside):
    drawn(night(1, FAILING), tmp_path)
    folder = drawn(
        night(-9000 if aside == "future" else 0, measured(), **aside if isinstance(aside, dict) else {}),
        tmp_path,
    )
    if aside == "void":
        assert verdict(tmp_path)[0] == "good"
        void_run(folder, "the wrong board")
    assert verdict(tmp_path) == ("bad", "1 failing, 0 of 1 case passing")
    latest = (tmp_path / "latest.html").read_text()
    assert (night_id(1) in latest) == (aside in ("void", "future"))


def test_a_failing_case_that_a_full_run_left_out_is_not_forgotten(tmp_path):
    lab_after(tmp_path, night(1, FAILING, OTHER), night(0, OTHER))
    assert verdict(tmp_path) == ("warn", "1 dropped while failing, 1 of 1 case passing")


def test_a_run_of_the_first_release_may_have_been_a_selection(tmp_path):
    record = drawn(night(0, OTHER), tmp_path) / RECORD_NAME
    record.write_text(record.read_text().replace('"scope":"",', ""))
    assert lab_after(tmp_path, night(1, FAILING, OTHER)).failures


@pytest.mark.parametrize(
    ("flaw", "found"),
    [
        ({"warnings": ["a case is gone"]}, ("warn", "Last run has warnings")),
        ({"interrupted": True}, ("lab", "Last run interrupted")),
        ({"gaps": ["no NPU case"]}, ("lab", "Last run is incomplete")),
    ],
)
def test_the_dashboard_is_no_greener_than_the_last_full_run(tmp_path, flaw, found):
    folder = runs.store(night(1, OTHER, **flaw), tmp_path)
    write_report(read_run(folder), folder)
    assert verdict(tmp_path) == (found[0], f"{found[1]}, 1 of 1 case passing")
    drawn(night(0, OTHER, scope="-k other"), tmp_path)
    assert verdict(tmp_path)[0] == found[0]


def test_a_killed_run_leaves_the_truth(tmp_path):
    drawn(night(1, measured(), OTHER), tmp_path)
    writer = RunWriter(tmp_path, night(0, finished=None, planned=[FAILING.id, OTHER.id]))
    page = write_report(writer.run, writer.folder)
    assert verdict(tmp_path) == ("lab", "Last run unfinished, 2 of 2 cases passing")
    assert f"url={night_id(0)}/" in (tmp_path / "latest.html").read_text()
    assert "<title>Unfinished: 0 of 2 measured" in page.read_text()
    assert "Unfinished" in page.with_name("summary.md").read_text()
    writer.add(FAILING)
    assert verdict(tmp_path) == ("bad", "Last run unfinished, 1 failing, 1 of 2 cases passing")
    assert "<title>Unfinished: 1 new failure" in page.read_text()


def test_a_selection_says_so_and_what_still_stands(tmp_path):
    down = bare("net", "dead", "error", reason="no route")
    drawn(night(1, FAILING, changed(OTHER, status="failed"), down), tmp_path)
    folder = drawn(night(0, OTHER, scope="--case other"), tmp_path)
    drawn(night(-1, measured(), OTHER), tmp_path)
    write_report(read_run(folder), folder)
    page, summary = ((folder / name).read_text() for name in ("index.html", "summary.md"))
    standing = page.partition('id="standing"')[2].partition("</section>")[0]
    assert missing(standing, FAILING.id, down.id, f"../{night_id(1)}/index.html#case-") == []
    assert OTHER.id not in standing and "All passed" not in page + summary
    assert missing(summary, "Selected cases passed", "--case other", FAILING.id) == []


def test_a_run_with_no_page_stays_listed_without_a_link(tmp_path):
    lab_after(tmp_path, night(1, measured()), night(0, FAILING))
    write_index(tmp_path)
    (tmp_path / night_id(1) / "index.html").unlink()
    write_index(tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert f"<small>{night_id(1)}</small>" in page and f"{night_id(1)}/" not in page


def test_an_update_reads_no_record_and_only_the_recent_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "MAX_NIGHTS", 3)
    lab_after(tmp_path, *(night(days_ago, bare(status="failed")) for days_ago in range(5)))
    for days_ago in range(5):
        record = tmp_path / night_id(days_ago) / RECORD_NAME
        record.write_bytes(b"?" * record.stat().st_size)
    monkeypatch.setattr(summaries, "read_run", None)
    assert verdict(tmp_path)[0] == "bad" and len(lab_after(tmp_path).nights) == 3


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:40] + b"\0" + data[41:]]
)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    cache = drawn(runs.every_task(), tmp_path) / summaries.CACHE_NAME
    write_index(tmp_path)
    before = (tmp_path / "index.html").read_bytes(), cache.read_bytes()
    cache.write_bytes(damage(before[1]))
    (tmp_path / "index.html").unlink()
    write_index(tmp_path)
    assert ((tmp_path / "index.html").read_bytes(), cache.read_bytes()) == before


def test_a_deleted_run_leaves_the_dashboard(tmp_path):
    lab_after(tmp_path, night(1, measured()), night(0, FAILING))
    assert verdict(tmp_path)[0] == "bad"
    shutil.rmtree(tmp_path / night_id(0))
    assert verdict(tmp_path)[0] == "good"


def test_a_runs_start_does_not_draw_the_tables_again(tmp_path, monkeypatch):
    lab_after(tmp_path, night(1, FAILING))
    write_index(tmp_path)
    RunWriter(tmp_path, night(0, finished=None, planned=[FAILING.id]))
    monkeypatch.setattr(nights, "rows", None)
    assert verdict(tmp_path)[1].startswith("Last run unfinished")
    assert (tmp_path / "index.html").read_text().count('<details class="night') == 1


def test_a_case_that_failed_on_its_cost_keeps_its_bar_and_is_marked(browser, tmp_path):
    slow = measured(board="b2", status="failed", checks=[at_most("max_ms", 4, 3)])
    drawn(night(0, measured(), slow), tmp_path)
    write_index(tmp_path)
    with open_page(tmp_path / "index.html") as page:
        assert page.locator("#boards .drawn u").count() == 2
        assert ["failed" in name for name in sorted(texts(page, "#boards td.name"))] == [False, True]
