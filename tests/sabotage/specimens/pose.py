import numpy as np


def outputs(n):
    """MoveNet's 17 points, each a y, an x and a score."""
    points = np.random.default_rng(n).uniform(0.1, 0.9, (17, 2))
    return {"keypoints": np.column_stack([points, np.full(17, 0.9)])[None, None]}
