"""Every text and every figure of a record is replaced by a hostile one."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import BaseModel

from farm.report.markdown import markdown_summary
from farm.report.pages import write_index, write_report
from tests.report import runs
from tests.support.browser import chromium, open_page

HOSTILE = (
    "\"'></style></title></pre><script>window.hit=1</script><img src=x onerror=hit=1>"
    "|`![a](b)*c*\n# {{7*7}}$(id)../\0\x1b[31m\x07\r\ud800 \x1b]0;" + "W" * 80
)
CHOICES = {"status", "kind", "backend", "placement", "verdict", "bound"}
PATHS = {"log", "thumbnail"}
PLAIN_MARKDOWN = {"h2", "h3", "p", "ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}
KINDS = [runs.nightly, runs.comparison, runs.acceptance]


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
    return text + value if isinstance(value, str) else value


def markdown_tags(run):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown_summary(run))
    return re.findall(r"<(\w+)", html)


@pytest.fixture(scope="module")
def browser():
    with chromium():
        yield


@pytest.mark.parametrize("make", KINDS)
def test_pages_show_it_as_text(tmp_path, browser, make):
    folder = runs.store(make(), tmp_path)
    (folder / "logs/tool.log").write_bytes(HOSTILE.encode(errors="surrogatepass") + b"\xff")
    report = write_report(
        spoiled(make(title="t") if make is runs.acceptance else make(), HOSTILE, None), folder
    )
    write_index(tmp_path)
    for path in [report, tmp_path / "index.html"] if make is runs.acceptance else [report]:
        assert not re.search(r"[\x00-\x08\x0b-\x1f]", path.read_bytes().decode())
        with open_page(path, width=375) as page:
            page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")
            assert "<script>window.hit=1</script>" in page.inner_text("main")
            assert page.evaluate("[window.hit, document.scripts.length, document.images.length]") == [
                None,
                1,
                0,
            ]
            assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize("figure", [math.nan, math.inf, -math.inf, 0.0, -1.0, 1e308, 5e-324])
@pytest.mark.parametrize("make", KINDS)
def test_no_figure_breaks_a_drawing(tmp_path, make, figure):
    page = write_report(spoiled(make(), "", figure), tmp_path).read_text()
    geometry = re.findall(r' (?:d|x1|x2|width|style)="([^"]*)"', page)
    assert geometry and not re.search("nan|inf", " ".join(geometry), re.IGNORECASE)


@pytest.mark.parametrize("make", KINDS)
def test_markdown_keeps_its_shape(make):
    tags = markdown_tags(spoiled(make(), HOSTILE, None))
    assert tags == markdown_tags(make()) and set(tags) <= PLAIN_MARKDOWN
    assert not re.search(r"[\x00-\x09\x0b-\x1f\ud800]", markdown_summary(spoiled(make(), HOSTILE, math.nan)))


@given(st.text("\\`*_[]()<>|~#!&-+=:. \n\r\ta1", min_size=1, max_size=12))
def test_no_text_changes_the_markdown(text):
    def run(words):
        case = runs.bare(words, status="failed", reason=words, reproduce=words)
        return runs.run_of(case, title=words)

    assert markdown_tags(run(text)) == markdown_tags(run("plain"))
