"""A detector that picks its own boxes, so that nothing on the host merges a box with its double."""

import numpy as np

TASK = "detect"
KEYS = {"detect": {"decoder": "yolov8", "end_to_end": True, "coordinates": "pixels"}}
ROWS = {"doubled"}


def outputs(n):
    rows = np.zeros((10, 6))
    rows[:3] = [(2 + 10 * kind, 3 + 14 * n, 10 + 10 * kind, 13 + 14 * n, 0.95, kind) for kind in range(3)]
    return {"output0": rows[None]}
