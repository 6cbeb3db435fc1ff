"""Tasks in process, on photos and tensors that a test makes."""

from dataclasses import replace

import numpy as np
from PIL import Image

from farm.config.answers import Accuracy, Reference
from farm.config.inputs import Sample
from farm.results import InputResult
from tests.tasks.more.painted import saved
from tests.tasks.support import outcome_of, tensor


def photo(path, width=64, height=48):
    return Sample.of(saved(Image.new("RGB", (width, height), "grey"), path))


def quantised(values, name=""):
    values = np.asarray(values, float)
    scale = np.abs(values).max() / 120
    return replace(tensor(np.rint(values / scale) + 3, "int8", name), scale=scale, zero_point=3)


def scored(task, answers, dataset, **keys):
    """The scorer, after it was given each input's outputs. `answers` may be a function of the sample."""
    scorer = task.scorer(Accuracy(dataset=dataset, **keys))
    listed = map(answers, scorer.samples) if callable(answers) else answers
    for sample, outputs in zip(scorer.samples, listed, strict=True):
        scorer.add(outcome_of(task, *outputs, sample=sample))
    return scorer


def against_reference(task, ours, theirs, **limits):
    return task.compare(task, [(ours, theirs)], Reference(runtime="onnxruntime", **limits))


def stored(task, outcome):
    """As a later run reads it."""
    return InputResult.model_validate_json(task.record(outcome).model_dump_json())


def verdicts(task, ours, theirs):
    """Whether they agree: against a reference, in `compare`, as stored answers, and against a golden file."""
    golden = task.restored(theirs.sample, stored(task, theirs))
    return {
        against_reference(task, ours, theirs).agree,
        task.compare(task, [(ours, theirs)]).agree,
        task.changed(stored(task, theirs), stored(task, ours)) is None,
        against_reference(task, ours, golden).agree,
    }


class Kept(dict):
    """Stands in for a run's folder."""

    def __call__(self, item):
        self[name := str(len(self))] = item
        return name


def yolo_table(objects, classes, size=64):
    """YOLOv8's fused table, from rows of x0, y0, x1, y1, score, class and the values after them."""
    cells = sum((size // stride) ** 2 for stride in (8, 16, 32))
    table = np.zeros((cells, 4 + classes + len(objects[0]) - 6))
    table[:, :2], table[:, 2:4] = np.linspace(1, size - 1, cells)[:, None], 9
    for at, (x0, y0, x1, y1, score, index, *more) in enumerate(objects):
        table[at] = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0, *np.eye(classes)[index] * score, *more]
    return table.T[None]


def yolo_maps(box, classes, more, size=96):
    """For each stride: 64 bins, the classes' logits and the extras. One box of class 0 is at stride 16."""
    heads = []
    for stride in (8, 16, 32):
        bins, logits, extras = (np.zeros((size // stride,) * 2 + (n,)) for n in (64, classes, len(more)))
        logits -= 12
        if stride == 16:
            centre = np.array([3.5, 2.5])  # column 3, row 2
            distances = np.r_[centre - np.divide(box[:2], 16), np.divide(box[2:], 16) - centre]
            bins[2, 3] = 30 * np.eye(16)[np.rint(distances).astype(int)].ravel()
            logits[2, 3, 0], extras[2, 3] = 3, more
        heads.append((bins, logits, extras))
    return heads
