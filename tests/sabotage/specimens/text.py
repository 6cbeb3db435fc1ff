import numpy as np

KEYS = {"labels": "letters.txt", "task_options": {"blank": "first"}}
FILES = {"letters.txt": "a\nb\nc\nd\n"}
HARMLESS = {"scaled"}


def outputs(n):
    """Eight steps of CTC, in which class 0 is the blank."""
    steps = [[1, 0, 2, 0, 3, 0, 4, 0], [4, 4, 0, 4, 2, 0, 0, 1]][n]
    return {"softmax": (np.eye(5)[steps] * 0.8 + 0.04)[None]}
