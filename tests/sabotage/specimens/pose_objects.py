"""YOLO's poses. Both photos have the same box, so only the points tell them apart."""

import numpy as np

TASK = "pose"
ROWS = {"stale"}


def outputs(n):
    rows = np.tile([16, 16, 4, 4, 0.01, *[16, 16, 0.1] * 17], (21, 1))
    points = np.column_stack([np.random.default_rng(n).uniform(2, 30, (17, 2)), np.full(17, 0.9)])
    rows[9] = 16, 16, 28, 28, 0.95, *points.ravel()
    return {"output0": rows.T[None]}
