import numpy as np

KEYS = {"detect": {"decoder": "yolov8", "coordinates": "pixels"}}
HARMLESS = {"doubled"}  # NMS merges the doubles


def outputs(n):
    """Three objects among 21 candidates, each a centre, a size and three classes' scores."""
    rows = np.tile([16, 16, 4, 4, 0.01, 0.02, 0.01], (21, 1))
    for kind, place in enumerate((0, 9, 20)):
        rows[place, :4] = 6 + 10 * kind, 8 + 14 * n, 8, 10
        rows[place, 4 + kind] = 0.95
    return {"output0": rows.T[None]}
