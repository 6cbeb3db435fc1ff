"""What every decoder is given and hands back, and the readings that several of them share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.config.detect import Detect
from farm.errors import CaseFailure
from farm.tensors.raw import Tensor

Array = NDArray[Any]

# Quantisation can put a probability a little outside 0 to 1.
_ROUNDING = 0.05
# A coordinate of a box that runs off the picture is a little over 1, but far from a size in pixels.
SURELY_FRACTIONS, SURELY_PIXELS = 2, 8
_USELESS_STEP = 0.5  # for a score
OWN_DECODER = "check detect.decoder, or decode this head yourself with `decoder: FILE.py:NAME`"


@dataclass(frozen=True)
class Context:
    settings: Detect
    size: tuple[int, int]  # the model's input: height and width
    threshold: float
    label_counts: tuple[int, ...] = ()  # with and without a background entry
    roles: Sequence[str | None] = ()  # of each output, where the model file says

    @property
    def class_counts(self) -> tuple[int, ...]:
        return (self.settings.classes,) if self.settings.classes else self.label_counts

    def are_logits(self, low: float, high: float) -> bool:
        """Among thousands of cells, logits never all lie within 0 to 1."""
        outside = low < -_ROUNDING or high > 1 + _ROUNDING
        if self.settings.scores == "probabilities" and outside:
            raise CaseFailure(
                f"the scores run from {low:.3g} to {high:.3g}, so they are not probabilities; "
                "check detect.scores, detect.layout and detect.classes"
            )
        return outside if self.settings.scores is None else self.settings.scores != "probabilities"

    def raw_threshold(self, logits: bool) -> float:
        """The threshold as a logit where the scores are, so that only what passes needs a sigmoid."""
        chance = min(max(self.threshold, 1e-9), 1 - 1e-9)
        return float(np.log(chance / (1 - chance))) if logits else chance

    def in_pixels(self, corners: Array, largest: float | None = None) -> Array:
        """`largest` is the greatest coordinate in the whole output, where that tells more than these do."""
        unit = self.settings.coordinates
        if unit is None and corners.size:
            largest = float(np.abs(corners).max()) if largest is None else largest
            if SURELY_FRACTIONS < largest < SURELY_PIXELS:
                raise ambiguous(
                    f"coordinates of up to {largest:.3g} could be pixels or fractions", "coordinates"
                )
            unit = "fractions" if largest <= SURELY_FRACTIONS else "pixels"
        height, width = self.size
        return corners * (width, height, width, height) if unit == "fractions" else corners


@dataclass(frozen=True)
class Candidates:
    """Boxes at or over the threshold: x0, y0, x1, y1 in the input's pixels."""

    corners: Array
    scores: Array
    classes: Array
    class_count: int | None = None
    final: bool = False  # the model has removed overlapping boxes itself
    extras: Array | None = None  # what follows each box in a table, such as mask weights or keypoints
    cells: Array | None = None  # each box's place in split yolov8 maps: finest stride first, row by row

    def chosen(self, order: Array) -> "Candidates":
        columns: dict[str, Any] = {
            key: value for key, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **{key: column[order] for key, column in columns.items()})

    @classmethod
    def scored(cls, corners: Array, chances: Array, *, objectness: bool) -> "Candidates":
        """Each box takes its best class. With `objectness`, the first column scales the others."""
        chances = chances[:, 1:] * chances[:, :1] if objectness else chances
        return cls(corners, chances.max(1), chances.argmax(1), chances.shape[1])

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        columns = zip(*((part.corners, part.scores, part.classes) for part in parts), strict=True)
        corners, scores, classes = map(np.concatenate, columns)
        cells = [part.cells for part in parts if part.cells is not None]
        return cls(
            corners, scores, classes, parts[0].class_count, cells=np.concatenate(cells) if cells else None
        )


def ambiguous(what: str, setting: str) -> CaseFailure:
    return CaseFailure(what, advice=f"set detect.{setting}")


def sigmoid(values: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.clip(values, -60, 60))))


def softmax(values: Array) -> Array:
    powers = np.exp(values - values.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def corners_of(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def is_whole(values: Array) -> bool:
    return bool((np.abs(values - np.rint(values)) < 0.01).all())


def are_scores(values: Array) -> bool:
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def without_batch(tensor: Tensor, rank: int) -> Array:
    """The raw values, less leading sides of 1."""
    raw = tensor.raw()
    while raw.ndim > rank and raw.shape[0] == 1:
        raw = raw[0]
    return raw


def not_of(decoder: str, outputs: Sequence[Tensor], wanted: str) -> CaseFailure:
    shapes = ", ".join(str(list(tensor.raw().shape)) for tensor in outputs[:12])
    unshaped = any(tensor.shape is None for tensor in outputs)
    fix = "set output.shape, or have the tool save .npy files" if unshaped else OWN_DECODER
    return CaseFailure(f"{decoder} takes {wanted}, and the outputs are {shapes}", advice=fix)


def require_fine_step(tensor: Tensor, scores: Array) -> None:
    """Refuse a table whose scores were rounded away, because they share a scale with pixels."""
    step = tensor.scale or 0
    if not step and len(np.unique(scores)) <= 3:
        # A model that dequantises its own output shows its step only in the values.
        levels = np.unique(tensor.raw()).astype(float)
        if 8 <= len(levels) <= 256:
            steps = (levels - levels[0]) / (gap := np.diff(levels).min())
            is_quantised = is_whole(steps) and steps[-1] < 255.5 and (steps[-1] > 250 or not is_whole(gap))
            step = gap if is_quantised else 0
    if step >= _USELESS_STEP:
        raise CaseFailure(
            f"the output's quantisation step of {step:.3g} cannot hold a score, which runs from 0 to 1",
            evidence=["its boxes and its scores share one scale"],
            advice="export the model with split heads, or with boxes as fractions of the input",
        )


def grid_boxes(values: Array, cells: Array, strides: Array | int) -> Array:
    """The corners of YOLOX's boxes, which are an offset from their cell and a logarithm of their size."""
    return corners_of((values[:, :2] + cells) * strides, np.exp(np.minimum(values[:, 2:4], 20)) * strides)
