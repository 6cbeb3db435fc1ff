import numpy as np

HARMLESS = {"scaled"}


def outputs(n):
    """Scores for three classes at each of 16 by 16 cells."""
    classes = np.zeros((16, 16), int)
    classes[2 + 8 * n : 7 + 8 * n, 1:12] = 1
    classes[9 - 8 * n : 15 - 8 * n, 10:16] = 2
    return {"logits": (np.eye(3)[classes] * 7.5 - 2.25).transpose(2, 0, 1)[None]}
