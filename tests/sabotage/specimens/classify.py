import numpy as np


def outputs(n):
    scores = np.linspace(0.001, 0.02, 12)
    scores[[3, 8][n]] = 0.9
    return {"scores": scores[None]}
