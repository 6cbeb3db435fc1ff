"""A labelled set of 1000 photos beside one of 100, classified and detected by ONNX Runtime over ssh."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.blocks import BLOCKS, write_set
from tests.support.boards import OpenSsh
from tests.support.starter_models import COLOURS
from tests.support.workspace import TINY, Workspace

FEW, MANY = 100, 1000

# The goal leaves out pycocotools, which holds every box as a dict. One more run shows its cost.
_WITHOUT_EVALUATOR = """
import farm.cli, farm.tasks.detect.scoring as evaluator
evaluator.mean_average_precision = lambda truth, found: (0.0, 0.0)
farm.cli.main(["run"])
"""


def write_colours(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(count // len(COLOURS)):
            pixels = random.normal(colour, 20, (375, 500, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.jpg")


def figures(tmp: Path, few: int = FEW, many: int = MANY) -> list[Figure]:
    ws = Workspace(tmp / "workspace")
    write_colours(ws.root / "suites/set", many)
    write_set(ws.root / "suites/coco", many)

    def cost(benchmark, accuracy, count, command):
        expect = {"accuracy": accuracy | {"limit": count}}
        ws.suite(m={**benchmark, "expect": expect, "regression": "off", "targets": "b"})
        return cost_of(command, ws.root)

    def growth(task, benchmark, accuracy, command):
        small, large = (cost(benchmark, accuracy, count, command) for count in (few, many))
        return [
            Figure(f"{task}: seconds for {few} photos", small.seconds),
            Figure(f"{task}: time for {many}, as a multiple", large.seconds / small.seconds, most=11),
            Figure(f"{task}: peak MB for {few} photos", small.peak_mb),
            Figure(f"{task}: memory for {many}, as a multiple", large.peak_mb / small.peak_mb, most=1.2),
        ]

    coco = {"dataset": "coco/instances.json", "images": "coco/images"}
    with OpenSsh(tmp / "board") as board:
        ws.boards(b={"type": "linux", "tools": {"onnxruntime": sys.executable}, **board.inventory})
        found = growth("classify", TINY, {"dataset": "set", "min_top1": 0.99}, [*FARM, "run"])
        found += growth("detect", BLOCKS, coco, [sys.executable, "-c", _WITHOUT_EVALUATOR])
        whole = cost(BLOCKS, coco | {"min_map": 0.8}, many, [*FARM, "run"])
    return [
        *found,
        Figure(f"detect: seconds for {many} with the evaluator", whole.seconds),
        Figure(f"detect: peak MB for {many} with the evaluator", whole.peak_mb),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
