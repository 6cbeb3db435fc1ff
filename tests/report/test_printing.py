"""The acceptance sheet on paper."""

import pytest

from farm.report.pages import write_report
from farm.results import Check
from tests.report import runs
from tests.report.runs import at_most, bare, changed
from tests.support.browser import missing, open_page, printed, texts

pytestmark = pytest.mark.usefixtures("browser")


def sheets(run, folder):
    with open_page(write_report(run, folder)) as page:
        return printed(page)


def test_a_usual_test_prints_on_one_page_with_what_failed_first(tmp_path):
    run = runs.acceptance(at_most("soak drift", 7.5, 5, "%"), at_most("fan", None, 5))
    with open_page(write_report(run, tmp_path), color_scheme="dark") as page:
        assert page.is_visible("#cases")
        (sheet,) = printed(page)
        page.emulate_media(media="print")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
        broken, unmeasured, *rest = texts(page, "#limits tbody tr")
        assert texts(page, "#soak figcaption")[:2] == ["Temperature, °C", "mobilenet_v1[imx-9-npu], ms"]
    assert "Soak drift 7.5% ≤ 5% -2.5%" in broken and "Fan not measured ≤ 5 ms" in unmeasured
    assert len(rest) == 22
    assert (
        missing(sheet, "REJECT", "SN-0042", "lab", "2026-03-01", "5e" * 32, "1a2b3c4d5e6f7081", "6.4.11")
        == []
    )
    assert "Egyptian cat" not in sheet and "All runs" not in sheet


def test_a_long_test_fills_its_pages_and_each_names_the_unit(tmp_path):
    soak_checks = [at_most(f"soak drift {n}", 1.0, 5, "%") for n in range(66)]
    run = runs.acceptance(*soak_checks, models={f"net{n}": 4.0 + n for n in range(10)})
    pages = sheets(run, tmp_path)
    assert len(pages) > 1 and pages[0].count("passed") > 40
    for number, sheet in enumerate(pages, 1):
        assert missing(sheet, "ACCEPT: unit SN-0042", f"Page {number} of {len(pages)}") == []


def test_the_first_page_of_a_long_sheet_says_why_the_unit_is_rejected(tmp_path):
    slow = changed(at_most("max_ms", 9.0, 5), detail="latency is 9 ms, over 5 ms", advice="check its cooling")
    run = runs.acceptance(at_most("fan", 6.0, 5), *(at_most(f"drift {n}", 1.0, 5) for n in range(90)))
    cases = [runs.failing(slow), *run.cases]
    first, *rest = sheets(changed(run, cases=cases), tmp_path)
    assert rest and missing(first, "fan failed: got 6 ms", slow.detail, slow.advice) == []
    assert "max_ms" not in " ".join([first, *rest]) and slow.detail not in " ".join(rest)


def test_an_unreachable_unit_has_every_limit_unmeasured_and_the_cause_once(tmp_path):
    cause = "root@10.0.0.9 refused the connection"
    limits = [
        changed(at_most(name, None, 5), detail=f"not measured: {cause}") for name in ("max_ms", "energy")
    ]
    cases = [
        bare(f"net{n}", "imx-9", "error", reason=f"imx-9 is down: {cause}", checks=limits) for n in range(5)
    ]
    own = [
        Check(name="identity", passed=None, detail=cause),
        Check(name="kernel version", limit="6.1.*", passed=None, detail="the board does not report it"),
    ]
    run = runs.acceptance()
    (sheet,) = sheets(
        changed(run, cases=cases, acceptance=changed(run.acceptance, checks=own, soak=[])), tmp_path
    )
    assert sheet.count("10.0.0.9") == 1 and "does not report" not in sheet
    assert sheet.count("not measured ≤ 5 ms") == 10 and "not measured 6.1.*" in sheet


def test_a_crashed_case_and_one_that_never_ended_are_told(tmp_path):
    run = runs.acceptance(planned=["late[imx-9-npu]"], warnings=["the unit is warm"], scope="--board imx-9")
    checks = [Check(name="launch", passed=False, detail="the tool crashed"), at_most("max_ms", None, 50)]
    crashed = bare("yolo", "imx-9", "failed", reason="the tool crashed", checks=checks)
    sheet = " ".join(sheets(changed(run, cases=[*run.cases, crashed]), tmp_path))
    assert sheet.count("the tool crashed") == 1 and "selection" not in sheet
    assert missing(sheet, "not measured ≤ 50 ms", "late[imx-9-npu]", "1 warning", "the unit is warm") == []


def test_a_wide_grid_prints_every_column(tmp_path):
    run = runs.run_of(*(runs.measured(f"net{n}", f"board{b}") for n in range(14) for b in range(14)))
    with open_page(write_report(run, tmp_path), width=700) as page:
        page.emulate_media(media="print")
        assert page.eval_on_selector(".grid", "grid => grid.scrollWidth <= grid.clientWidth")
