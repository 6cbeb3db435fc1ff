import numpy as np

HARMLESS = {"scaled"}


def outputs(n):
    return {"embedding": np.random.default_rng(n).normal(size=(1, 64))}
