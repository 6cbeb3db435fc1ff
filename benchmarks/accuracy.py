"""An accuracy run of 1000 photos beside one of 100, with ONNX Runtime over ssh."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.figure import Figure, conclude, cost_of
from farm.demo.tiny import COLOURS
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import TINY, Workspace

FEW, MANY = 100, 1000


def figures(tmp: Path) -> list[Figure]:
    ws, random = Workspace(tmp / "workspace"), np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (ws.root / "suites/set" / name).mkdir(parents=True)
        for number in range(MANY // len(COLOURS)):
            pixels = random.normal(colour, 20, (375, 500, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(ws.root / "suites/set" / name / f"{number}.jpg")
    costs = []
    with OpenSsh(tmp / "board") as board:
        ws.boards(b={"type": "linux", "tools": {"onnxruntime": sys.executable}, **board.inventory})
        for count in (FEW, MANY):
            accuracy = {"dataset": "set", "limit": count, "min_top1": 0.99}
            ws.suite(m={**TINY, "expect": {"accuracy": accuracy}, "regression": "off", "targets": "b"})
            costs.append(cost_of([*FARM, "run"], ws.root))
    few, many = costs
    return [
        Figure(f"seconds for {FEW} photos", few.seconds),
        Figure(f"time for {MANY}, as a multiple", many.seconds / few.seconds, most=11),
        Figure(f"peak MB for {FEW} photos", few.peak_mb),
        Figure(f"memory for {MANY}, as a multiple", many.peak_mb / few.peak_mb, most=1.2),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
