"""Renews reports/example and the README's picture from real runs: some good nights, then a heavier model."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "reports" / "example"
FARM = [sys.executable, "-m", "farm"]
GOOD_NIGHTS = 6


def add_layer(path: Path) -> None:
    """A wide convolution that passes the photo through, so that the answers stay the same."""
    model = onnx.load(path)
    graph, photo = model.graph, model.graph.input[0].name
    kernel = np.zeros((3, 3, 9, 9), np.float32)
    kernel[range(3), range(3), 4, 4] = 1
    for node in graph.node:
        node.input[:] = ["denoised" if name == photo else name for name in node.input]
    graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
    graph.node.insert(
        0, onnx.helper.make_node("Conv", [photo, "kernel"], ["denoised"], "denoise", pads=[4] * 4)
    )
    onnx.save(model, path)


def without_other_pages(html: str) -> str:
    """The dashboard and the earlier runs are not kept, so links to them would lead nowhere."""
    html = re.sub(r' <a class="home".*?</a>', "", html)
    return re.sub(r'<a href="\.\./[^>]*>(.*?)</a>', r"\1", html)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    subprocess.run([*FARM, "init"], cwd=folder, check=True)
    (folder / "devices/host.yaml").write_text("boards: {here: {type: host, regression: fail}}\n")
    for _ in range(GOOD_NIGHTS):
        subprocess.run([*FARM, "run"], cwd=folder)
    add_layer(folder / "suites/models/blocks.onnx")
    if subprocess.run([*FARM, "run"], cwd=folder).returncode != 1:
        sys.exit("the heavier model should have failed")
    page = max(folder.glob("reports/2*/index.html"))
    EXAMPLE.mkdir(exist_ok=True)
    # The page alone: with its record, it would join the history of whoever runs the farm here.
    (EXAMPLE / page.name).write_text(without_other_pages(page.read_text("utf-8")), "utf-8")

with sync_playwright() as playwright:
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    tab = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    tab.goto((EXAMPLE / page.name).absolute().as_uri())
    tab.screenshot(path=ROOT / "docs" / "report.png")
