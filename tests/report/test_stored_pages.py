"""The pages of `farm diff` and `farm lot`, in a real browser."""

import random
from pathlib import Path

import pytest

from farm.history.record import read_run
from farm.history.runs import run_starts, void_run
from farm.report.pages import write_index, write_report
from tests.support.browser import open_page, printed
from tests.support.stored_runs import case, farm, store, unit

SCREENS = [(360, 740, "dark"), (360, 740, "light"), (1366, 657, "light"), (1366, 657, "dark")]


def draw(reports):
    luck = random.Random(2)
    void_run(unit(reports, "SN-0O2", 10), "O typed for 0")
    for number in range(1, 51):
        ms = {3: 15.2, 5: 12.5}.get(number, round(luck.gauss(10, 0.12), 2))
        driver, celsius = "6.2" if number == 4 else "6.4", round(luck.gauss(55, 2), 1)
        unit(reports, f"SN-{number:03}", ms, driver=driver, celsius=celsius)
    steady = {"runs_ms": [9.98, 10, 10.01], "metrics": {"peak_memory": 84, "energy": 31.5}}
    slower = {"runs_ms": [11.1, 11.2, 11.22], "metrics": {"peak_memory": 84.2, "energy": 35}}
    store(reports, case(10, **steady), case(5, "ocr"), case(80, "yolo"), case(3, "kws"), label="bsp-6.1")
    broken = case(None, "ocr", status="failed", reason="the command crashed with SIGSEGV", driver="7.0")
    new = [
        case(11.2, **slower, driver="7.0"),
        broken,
        case(52, "yolo", driver="7.0"),
        case(3, "kws", driver="7.0"),
    ]
    store(reports, *new, label="bsp-6.6")
    for folder, _ in (runs := run_starts(reports))[:6] + runs[-2:]:
        write_report(read_run(folder), folder)
    pages = {"lot": farm(reports, "lot", "L"), "diff": farm(reports, "diff", "bsp-6.1", "bsp-6.6")}
    write_index(reports)
    return {name: Path(result["report"]) for name, result in pages.items()}


@pytest.fixture(scope="module")
def pages(tmp_path_factory, browser):
    return draw(tmp_path_factory.mktemp("stored") / "reports")


@pytest.mark.parametrize("name", ["diff", "lot"])
def test_a_page_fits_each_screen_and_its_answer_needs_no_scrolling(pages, name):
    with open_page(pages[name]) as page:
        for width, height, scheme in SCREENS:
            page.set_viewport_size({"width": width, "height": height})
            page.emulate_media(color_scheme=scheme)
            assert (
                page.evaluate(
                    "Math.max(...[...document.querySelectorAll('main, main *')]"
                    ".map(e => e.getBoundingClientRect().right))"
                )
                <= width
            )
            assert page.locator("#differs tbody tr, #reject td").first.bounding_box()["y"] < height


def test_the_diff_leads_to_both_runs_and_to_the_list(pages):
    with open_page(pages["diff"]) as page:
        assert page.inner_text("#differs tbody").split() == ["driver", "6.4", "7.0", "every", "case"]
        assert "Went from passed to failed" in page.inner_text("#changes tbody")
        for label in ("bsp-6.1", "bsp-6.6"):
            page.click(f".two-runs >> text={label}")
            assert label in page.inner_text("header")
            page.go_back()
        page.click(".brand a")
        assert page.url.endswith("/reports/index.html")


def test_the_lot_leads_to_each_sheet_and_prints(pages):
    with open_page(pages["lot"]) as page:
        assert "yield 96.0%" in page.inner_text("h1") and page.locator("circle").count() == 150
        assert page.inner_text(".odd").endswith("SN-004: driver 6.2, against the usual 6.4")
        assert "_" not in " ".join(page.locator("figcaption b").all_inner_texts())
        for section, serial in (("#reject", "SN-003"), ("#outliers", "SN-005"), ("#superseded", "SN-0O2")):
            page.click(f"{section} >> text={serial}")
            assert serial in page.inner_text("header")
            page.go_back()
        assert pages["lot"].with_name(page.get_attribute("[download]", "href")).read_text().count("\n") == 51
        sheets = printed(page)
        assert (
            len(sheets) <= 2
            and all("Lot L" in sheet and "Serial number" in sheet for sheet in sheets)
            and "SN-050" in sheets[-1]
        )
        page.click(".brand a")
        page.click(f"a[href='lots/{pages['lot'].name}']")
        assert page.title().startswith("Lot L")
