"""Where in its graph a model's answer leaves its reference."""

from typing import Literal

from farm.results.base import Record

Cause = Literal["weights", "layer", "fusion", "input", "spread"]

# Signal-to-noise ratios are clamped to this, so that equal tensors and NaN have a figure in JSON.
MOST_DB = 100.0


class LayerError(Record):
    """A layer's signal-to-noise ratio against the reference. Higher is better."""

    name: str
    op: str
    local_db: float | None = None  # alone: both sides were given the same inputs
    whole_db: float | None = None  # with the error of every layer before it


class SuspectRange(Record):
    """The values that the suspect should give, beside those that its quantised output can hold."""

    low: float | None = None
    high: float | None = None
    scale: float | None = None
    zero_point: int | None = None
    holds: tuple[float, float] | None = None
    clipped: float | None = None  # the share of its values at or past the ends of `holds`


class Explanation(Record):
    id: str = ""
    suspect: str | None = None
    cause: Cause | None = None
    layers: list[LayerError] = []
    summary: str = ""
    advice: list[str] = []
    looked_inside: bool = True  # if not, `summary` says why
    compared: str = ""  # which two things, in words
    inputs: list[str] = []
    output_db: float | None = None
    range: SuspectRange | None = None
    launches: int = 0  # on the board
    notes: list[str] = []
