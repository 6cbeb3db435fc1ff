"""What a model answered: for one input, on a labelled set, and against another model."""

from typing import Any, Literal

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


# `missed` is in the label or the reference alone, and `false` in the answer alone.
Role = Literal["found", "missed", "false"]


class Mark(Record):
    """A shape on a photo. `at` is x, y for a point, and x0, y0, x1, y1 for a box or a line, in its pixels."""

    shape: Literal["box", "point", "line"] = "box"
    at: list[float] = []  # empty for something that was expected anywhere
    role: Role = "found"
    name: str = ""  # a mark with a name is numbered and listed
    score: float | None = None


class Span(Record):
    text: str
    role: Role = "found"


class Picture(Record):
    """One input's part of a page, in terms that belong to no task. Marks need the input's `size`."""

    summary: str = ""  # the answer in a few words
    facts: dict[str, str] = {}
    marks: list[Mark] = []
    overlay: str | None = None  # a PNG with transparency, stretched over the photo
    legend: dict[str, str] = {}  # the overlay's colours, as #rrggbb, by what they mean
    texts: dict[str, list[Span]] = {}  # by title
    rankings: dict[str, list[Prediction]] = {}  # by title
    beside: str | None = None  # a second photo


class InputResult(Record):
    name: str
    topk: list[Prediction] = []
    tied_top1: list[int] = []  # every class that shares the best score, when several do
    thumbnail: str | None = None
    output_hash: str | None = None
    unsteady: str | None = None  # how the answer of a later launch differed
    outputs: list[OutputSummary] = []
    reference_outputs: list[OutputSummary] = []  # of a tensor task's reference, with no sketches
    score: float | None = None  # what `expect.score` is held against
    size: tuple[int, int] | None = None  # the photo's width and height
    boxes: list[Box] = []
    threshold: float | None = None  # the score from which `boxes` were kept
    missed: list[Box] = []  # boxes that were expected, and not found
    details: dict[str, Any] = {}  # what any other task keeps of its result
    picture: Picture | None = None  # what is drawn, beyond what the fields above give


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
    reference: dict[str, float] = {}  # the reference model's figures on the same inputs
    reference_map: float | None = None
    content_hash: str | None = None  # of its inputs and labels


class Agreement(Record):
    top1_same: bool | None = None
    topk_overlap: float | None = None
    cosine: float | None = None
    max_abs_error: float | None = None
    box_match: float | None = None  # the share of boxes that both sides found
    share: float | None = None  # the same for pixels, points or characters
