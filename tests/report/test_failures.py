"""A failure as a reader meets it: what happened, the evidence and what to do, each said once."""

import contextlib
import io
import shutil

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from farm.cli.outcome import conclude
from farm.cli.terminal import print_table, wrapped
from farm.report.pages import write_report
from farm.results import Check
from tests.report import runs
from tests.report.runs import at_most, bare, changed, failing, measured, run_of
from tests.support.browser import follow, missing, open_all, open_page, texts
from tests.support.workspace import Workspace, scripted

LONG = ("stage3/unit12/conv2d;" * 10)[:199]
REGRESSED = changed(
    at_most("regression", 48.0, 3.96),
    metric="latency",
    kind="timing",
    detail="regressed: 5.2 ms against 4 ms (+30.0%)",
    evidence=[f"layers: {LONG} +1.1 ms", "changed: model net.tflite"],
    advice="if this is meant, run: farm baseline 'net[b1-npu]' --why TEXT",
)
FELL_BACK = Check(name="placement", value="cpu", limit="npu", passed=False, detail="CPU fallback")


def night():
    return run_of(
        failing(REGRESSED, ms=5.2, trend=runs.regression()),
        failing(FELL_BACK, benchmark=LONG, placement="cpu", profile=runs.PROFILE),
        *(bare(name, "dead", "error", reason="no route to the board") for name in "ab"),
        runs.segmenter(),
        measured("fine"),
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    reports = tmp_path_factory.mktemp("reports")
    runs.drawn(runs.night(3, measured()), reports)
    return runs.drawn(night(), reports)


@pytest.fixture(scope="module")
def page(browser, folder):
    with open_page(folder / "index.html") as opened:
        open_all(opened)
        yield opened


def terminal(run, folder):
    with contextlib.redirect_stdout(io.StringIO()) as said, pytest.raises(typer.Exit):
        conclude(run, folder, None, None)
    return said.getvalue()


def test_each_part_is_said_once_on_the_page_in_the_summary_and_in_the_terminal(page, folder):
    summary = (folder / "summary.md").read_text().replace("\\", "")
    for text in (page.inner_text("main"), summary, " ".join(terminal(night(), folder).split())):
        for part in (REGRESSED.detail, "+1.1 ms", REGRESSED.advice, "no route to the board"):
            assert text.count(part) == 1, part
        assert "3.96" not in text and "4 ms →" not in text


def test_the_guilty_layer_and_the_advice_stand_apart_and_a_long_name_fits(page):
    assert texts(page, ".failure li") == [REGRESSED.evidence[0]]
    assert texts(page, ".advice") == [f"What to do {REGRESSED.advice}"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    assert page.locator(".grid tbody th").first.bounding_box()["width"] < 500


def test_a_fallback_leads_with_its_operators_and_the_delegates_reason(page, folder):
    left = "RESIZE_BILINEAR (2 layers, 30.0% of the time): half_pixel_centers is not supported"
    assert left in texts(page, ".failure")[1] and left in page.inner_text("#partial")
    assert left in terminal(night(), folder)


@pytest.mark.parametrize(
    ("word", "cards", "faults"), [("new", 2, 0), ("regressed", 1, 0), ("down", 0, 1), ("fine", 0, 0)]
)
def test_the_filter_is_on_top_and_knows_the_pages_words(page, word, cards, faults):
    page.fill("[type=search]", word)
    found = len(texts(page, ".failure")), len(texts(page, "#faults .item")), bool(texts(page, ".case"))
    page.fill("[type=search]", "")
    assert found == (cards, faults, True)
    assert page.locator(".filter").bounding_box()["y"] < page.locator("#faults").bounding_box()["y"]


def test_a_mailed_page_has_no_link_that_leads_nowhere(page, folder, tmp_path):
    outward = 'a[href]:not([href^="#"])'
    with open_page(shutil.copy(folder / "index.html", tmp_path)) as mailed:
        assert mailed.locator(outward).count() == 0 < page.locator(outward).count()
        assert runs.night_id(3) in mailed.inner_text(".failure")
        ids = mailed.evaluate("[...document.querySelectorAll('[id]')].map(item => '#' + item.id)")
        assert set(mailed.evaluate("[...document.links].map(link => link.hash)")) <= set(ids)


@pytest.mark.parametrize("make", [night, runs.every_task, runs.comparison, runs.acceptance, runs.bench])
def test_terminal_lines_fit_120_columns(folder, make):
    assert max(map(cell_len, terminal(make(), folder).splitlines())) <= 120


@given(st.lists(st.text("ab 猫;", max_size=150), min_size=1, max_size=5))
def test_wrapping_loses_no_character(cells):
    table = io.StringIO()
    print_table([cells], table)
    for text in (table.getvalue(), wrapped(" ".join(cells))):
        assert sorted("".join(text.split())) == sorted("".join(cells).replace(" ", ""))
        assert max(map(cell_len, text.split("\n"))) <= 120


def test_the_terminal_tells_of_the_soak(tmp_path):
    assert "the soak of 30 min passed: 455 measurements, at most 67.7 °C" in terminal(
        runs.acceptance(), tmp_path
    )


def test_a_log_in_an_unknown_format_is_shown_with_its_path(tmp_path):
    ws = Workspace(tmp_path)
    ws.suite(net=scripted("echo Inference time = $((1 + 2)) msec"))
    said = ws.farm("run").stdout
    log = tmp_path / said.partition("  log:")[2].split()[0]
    assert said.count("Inference time = 3 msec") == 1 and "= 3 msec" in log.read_text()


def test_a_sweep_starts_at_zero_breaks_at_a_crash_and_marks_its_limit_and_best_point(browser, tmp_path):
    def point(threads, ms):
        case = failing(at_most("max_ms", ms, 30), ms=ms) if ms else bare(status="failed", reason="crashed")
        return changed(case, id=f"t{threads}", parameters={"threads": threads}, sweep="net[b1-npu-int8]")

    run = run_of(*(point(*pair) for pair in [(1, 40.0), (2, 20.0), (3, None), (5, 10.0), (11, 20.0)]))
    with open_page(write_report(run, tmp_path)) as page:
        assert texts(page, ".sweep .y span") == ["40", "20", "0"]
        assert page.get_attribute(".sweep .line", "d") == "M0 0 60 50M240 75 600 50"
        assert page.get_attribute(".sweep .best", "d").startswith("M240 75")
        assert missing(page.inner_text(".sweep"), "int8", "limit, 30 ms", "10 ms ✓passed ◉ best") == []


def test_a_point_tells_its_date_and_value_and_leads_to_its_run(browser, folder):
    with open_page(folder / "index.html") as page:
        point = f'.failure .chart a[href*="{runs.night_id(3)}"]'
        page.hover(point)
        assert missing(page.inner_text(".failure .key"), "2026-02-26", "4.0") == []
        assert follow(page, point) == runs.night_id(3)


def test_each_chart_of_a_case_has_its_own_values_at_the_right_dates(browser, tmp_path):
    memory, power = runs.metric("peak_memory", 130.0, 120.0), runs.metric("power", 2.5, 2.0)
    energy = runs.metric("energy", 7.0, 5.0)
    young = changed(energy, trend=changed(energy.trend, recent=energy.trend.recent[-2:]))
    run = run_of(measured(metrics=runs.metrics(memory, power, young)))
    with open_page(write_report(run, tmp_path)) as page:
        open_all(page)
        for title, points, value in (("Peak", 11, "130 MiB"), ("Power", 11, "2.5 W"), ("Energy", 3, "7 mJ")):
            tips = page.locator(f".chart:has(figcaption:has-text('{title}')) a title")
            tips.first.wait_for(state="attached")
            assert (tips.count(), tips.last.text_content()) == (points, f"2026-03-01 02:00 UTC: {value}")
