"""What a page shows of a case: each task's answers, its metrics, its layers and its sensors."""

import pytest

from farm.history.profiles import write_layers
from farm.report.pages import write_report
from farm.results import Check, InputResult
from tests.report import runs
from tests.report.runs import changed, measured, run_of
from tests.support.browser import missing, open_all, open_page, texts

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    folder = runs.drawn(runs.every_task(), tmp_path_factory.mktemp("reports"))
    with open_page(folder / "index.html") as opened:
        open_all(opened)
        yield opened


def case(name):
    return f'.case:has(> summary > b:text-is("{name}"))'


def text(page, name, part=""):
    return " ".join(texts(page, f"{case(name)} {part}"))


def test_a_runs_own_warnings_gaps_and_label_are_shown(page):
    assert missing(page.inner_text("header"), "1 gap", "1 warning", "5 unchecked answers", "bsp-6.6") == []
    assert "old[imx-1-npu] failed" in page.inner_text("#warnings") and "max_ms.npu" in page.inner_text(
        "#gaps"
    )
    assert "unchecked" in text(page, "deeplab[imx-1-npu]", "> summary")
    assert "unchecked" not in text(page, "resnet50[rk-1-npu]")


def test_boxes_lie_where_they_are_on_the_photo_and_a_missed_one_is_marked(page):
    scene = page.locator(f"{case('yolo[imx-1-npu]')} .answers .scene").first
    assert scene.get_attribute("aria-label") == "park.jpg"
    assert "data:image/png" in scene.evaluate("scene => getComputedStyle(scene).backgroundImage")
    photo = scene.bounding_box()
    scale = 640 / photo["width"]
    assert photo["height"] * scale == pytest.approx(480, abs=2)
    for selector, expected in (
        ('path.found:has-text("bus 0.91")', runs.BUS),
        ('path.missed:has-text("missed dog")', runs.DOG),
    ):
        box = scene.locator(selector).evaluate("path => path.getBoundingClientRect().toJSON()")
        x0, y0 = (box["x"] - photo["x"]) * scale, (box["y"] - photo["y"]) * scale
        corners = (x0, y0, x0 + box["width"] * scale, y0 + box["height"] * scale)
        assert corners == pytest.approx(expected.box, abs=2)
    assert page.locator(".failure .scene path.missed").count() == 1


def test_a_set_shows_its_map_and_the_worst_photos_first(page):
    assert missing(text(page, "yolo[imx-1-npu]", ".accuracy"), "50 photos", "mAP 37.4%", "mAP50 52.1%") == []
    shown = texts(page, f"{case('yolo[imx-1-npu]')} .accuracy figcaption")
    worst, second = (caption.partition(" List them")[0] for caption in shown)
    assert (worst, second) == ("val/9.jpg no objects found 3 missed", "val/4.jpg 1 object 1 missed 1 found")


def test_a_tensor_shows_its_outputs_and_what_was_fed(page):
    shown = text(page, "deeplab[imx-1-npu]").replace(TIMES, "x")
    facts = (
        "mask 1x21x65x65 int8 -4.5 9.25",
        "score 0.93",
        "Fed image 1x3x513x513",
        "Fed scale 1, synthetic",
    )
    assert missing(shown, *facts) == [] and "Top-5" not in shown


def test_a_task_from_another_package_shows_its_details_and_metrics(page):
    assert missing(text(page, "whisper[rk-1-npu]"), "text hello world", "4.2 W") == []


def test_a_metric_stands_beside_its_limit_and_its_history(page):
    first = texts(page, f"{case('resnet50[imx-1-npu]')} .metrics tbody tr")[0]
    assert (
        missing(first, "Peak memory", "390 MiB", "+50.0% from 260 MiB regressed", "≤ 300 MiB", "failed") == []
    )
    card = texts(page, ".failure")[0]
    assert missing(card, "260 MiB → 390 MiB", runs.night_id(1), "Peak memory over 11 runs, MiB") == []
    assert "Top-1 over 11 runs, %" in text(page, "resnet50[imx-1-npu]", "figcaption")


