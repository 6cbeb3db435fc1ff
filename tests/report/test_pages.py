"""The pages as a reader meets them, in Chromium."""

import re
import shutil
from datetime import timedelta

import pytest

from farm.report.pages import write_index, write_report
from tests.report import runs
from tests.report.runs import bare, changed, compared, measured, night_id, run_of
from tests.support.browser import follow, missing, open_all, open_page, texts

pytestmark = pytest.mark.usefixtures("browser")
PHONE, LAPTOP = {"width": 375, "height": 667}, {"width": 1366, "height": 657}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    for days_ago in (3, 2):
        runs.drawn(runs.night(days_ago, measured("mobilenet_v2", "imx-1")), folder)
    runs.drawn(runs.nightly(), folder)
    drawn = {
        "compare": runs.comparison(),
        "accept": runs.acceptance(),
        "bench": runs.bench(),
        "tasks": runs.every_task(),
    }
    for day, (name, run) in enumerate(drawn.items(), 5):
        runs.drawn(changed(run, run=name, started=runs.START - timedelta(days=day)), folder)
    write_index(folder)
    return folder


def brightness(page, property_name):
    colour = page.evaluate(f"getComputedStyle(document.body).{property_name}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_every_page_is_reached_from_the_list_and_fits_each_screen_in_light_and_dark(reports):
    with open_page(reports / "index.html") as page:
        for name in (None, runs.RUN_ID, "compare", "accept", "bench", "tasks"):
            assert name is None or follow(page, f'#runs a[href="{name}/index.html"]') == name
            open_all(page)
            for screen, scheme in ((PHONE, "dark"), (LAPTOP, "light")):
                page.set_viewport_size(screen)
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"], name
                paper, ink = brightness(page, "backgroundColor"), brightness(page, "color")
                assert (paper - ink) * (1 if scheme == "light" else -1) > 140
            assert name is None or follow(page, "a.home") == reports.name


def test_a_run_tells_its_failure_and_its_dead_board_on_a_laptops_first_screen_without_javascript(reports):
    with open_page(reports / runs.RUN_ID / "index.html", java_script_enabled=False, **LAPTOP) as page:
        assert "1 new failure, 1 known, 1 board down" in page.inner_text("h1")
        failure = page.locator(".failure").first
        facts = (
            "4 ms → 5.2 ms (+30.0%)",
            "model",
            "farm run --case 'mobilenet_v2[imx-1-npu]'",
            "3 Feb",
            "1 Mar",
        )
        assert missing(failure.inner_text(), *facts) == []
        assert "r329-1, 2 cases" in page.inner_text("#faults")
        for part in (failure, page.locator("#faults")):
            place = part.bounding_box()
            assert place["y"] + place["height"] < LAPTOP["height"]
        assert not page.is_visible(".filter")
        failure.locator("h3 a").click()
        facts = ("Egyptian cat", "21 runs", "2.1%", "41.5", "47.25", "3 asked, not confirmed")
        assert missing(page.inner_text(".case[open]"), *facts) == []


def test_a_failure_leads_to_its_case_in_the_first_bad_and_the_last_good_run(reports):
    with open_page(reports / runs.RUN_ID / "index.html") as page:
        for words, days_ago in (("First bad run", 2), ("Last good run", 3)):
            assert follow(page, f'.failure dt:text("{words}") + dd a') == night_id(days_ago)
            assert "mobilenet_v2[imx-1-npu]" in page.inner_text(".case:has(:target) > summary")
            page.go_back()
        # The baseline's first run is not stored here.
        assert (
            night_id(26) in page.text_content("#cases")
            and page.locator(f'a[href*="{night_id(26)}"]').count() == 0
        )


def test_a_run_labels_every_case_in_words(reports):
    with open_page(reports / runs.RUN_ID / "index.html") as page:
        cells = " | ".join(texts(page, ".cell"))
        labels = ("38.2 ms CPU", "partial NPU", "placement unknown", "fell back to CPU", "error NPU asked")
        assert missing(cells, *labels, "known failure", "retried", "failed · NPU · +30.0%") == []
        open_all(page)
        cases = page.inner_text("#cases")
        assert missing(cases, "reconnect → power-cycle", "npu: watchdog timeout", "threads are fixed") == []
        assert missing(cases, "69.0%", "62.3% to 75.0%", "1.5 points", "is lynx", "got tabby") == []
        assert "data:image/png" in page.locator(".mistakes .scene").first.evaluate(
            "photo => getComputedStyle(photo).backgroundImage"
        )
        only_a_summary = page.locator(".case", has_text="mobilenet_v2[ax-1-npu]").locator(".latency")
        assert "0.72" in only_a_summary.inner_text() and "median" not in only_a_summary.inner_text()


def test_an_unfinished_run_names_what_is_missing(tmp_path):
    run = run_of(measured(), planned=["late[b1-npu]"], finished=None, title="Confirmation shift")
    with open_page(write_report(run, tmp_path)) as page:
        assert missing(page.inner_text("header"), "Confirmation shift", "Unfinished: 1 of 2 measured") == []
        assert page.locator("h1.good").count() == 0
        assert "late[b1-npu]" in page.inner_text("#unfinished")


def test_compare_draws_speedups_to_scale_and_none_for_a_fallback(reports):
    with open_page(reports / "compare/index.html") as page:
        fallback, fastest, *_ = texts(page, ".bar")
        assert "failed No speed-up: fell back to CPU" in fallback
        assert re.search(r"resnet50 imx-1 17\.8. 17\.1. to 18\.5.", fastest)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bar rect").all()]
        assert [10 * width / widths[1] for width in widths] == pytest.approx([17.8, 10, 4.36], abs=0.05)
        cells = " ".join(texts(page, ".cell"))
        assert "CPU 310 ms · NPU 17.4 ms" in cells and "415" not in cells
        sides = texts(page, "#sides tbody tr")[1]
        assert missing(sides, "fp32, 4 threads", "int8, 1 thread", "inference 348 ms", "cosine 0.9987") == []
        page.fill("[type=search]", "sh-1")
        assert [len(texts(page, items)) for items in (".bar", ".cell", "#sides tbody tr")] == [2, 2, 2]


def test_compare_shows_an_npu_only_board_and_calls_no_doubtful_ratio_a_speedup(tmp_path):
    pairs = [compared("net", "slow-1", 1.0, 2.0), compared("net", "mute-1", 61.0, 14.0, "unknown")]
    pairs += [compared(f"net{n}", "imx-1", 38.0, 3.8) for n in range(10)]
    run = runs.comparison(*pairs, alone=[measured("net", "ax-1", 0.72)])
    with open_page(write_report(run, tmp_path), **PHONE) as page:
        assert page.locator("h1.warn").count() == 1
        *_, unproven, slower, alone = texts(page, ".bar")
        assert "not proven" in unproven and "slower" in slower and "ax-1 0.72 ms" in alone
        assert texts(page, "#boards tbody:first-of-type td.name")[0] == "ax-1"
        hiding = "all => all.filter(e => e.scrollHeight > e.clientHeight || e.scrollWidth > e.clientWidth)"
        assert page.eval_on_selector_all(".bars, .scroll, .list", hiding) == []


def test_a_rack_filters_and_sorts(tmp_path):
    with open_page(write_report(runs.rack(20, 4), tmp_path)) as page:
        boards, benchmarks = ".grid tbody th", ".grid thead th:not(:first-child)"
        assert (len(texts(page, boards)), len(texts(page, benchmarks))) == (20, 4)
        assert "failed" in texts(page, ".grid tbody tr:first-child .cell")[0]
        assert "net01[board19-npu]" in page.locator(".case").first.inner_text()

        def click_net00():
            page.click(".grid thead th:nth-child(3) button")
            return [float(text.split()[-2].lstrip("✓")) for text in texts(page, ".grid td:nth-child(3) b")]

        rising = [1 + step / 4 for step in range(20)]
        assert click_net00() == rising
        assert click_net00() == rising[::-1]
        click_net00()
        assert texts(page, boards)[0] == "board19"

        page.fill("[type=search]", "BOARD0 net03")
        assert texts(page, boards) == [f"board0{n}" for n in range(10)]
        assert texts(page, benchmarks) == ["net03"] and page.inner_text("output") == "10 of 80 shown"
        assert not page.is_visible("#failures")
        page.fill("[type=search]", "")
        page.check(".filter [type=checkbox]")
        assert (texts(page, boards), len(texts(page, ".case"))) == (["board19"], 1)
        page.click(".failure a")
        assert "net01[board19-npu]" in page.inner_text(".case[open]")


def test_sorting_and_filtering_go_by_what_a_reader_means(tmp_path):
    run = run_of(
        *(measured("a", "imx-1", ms, backend) for ms, backend in ((90.0, "cpu"), (1.0, "npu"))),
        *(measured("b", "imx-1", ms, backend) for ms, backend in ((20.0, "cpu"), (5.0, "npu"))),
        measured("b", "imx-10", placement="cpu", status="failed"),
        bare("c", "imx-10", "error"),
    )
    with open_page(write_report(run, tmp_path)) as page:
        for _ in ("a has the fastest figure", "and the slowest"):
            page.click('.grid thead button:text-is("imx-1")')
            assert texts(page, ".grid tbody th")[0] == "a"
        for words, found in (("imx-1", 4), ("imx", 6), ("fallback", 1), ("failed", 1), ("a[imx-1-cpu]", 1)):
            page.fill("[type=search]", words)
            assert len(texts(page, ".case > summary")) == found, words


def test_latest_leads_to_the_newest_run_after_a_copy(reports, tmp_path):
    copy = shutil.copytree(reports, tmp_path / "moved here")
    with open_page(copy / "latest.html", java_script_enabled=False) as page:
        page.wait_for_url((copy / runs.RUN_ID / "index.html").as_uri())
        assert "1 new failure" in page.inner_text("h1")


def test_the_policy_stops_a_script_that_got_in_and_open_page_notices(reports, tmp_path):
    page_text = (reports / runs.RUN_ID / "index.html").read_text()
    (tmp_path / "x.js").write_text("window.hit = 2")
    planted = "<script>window.hit = 1</script><script src='x.js'></script></main>"
    (tmp_path / "index.html").write_text(page_text.replace("</main>", planted))
    with (
        pytest.raises(AssertionError, match="Content Security Policy"),
        open_page(tmp_path / "index.html") as page,
    ):
        hit = page.evaluate("window.hit")
    assert hit is None
