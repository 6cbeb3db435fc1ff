"""YOLO's masks. Both photos have the same box, so only the mask tells them apart."""

import numpy as np

TASK = "segment"
ROWS = {"stale"}


def outputs(n):
    rows = np.tile([16, 16, 4, 4, 0.01, 1, 0.1], (21, 1))
    rows[9, :5] = 16, 16, 28, 28, 0.95
    prototypes = np.full((2, 8, 8), -4.0)
    prototypes[0, 4 * n : 4 * n + 4] = 4
    return {"output0": rows.T[None], "output1": prototypes[None]}
