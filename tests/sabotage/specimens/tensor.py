import numpy as np


def outputs(n):
    random = np.random.default_rng(n)
    return {"depth": random.normal(2, 1, (1, 6, 8)), "normals": random.normal(0, 1, (1, 3, 6, 8))}
