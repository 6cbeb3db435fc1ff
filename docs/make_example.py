"""Renews reports/example and the README's screenshot from a real run of the demo."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "reports" / "example"

with tempfile.TemporaryDirectory() as folder:
    subprocess.run([sys.executable, "-m", "farm", "demo"], cwd=folder, check=True)
    (page,) = Path(folder).glob("reports/*/index.html")
    EXAMPLE.mkdir(exist_ok=True)
    # The page alone: with its record, it would join the history of whoever runs the farm here.
    shutil.copy(page, EXAMPLE)

with sync_playwright() as playwright:
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    tab = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    tab.goto((EXAMPLE / page.name).absolute().as_uri())
    tab.screenshot(path=ROOT / "docs" / "report.png")
