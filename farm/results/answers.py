"""What a model answered: for one input, on a labelled set, and against another model."""

from typing import Any

from pydantic import ConfigDict

from farm.results.base import Record


class Prediction(Record):
    model_config = ConfigDict(frozen=False)  # runtimes in other packages may fill one in step by step

    index: int | None = None
    label: str | None = None
    score: float | None = None


class Box(Record):
    """`box` is x0, y0, x1, y1, in the photo's pixels."""

    index: int | None = None
    label: str | None = None
    score: float | None = None
    box: tuple[float, float, float, float]


class OutputSummary(Record):
    """One output tensor, dequantised."""

    name: str
    dtype: str
    shape: list[int] | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    step: float | None = None  # of its quantisation
    peak_score: float | None = None  # where the output holds scores beside box coordinates
    sketch: list[float] = []  # enough to tell how far a later output is from this one


class InputResult(Record):
    name: str
    topk: list[Prediction] = []
    tied_top1: list[int] = []  # every class that shares the best score, when several do
    thumbnail: str | None = None
    output_hash: str | None = None
    outputs: list[OutputSummary] = []
    score: float | None = None  # what `expect.score` is held against
    size: tuple[int, int] | None = None  # the photo's width and height
    boxes: list[Box] = []
    threshold: float | None = None  # the score from which `boxes` were kept
    missed: list[Box] = []  # boxes that were expected, and not found
    details: dict[str, Any] = {}  # the result of a task from another package


class Mistake(Record):
    name: str
    expected: Prediction
    got: Prediction | None
    thumbnail: str | None = None


class AccuracyResult(Record):
    images: int
    top1: float
    top5: float | None
    top1_interval: tuple[float, float]
    top5_interval: tuple[float, float] | None
    reference_top1: float | None = None
    drop: float | None = None
    wrong: int = 0
    mistakes: list[Mistake] = []  # the first few of them


class DatasetResult(Record):
    """A labelled set whose figures are among the case's metrics."""

    samples: int
    worst: list[InputResult] = []  # the worst first
    reference_map: float | None = None


class Agreement(Record):
    top1_same: bool | None = None
    topk_overlap: float | None = None
    cosine: float | None = None
    max_abs_error: float | None = None
    box_match: float | None = None  # the share of boxes that both sides found