def test_a_partial_placement_lists_what_was_left_on_the_cpu(page):
    name = "deeplab[imx-1-npu]"
    assert texts(page, f"{case(name)} .left tbody tr") == [
        "RESIZE_BILINEAR 2 30.0% half_pixel_centers is not supported",
        "GATHER 10 10.0% none given",
    ]
    assert "12 layers, with 40.0% of the time" in text(page, name, ".left")
    layers = texts(page, f"{case(name)} .layers tbody tr")
    assert len(layers) == 10 and "NPU 6 ms 60.0%" in layers[0] and "CPU 2 ms 20.0%" in layers[1]
    assert missing(text(page, name, ".traces"), "Power, W", "idle, 1.85 W", "CPU clock, MHz", "10 s") == []


def test_a_sweep_is_one_chart_in_the_order_of_its_values(page):
    assert texts(page, ".sweep figcaption") == ["Decode, tok/s, against threads"]
    assert texts(page, ".sweep .x span") == ["1", "2", "4", "16"]
    heights = [int(y) for y in page.get_attribute(".sweep .line", "d").split()[1::2]]
    assert heights[2] < heights[3] < heights[1] < heights[0]
    assert any("14.5 tok/s" in cell for cell in texts(page, ".cell"))


def test_boards_are_held_against_each_other(page):
    fastest, slower = texts(page, '#boards tbody:has(th:text-is("resnet50")) tr:has(td)')
    assert missing(fastest, "rk-1", "9.3 ms", "Top-1 75.2%", "31 MiB on the NPU") == []
    assert missing(slower, "imx-1", "17.4 ms", "Top-1 76.0%", "390 MiB") == []


def test_bench_sets_the_cpu_beside_the_npu(browser, tmp_path):
    with open_page(runs.drawn(runs.bench(), tmp_path) / "index.html") as bench:
        cpu, npu = texts(bench, ".side")
        left, right = (side.bounding_box() for side in bench.locator(".side").all())
    assert left["y"] == right["y"] and missing(cpu, "CPU on imx-1", "84 ms", "Synthetic input") == []
    assert missing(npu, "partial NPU", "10 ms", "212.5 MiB", "Slowest layers", "RESIZE_BILINEAR") == []


def test_a_sweep_over_several_keys_gets_bars(tmp_path):
    cases = [
        changed(runs.chat(threads, rate), id=f"c{rate}", parameters={"threads": threads, "model": model})
        for threads, model, rate in [(1, "q4", 4.0), (1, "q8", 2.0)]
    ]
    sweep = (
        write_report(run_of(*cases), tmp_path)
        .read_text()
        .partition('class="sweep"')[2]
        .partition("</section>")[0]
    )
    assert missing(sweep, "1, q8", 'width="100.0%"', 'width="50.0%"') == [] and "<figure" not in sweep


def test_estimates_are_marked_and_a_lost_profile_is_told(tmp_path):
    run = run_of(runs.segmenter())
    assert "profile is not in the run" in write_report(run, tmp_path).read_text()
    write_layers(tmp_path, "any", [changed(layer, estimate=True) for layer in runs.LAYERS])
    assert "estimates, not measurements" in write_report(run, tmp_path).read_text()


def test_the_one_wrong_photo_of_sixty_comes_first(tmp_path):
    inputs = [InputResult(name=f"{n}.jpg", topk=runs.TOP5) for n in range(60)]
    checks = [Check(name="right", passed=True)] * 55 + [Check(name="top1", passed=False, input="55.jpg")]
    html = write_report(run_of(measured(status="failed", inputs=inputs, checks=checks)), tmp_path).read_text()
    assert html.index("<b>55.jpg") < html.index("<b>0.jpg")
    assert html.index('"name">Top-1') < html.index('"name">Right')


def test_a_stream_has_its_frames_and_sensors_on_one_axis_with_the_moment_it_slowed(browser, tmp_path):
    with open_page(write_report(run_of(runs.streamed()), tmp_path), width=375) as page:
        titles = [title.split(",")[0] for title in texts(page, ".time-line figcaption")]
        moments = [mark.bounding_box() for mark in page.locator(".time-line .changes").all()]
        axis = page.locator(".time-line svg").first.bounding_box()
        shown = page.inner_text("#cases")
    assert titles == ["Median latency", "Slowest frame", "Late frames", "Temperature", "CPU clock"]
    halfway = axis["x"] + axis["width"] / 2  # 360 s, on an axis that the sensors stretch to 720 s
    assert [box["x"] + box["width"] / 2 for box in moments] == pytest.approx([halfway] * 5, abs=1)
    assert missing(shown, "slowed at 6 min", "from 20 ms to 40 ms", "40.0%", "wake_word", "took 16 ms") == []
