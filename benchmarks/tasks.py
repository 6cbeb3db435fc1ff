"""A labelled set of 1000 photos beside one of 100, for masks, poses, text and embeddings."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.workspace import Workspace
from tests.tasks.more import painted

FEW, MANY = 100, 1000

# As in COCO, a photo is 512 by 384 and has 7 labelled outlines. About 60 masks are found in each.
SETS = {
    "class maps": (partial(painted.segment, scale=8), {"miou": {"min": 0.9}}),
    "instance masks": (partial(painted.masks, scale=8, clutter=6), {"mask_map": {"min": 0.4}}),
    "poses": (painted.pose, {"keypoint_map": {"min": 0.9}}),
    "text": (painted.text, {"cer": {"max": 0.01}}),
    "embeddings": (painted.embed, {"recall_at_1": {"min": 0.9}}),
}


def figures(tmp: Path, few: int = FEW, many: int = MANY) -> list[Figure]:
    def cost(name, count):
        (paint, limits), ws = SETS[name], Workspace(tmp / f"{name}-{count}")
        benchmark = paint(ws.root / "suites", count)
        benchmark["expect"]["metrics"] = limits
        ws.suite(m={**benchmark, "regression": "off", "targets": "b"})
        return cost_of([*FARM, "run"], ws.root)

    found = []
    for name in SETS:
        small, large = cost(name, few), cost(name, many)
        found += [
            Figure(f"{name}: seconds for {few} photos", small.seconds),
            Figure(f"{name}: time for {many}, as a multiple", large.seconds / small.seconds, most=11),
            Figure(f"{name}: peak MB for {few} photos", small.peak_mb),
            Figure(f"{name}: memory for {many}, as a multiple", large.peak_mb / small.peak_mb, most=1.2),
        ]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
