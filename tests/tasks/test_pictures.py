"""What the page shows of an answer, in Chromium."""

import random
from itertools import combinations

import pytest
from PIL import Image

from farm.report.pages import write_report
from farm.results import Box, Check, InputResult, Prediction
from farm.results.answers import Mark, Picture, Span
from farm.tasks.detect.boxes import mark
from tests.report.runs import measured, run_of
from tests.support.browser import missing, open_page, texts

HOSTILE = "</style><script>alert(1)</script>"


def crowd():
    chance = random.Random(0)

    def people(count, score):
        corners = [(chance.uniform(0, 590), chance.uniform(0, 380)) for _ in range(count)]
        return [Box(label="person", score=score, box=(x, y, x + 40, y + 90)) for x, y in corners]

    found, false = people(56, 0.8), people(10, 0.4)
    return InputResult(
        name="crowd.jpg",
        thumbnail="photo.png",
        size=(640, 480),
        threshold=0.25,
        boxes=found + false,
        missed=people(34, None),
        picture=Picture(marks=[mark(box, "false") for box in false]),
    )


def failing(name, task, *inputs):
    check = Check(name="reference", passed=False, kind="answer", input=inputs[-1].name)
    return measured(name, task=task, status="failed", answer="wrong", inputs=inputs, checks=[check])


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    Image.new("RGB", (64, 48), "grey").save(folder / "photo.png")
    cat, dog = ([Prediction(index=at, label=name, score=0.9)] for at, name in enumerate(["cat", "dog"]))
    both = Picture(facts={"Expected": "0 (cat)"}, rankings={"The reference": cat})
    own = Picture(
        summary="a plate",
        overlay="photo.png",
        legend={"road": "#ff0000", HOSTILE: "red;background:url(x)"},
        marks=[
            Mark(shape="point", at=[5, 5], role="missed"),
            Mark(shape="line", at=[1, 1, 9, 9], name=HOSTILE),
        ],
        texts={"Read": [Span(text="AB"), Span(text="1", role="false"), Span(text=HOSTILE, role="missed")]},
    )
    cases = [
        failing("boxes", "detect", crowd()),
        failing(
            "classes",
            "classify",
            InputResult(name="fine.jpg", topk=cat),
            InputResult(name="cat.jpg", topk=dog, picture=both),
        ),
        failing(
            "own", "gone", InputResult(name="plate.png", size=(64, 48), thumbnail="photo.png", picture=own)
        ),
    ]
    with open_page(write_report(run_of(*cases), folder)) as opened:
        yield opened


def card(page, name):
    return page.locator(".failure", has=page.locator(f'h3 a:has-text("{name}")'))


def label_boxes(scene):
    script = "all => all.filter(b => b.checkVisibility()).map(b => b.getBoundingClientRect().toJSON())"
    return scene.locator("b").evaluate_all(script)


def overlapping(boxes):
    def shared(one, other, low, high):
        return min(one[high], other[high]) - max(one[low], other[low]) > 1

    return [
        pair
        for pair in combinations(boxes, 2)
        if shared(*pair, "left", "right") and shared(*pair, "top", "bottom")
    ]


def test_a_crowds_found_missed_and_false_objects_differ_by_line_and_no_labels_overlap(page):
    scene = card(page, "boxes").locator(".scene")
    dashed, crossed = "getComputedStyle(p).strokeDasharray != 'none'", "p.getAttribute('d').includes('L')"
    looks = scene.locator("path").evaluate_all(
        f"all => all.map(p => [p.classList[1], {dashed}, {crossed}].join())"
    )
    assert {look: looks.count(look) for look in looks} == {
        "found,false,false": 56,
        "missed,true,false": 34,
        "false,false,true": 10,
    }
    assert len(labels := label_boxes(scene)) > 40 and overlapping(labels) == []


def test_a_photo_enlarges_with_every_object_labelled_and_listed_and_each_kind_can_be_hidden(page):
    small = card(page, "boxes").locator(".scene")
    small.click()
    large = page.locator("dialog .scene")
    assert large.bounding_box()["width"] > 1.8 * small.bounding_box()["width"]
    assert len(labels := label_boxes(large)) >= 98 and overlapping(labels) == []
    assert len(texts(page, "dialog tbody tr")) == 100
    page.uncheck("dialog .found input")
    assert {row[0] for row in texts(page, "dialog tbody tr")} == {"M", "F"}
    assert not large.locator("path.found").first.is_visible()
    page.keyboard.press("Escape")
    page.wait_for_selector("dialog", state="detached")


def test_a_wrong_class_shows_its_input_and_both_answers(page):
    shown = card(page, "classes").locator("figure").inner_text()
    assert missing(shown, "cat.jpg", "Expected 0 (cat)", "Top-5 dog", "The reference cat") == []


def test_any_tasks_picture_is_drawn_and_its_text_stays_text(page):
    figure = card(page, "own").locator("figure")
    assert [figure.locator(part).count() for part in (".overlay", "path.point", "path.line", "i")] == [1] * 4
    assert [figure.locator(tag).inner_text() for tag in ("del", "ins")] == ["1", HOSTILE]
