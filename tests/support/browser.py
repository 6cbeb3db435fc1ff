"""Opens pages in headless Chromium, and holds each to: no console error, and no request."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support import need

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_shared = []


@contextmanager
def chromium():
    """One browser, which every `open_page` inside this block shares."""
    if _shared:
        yield _shared[0]
        return
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "chromium")
    with sync_playwright() as playwright:
        _shared.append(playwright.chromium.launch(executable_path=program, args=QUIET))
        try:
            yield _shared[0]
        finally:
            _shared.pop().close()


@contextmanager
def open_page(path, *, width=1280, height=800, **options):
    """Yield the Playwright page of a file. `options` go to its context: `color_scheme="dark"`, say."""
    complaints = []

    def on_console(message):
        if message.type in ("error", "warning"):
            complaints.append(f"console: {message.text}")

    def on_request(request):
        to_another_page = request.is_navigation_request() and request.url.startswith("file:")
        if not to_another_page and not request.url.startswith("data:"):
            complaints.append(f"request: {request.url}")

    viewport = {"width": width, "height": height}
    with chromium() as browser, browser.new_context(viewport=viewport, offline=True, **options) as context:
        page = context.new_page()
        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: complaints.append(f"script: {error}"))
        page.goto(Path(path).absolute().as_uri())
        yield page
        page.title()  # a round trip, so that events still on their way arrive
    assert not complaints, complaints


def texts(page, selector):
    """The visible matches, each with its white space folded."""
    script = "items => items.filter(item => item.checkVisibility()).map(item => item.innerText)"
    return [" ".join(text.split()) for text in page.eval_on_selector_all(selector, script)]


def missing(text, *parts):
    return [part for part in parts if part not in " ".join(text.split())]


def open_all(page):
    page.evaluate("document.querySelectorAll('details').forEach(item => item.open = true)")


def follow(page, selector):
    """Follow a link to another page. Returns the name of that page's folder."""
    with page.expect_navigation():
        page.locator(selector).first.click()
    return page.url.split("/")[-2]


def printed(page):
    """The text of each page of the PDF."""
    need(shutil.which("pdftotext"), "poppler-utils")
    pdf = page.pdf(prefer_css_page_size=True)
    text = subprocess.run(
        ["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout
    return [" ".join(sheet.split()) for sheet in text.decode().split("\f")[:-1]]
