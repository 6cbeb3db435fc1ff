"""Every text and every figure of a record is replaced by a hostile one."""

import math
import re
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import BaseModel

from farm.history.profiles import write_layers
from farm.history.record import RunWriter
from farm.report.job_page import page_of
from farm.report.pages import write_index, write_report
from farm.report.render import render
from tests.report import runs
from tests.support.browser import open_all, open_page

HOSTILE = (
    "\"'></style></title></pre><script>window.hit=1</script><img src=x onerror=hit=1>"
    "|`![a](b)*c*\n# {{7*7}}$(id)../\0\x1b[31m\x07\r\ud800 \x1b]0;" + "W" * 80
)
CHOICES = {"status", "kind", "backend", "placement", "verdict", "bound", "answer", "better", "task", "on"}
CHOICES |= {"source"}
PATHS = {"log", "thumbnail", "profile"}
PLAIN_MARKDOWN = {"h2", "h3", "p", "ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}


def stream():
    return runs.run_of(runs.streamed())


KINDS = [stream, runs.nightly, runs.comparison, runs.acceptance, runs.every_task, runs.bench]


def spoiled(value, text, figure):
    if isinstance(value, BaseModel):
        fields = {name: spoiled(old, text, figure) for name, old in value if name not in CHOICES | PATHS}
        return value.model_copy(update=fields)
    if isinstance(value, dict):
        return {key + text: spoiled(item, text, figure) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(spoiled(item, text, figure) for item in value)
    if isinstance(value, float):
        return value if figure is None else figure
    return text + value if value and isinstance(value, str) else value


def summary(run):
    return render("summary.md", page=page_of(run), run=run, cases=run.cases, standing=[])


def markdown_tags(run):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(summary(run))
    return re.findall(r"<(\w+)", html)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    made = {"before": runs.nightly()} | {make.__name__: make() for make in KINDS}
    words = {"title": "t", "label": "l", "scope": "s", "git_branch": "b", "git_commit": "c"}
    for day, (name, run) in enumerate(made.items()):
        unit = run.acceptance and runs.changed(run.acceptance, lot="lot")
        hostile = spoiled(runs.changed(run, acceptance=unit, **words), HOSTILE, None)
        hostile = runs.changed(hostile, run=name, started=runs.START + timedelta(days=day))
        own = runs.store(hostile, folder)
        (own / "logs/tool.log").write_bytes(HOSTILE.encode(errors="surrogatepass") + b"\xff")
        write_layers(own, "any", [spoiled(layer, HOSTILE, None) for layer in runs.LAYERS])
        write_report(hostile, own)
    write_index(folder)
    return folder


@pytest.mark.parametrize("name", [make.__name__ for make in KINDS] + ["."])
def test_pages_show_it_as_text(reports, browser, name):
    path = reports / name / "index.html"
    assert not re.search(r"[\x00-\x08\x0b-\x1f]", path.read_bytes().decode())
    with open_page(path, width=375) as page:
        open_all(page)
        assert "<script>window.hit=1</script>" in page.inner_text("main")
        assert page.evaluate("[window.hit, document.scripts.length, document.images.length]") == [None, 1, 0]
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("figure", [math.nan, math.inf, -math.inf, 0.0, -1.0, 1e308, 5e-324])
@pytest.mark.parametrize("make", KINDS)
def test_no_figure_breaks_a_drawing(tmp_path, make, figure):
    for day in range(2):
        run = runs.changed(
            spoiled(make(), "", figure), run=runs.night_id(day), started=runs.START - timedelta(day)
        )
        writer = RunWriter(tmp_path, run)
        write_layers(writer.folder, "any", [spoiled(layer, "", figure) for layer in runs.LAYERS])
        report = write_report(run, writer.folder)
    write_index(tmp_path)
    page = report.read_text() + (tmp_path / "index.html").read_text()
    geometry = re.findall(r' (?:d|x1|x2|width|style)="([^"]*)"', page)
    assert (geometry or make is runs.bench) and not re.search("nan|inf", " ".join(geometry), re.IGNORECASE)


@pytest.mark.parametrize("make", KINDS)
def test_markdown_keeps_its_shape(make):
    tags = markdown_tags(spoiled(make(), HOSTILE, None))
    assert tags == markdown_tags(make()) and set(tags) <= PLAIN_MARKDOWN
    assert not re.search(r"[\x00-\x09\x0b-\x1f\ud800]", summary(spoiled(make(), HOSTILE, math.nan)))


@given(st.text("\\`*_[]()<>|~#!&-+=:. \n\r\ta1", min_size=1, max_size=12))
def test_no_text_changes_the_markdown(text):
    def run(words):
        case = runs.bare(words, status="failed", reason=words, reproduce=words)
        return runs.run_of(case, title=words)

    assert markdown_tags(run(text)) == markdown_tags(run("plain"))
