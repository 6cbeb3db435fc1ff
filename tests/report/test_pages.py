"""The pages as a reader meets them, in Chromium."""

import re
import shutil
from datetime import timedelta

import pytest

from farm.report.pages import write_index, write_report
from tests.report import runs
from tests.support.browser import chromium, open_page

OPEN_ALL = "document.querySelectorAll('details').forEach(item => item.open = true)"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    rejected = runs.acceptance(runs.at_most("soak drift", 7.5, 5, "%"), runs.at_most("fan", None, 5))
    drawn = {"run": runs.nightly(), "compare": runs.comparison(), "accept": rejected}
    for day, (name, made) in enumerate(drawn.items()):
        run = runs.changed(made, run=name, started=runs.START - timedelta(days=day))
        write_report(run, runs.store(run, folder))
    write_index(folder)
    with chromium():
        yield folder


def texts(page, selector):
    """The visible matches, each with its white space folded."""
    script = "items => items.filter(item => item.checkVisibility()).map(item => item.innerText)"
    return [" ".join(text.split()) for text in page.eval_on_selector_all(selector, script)]


def missing(text, *parts):
    return [part for part in parts if part not in text]


def brightness(page, property_name):
    colour = page.evaluate(f"getComputedStyle(document.body).{property_name}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


@pytest.mark.parametrize("name", ["run", "compare", "accept", "."])
def test_a_page_fits_a_phone_in_light_and_dark(reports, tmp_path, name):
    alone = shutil.copy(reports / name / "index.html", tmp_path)
    with open_page(alone, width=375) as page:
        page.evaluate(OPEN_ALL)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert brightness(page, "backgroundColor") > 200 and brightness(page, "color") < 60
        page.emulate_media(color_scheme="dark")
        assert brightness(page, "backgroundColor") < 60 and brightness(page, "color") > 200


def test_a_run_tells_its_failure_on_the_first_screen_without_javascript(reports):
    with open_page(reports / "run/index.html", java_script_enabled=False) as page:
        assert "1 new failure, 1 known, 1 board down" in page.inner_text("h1")
        failure = page.locator(".failure").first
        facts = ("4 ms → 5.2 ms (+30.0%)", "night-24", "model", "farm run --case 'mobilenet_v2[imx-1-npu]'")
        assert missing(failure.inner_text(), *facts) == []
        plot = failure.locator("svg").bounding_box()
        assert plot["height"] > 50 and plot["y"] + plot["height"] < 800
        assert "r329-1, 2 cases" in page.inner_text("#faults")
        assert not page.is_visible(".filter")
        failure.locator("a").click()
        details = page.inner_text(".case[open]")
        assert (
            missing(details, "Egyptian cat", "21 runs", "2.1%", "41.5", "47.25", "3 asked, not confirmed")
            == []
        )


def test_a_run_labels_every_case_in_words(reports):
    with open_page(reports / "run/index.html") as page:
        cells = " | ".join(texts(page, ".cell"))
        labels = ("38.2 ms CPU", "partial NPU", "placement unknown", "fell back to CPU", "error NPU asked")
        assert missing(cells, *labels, "known failure", "retried", "failed · NPU · +30.0%") == []
        page.evaluate(OPEN_ALL)
        cases = page.inner_text("#cases")
        assert missing(cases, "reconnect → power-cycle", "npu: watchdog timeout", "threads are fixed") == []
        assert missing(cases, "69.0%", "62.3% to 75.0%", "1.5 points", "is lynx", "got tabby") == []
        assert "data:image/png" in page.locator(".mistakes .photo").first.evaluate(
            "photo => getComputedStyle(photo).backgroundImage"
        )
        only_a_summary = page.locator(".case", has_text="mobilenet_v2[ax-1-npu]").locator(".latency")
        assert "0.72" in only_a_summary.inner_text() and "median" not in only_a_summary.inner_text()


def test_an_unfinished_run_names_what_is_missing(reports, tmp_path):
    run = runs.run_of(runs.measured(), planned=["late[b1-npu]"], finished=None, title="Confirmation shift")
    with open_page(write_report(run, tmp_path)) as page:
        assert missing(page.inner_text("header"), "Confirmation shift", "Unfinished: 1 of 2 measured") == []
        assert page.locator("h1.good").count() == 0
        assert "late[b1-npu]" in page.inner_text("#unfinished")


def test_compare_draws_speedups_to_scale_and_none_for_a_fallback(reports):
    with open_page(reports / "compare/index.html") as page:
        fallback, fastest, *_ = texts(page, ".bar")
        assert "failed No speed-up: the NPU took no node" in fallback
        assert re.search(r"resnet50 imx-1 17\.8. 17\.1. to 18\.5.", fastest)
        widths = [bar.bounding_box()["width"] for bar in page.locator(".bar rect").all()]
        assert [10 * width / widths[1] for width in widths] == pytest.approx([17.8, 10, 4.36], abs=0.05)
        cells = " ".join(texts(page, ".cell"))
        assert "CPU 310 ms · NPU 17.4 ms" in cells and "415" not in cells
        sides = texts(page, "#sides tbody tr")[1]
        assert missing(sides, "fp32, 4 threads", "int8, 1 thread", "inference 348 ms", "cosine 0.9987") == []
        page.fill("[type=search]", "sh-1")
        assert [len(texts(page, items)) for items in (".bar", ".cell", "#sides tbody tr")] == [2, 2, 2]


def test_acceptance_prints_on_one_a4_page(reports):
    with open_page(reports / "accept/index.html", color_scheme="dark") as page:
        assert page.is_visible("#cases")
        page.emulate_media(media="print")
        assert not page.is_visible("#cases") and brightness(page, "color") < 60
        identity = ("REJECT", "SN-0042", "lab", "2026-02-27", "5e" * 32, "1a2b3c4d5e6f7081", "6.4.11")
        assert missing(page.inner_text("main"), *identity) == []
        broken, unmeasured, *rest = texts(page, "#limits tbody tr")
        assert "soak drift 7.5% ≤ 5% -2.5%" in broken and "fan not measured ≤ 5 ms" in unmeasured
        assert len(rest) == 22
        assert texts(page, "#soak figcaption")[:2] == ["Temperature, °C", "mobilenet_v1[imx-9-npu], ms"]
        pdf = page.pdf(prefer_css_page_size=True)
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
    assert re.search(rb"/MediaBox \[0 0 59[45][.\d]* 84[12]", pdf)


def test_acceptance_tells_why_a_case_with_no_failed_check_failed(reports, tmp_path):
    run = runs.acceptance(planned=["late[imx-9-npu]"])
    crashed = runs.changed(run.cases[3], status="failed", reason="the tool crashed")
    run = runs.changed(run, cases=[*run.cases[:3], crashed])
    with open_page(write_report(run, tmp_path)) as page:
        rows = texts(page, "#limits tbody tr")
        assert "the tool crashed" in rows[0] and "not measured" in rows[-1]


def test_a_rack_of_50_by_20_filters_and_sorts(reports, tmp_path):
    with open_page(write_report(runs.rack(), tmp_path)) as page:
        boards, benchmarks = ".grid tbody th", ".grid thead th:not(:first-child)"
        assert (len(texts(page, boards)), len(texts(page, benchmarks))) == (50, 20)
        assert "failed" in texts(page, ".grid tbody tr:first-child .cell")[0]
        assert "net17[board49-npu]" in page.locator(".case").first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280

        def click_net00():
            page.click(".grid thead th:nth-child(3) button")
            return [float(text.split()[-2].lstrip("✓")) for text in texts(page, ".grid td:nth-child(3) b")]

        rising = [1 + step / 4 for step in range(50)]
        assert click_net00() == rising
        assert click_net00() == rising[::-1]
        click_net00()
        assert texts(page, boards)[0] == "board49"

        page.fill("[type=search]", "BOARD1 net03")
        assert texts(page, boards) == [f"board{n}" for n in range(10, 20)]
        assert texts(page, benchmarks) == ["net03"] and page.inner_text("output") == "10 of 1000 shown"
        page.click(".failure a")
        assert "wrong answer" in page.inner_text(".case[open]")
        page.fill("[type=search]", "")
        page.check("[type=checkbox]")
        assert (texts(page, boards), len(texts(page, ".case"))) == (["board49"], 1)


def test_the_list_finds_a_serial_number(reports):
    with open_page(reports / "index.html") as page:
        assert texts(page, "tbody td:nth-child(3)") == ["run", "compare", "accept"]
        page.click("th button >> text=Started")
        assert texts(page, "tbody td:nth-child(3)") == ["accept", "compare", "run"]
        page.fill("[type=search]", "sn-0042")
        page.locator("tbody a:visible").click()
        assert "REJECT" in page.inner_text("h1.verdict")


def test_latest_leads_to_the_newest_run_after_a_copy(reports, tmp_path):
    copy = shutil.copytree(reports, tmp_path / "moved here")
    with open_page(copy / "latest.html", java_script_enabled=False) as page:
        page.wait_for_url((copy / "run/index.html").as_uri())
        assert "1 new failure" in page.inner_text("h1")


def test_the_policy_stops_a_script_that_got_in_and_open_page_notices(reports, tmp_path):
    page_text = (reports / "run/index.html").read_text()
    (tmp_path / "x.js").write_text("window.hit = 2")
    planted = "<script>window.hit = 1</script><script src='x.js'></script></main>"
    (tmp_path / "index.html").write_text(page_text.replace("</main>", planted))
    with (
        pytest.raises(AssertionError, match="Content Security Policy"),
        open_page(tmp_path / "index.html") as page,
    ):
        hit = page.evaluate("window.hit")
    assert hit is None
