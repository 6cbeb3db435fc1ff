"""Every kind of page, from the real commands, with long names and a crowd of boxes."""

import shutil

import pytest

from tests.explain.lab import DelegateLab
from tests.support.browser import open_all, open_page
from tests.support.workspace import CAT, PATTERNS, TINY, Workspace, scripted

NET = "yolov8n_seg_640x640_int8_per_channel_calibrated_on_warehouse_cameras_2026_12"
BOARD = "imx8mp-evk-rack3-shelf2-left-with-heatsink-rev-b"
LOT = "delivery-2026-12-31-second-shipment-from-the-contract-manufacturer"
BOX = r"box (?P<label>\S+) (?P<score>\S+) (?P<x>\d+) (?P<y>\d+) (?P<w>\d+) (?P<h>\d+)"
# The short words that a squeezed column has split over two lines.
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = new Set();
  for (let text; (text = texts.nextNode()); )
    for (const word of text.data.matchAll(/(?<!\\S)[A-Za-z]{2,10}(?!\\S)/g)) {
      const range = new Range();
      range.setStart(text, word.index), range.setEnd(text, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.add(word[0]);
    }
  return [...broken];
}"""
KINDS = ("run", "compare", "accept", "gate", "deploy", "bench", "explain", "diff", "lot", "dashboard")


def pages_of_every_kind(root, benchmarks):
    ws = Workspace(root)
    DelegateLab(explained := Workspace(root / "explained")).explain("block1/sum")
    boxes = "".join(
        f"box forklift_with_a_pallet_{n % 7} 0.9 {n % 10 * 9} {n // 10 * 9} 20 20\n" for n in range(100)
    )
    ws.boards(**{BOARD: ws.local(BOARD)})
    keys = {"parse": PATTERNS | {"box": BOX}, "backend": ["cpu", "npu"], "model": f"{NET}.txt", "inputs": CAT}
    line = ": {input}; cat {model}; [ {backend} = cpu ] || echo on NPU"
    crowd = scripted(line, BOARD, expect={"objects": [{"label": "forklift_with_a_pallet_0"}]}, **keys)
    shipped = scripted("cat {model}", BOARD, model=f"{NET}.txt", deploy=str(root / NET / NET))
    plain = scripted("echo took 2 ms; [ {backend} = cpu ] || echo on NPU", BOARD, backend=["cpu", "npu"])
    ws.suite(**{NET: crowd, f"{NET}_app": shipped}, **{f"{NET}_{n}": plain for n in range(benchmarks)})
    ws.write(f"suites/{NET}.txt", f"took 2.00 ms\n{boxes}")
    shutil.copytree(root / "suites", root / "old/suites")
    before = ws.run("--label", LOT).result["run"]
    ws.write(f"suites/{NET}.txt", f"took 9.00 ms\n{boxes.replace('_0 ', '_9 ')}")
    jobs = {
        "run": (),
        "compare": ("--rounds", 2),
        "accept": (BOARD, "--serial", f"SN-{NET}"[:60], "--lot", LOT[:60]),
        "gate": ("old",),
        "deploy": (),
        "bench": (*(ws.copy(TINY["model"], f"{NET}_{n}.onnx") for n in "ab"), "--input", CAT, "--std", 255),
    }
    runs = {job: ws.job(job, *words).result["run"] for job, words in jobs.items()}
    ws.farm("diff", before, runs["run"])
    ws.farm("lot", LOT[:60])
    return {job: ws.reports / run / "index.html" for job, run in runs.items()} | {
        "explain": next(explained.reports.glob("*/index.html")),
        "diff": next(ws.reports.glob("diffs/*.html")),
        "lot": next(ws.reports.glob("lots/*.html")),
        "dashboard": ws.reports / "index.html",
    }


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return pages_of_every_kind(tmp_path_factory.mktemp("awkward"), benchmarks=2)


@pytest.mark.parametrize("kind", KINDS)
def test_each_page_fits_a_phone_a_desk_and_a_sheet_with_its_words_whole(browser, pages, kind):
    with open_page(pages[kind]) as page:
        open_all(page)
        for media, width in (("screen", 375), ("screen", 1366), ("print", 718)):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, media
            assert page.evaluate(BROKEN_WORDS) == [], (media, width)
