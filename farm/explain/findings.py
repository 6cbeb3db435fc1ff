"""A layer's measured errors, and the words for what they show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from farm.errors import FarmError
from farm.explain.graph import Array, Grid
from farm.results import Check
from farm.results.checks import first_few
from farm.results.explanations import MOST_DB, Cause, Explanation, LayerError, SuspectRange

FAULTY_DB = 20.0  # an error a tenth the size of the signal
ROUNDING_STEPS = 2  # healthy kernels and weights are within one
_NOTABLY_CLIPPED = 0.001
_LITTLE_OF_THE_RANGE = 0.25
_MOST_LISTED = 3


def decibels(wanted: Array, got: Array) -> float:
    """The signal-to-noise ratio. An infinity or NaN is no error only where both sides have it."""
    if wanted.size != got.size:
        return -MOST_DB
    signal, other = wanted.astype(np.float64).ravel(), got.astype(np.float64).ravel()
    if not (finite := np.isfinite(signal) & np.isfinite(other)).all():
        if not np.array_equal(signal[~finite], other[~finite], equal_nan=True):
            return -MOST_DB
        signal, other = signal[finite], other[finite]
    other -= signal
    power, noise = float(signal @ signal), float(other @ other)
    if not (power and noise):
        return -MOST_DB if noise else MOST_DB
    return max(-MOST_DB, min(MOST_DB, 10 * math.log10(power / noise)))


def steps_apart(wanted: Array, got: Array, grid: Grid | None) -> float | None:
    """The largest error of real values, in steps of the grid."""
    if not grid or wanted.size != got.size:
        return None
    return round(float(np.abs(wanted.ravel() - got.ravel()).max(initial=0)) / grid.scale, 2)


def range_of(wanted: Array, grid: Grid | None) -> SuspectRange:
    values = wanted[np.isfinite(wanted)]
    if not values.size:
        return SuspectRange()
    ends = SuspectRange(low=float(values.min()), high=float(values.max()))
    if not grid:
        return ends
    low, high = grid.holds
    clipped = values > high - grid.scale / 2
    if low < 0:  # a range that starts at 0 is a Relu's, whose zeros lose nothing
        clipped |= values < low + grid.scale / 2
    facts = {"scale": grid.scale, "zero_point": grid.zero_point, "holds": grid.holds}
    return ends.model_copy(update=facts | {"clipped": float(clipped.mean())})


@dataclass(frozen=True)
class Measured:
    name: str
    op: str
    local_db: float | None
    whole_db: float | None
    steps: float | None = None  # its largest error when run alone
    range: SuspectRange | None = None

    @property
    def title(self) -> str:
        return f"{self.op} '{self.name}'".strip()

    @property
    def local(self) -> float:
        """For ranking: what was not measured is not accused."""
        return MOST_DB if self.local_db is None else self.local_db

    @property
    def error_text(self) -> str:
        steps = f", up to {self.steps:.0f} steps" if self.steps and self.steps > ROUNDING_STEPS else ""
        return f"{self.local:.1f} dB{steps}"

    def rounded(self) -> "Measured":
        local, whole = (None if db is None else round(db, 2) for db in (self.local_db, self.whole_db))
        return replace(self, local_db=local, whole_db=whole)


def explained(
    layers: Sequence[Measured], cause: Cause | None, suspect: Measured | None, summary: str, *advice: str
) -> Explanation:
    return Explanation(
        suspect=suspect.name if suspect else None,
        cause=cause,
        layers=[
            LayerError(name=each.name, op=each.op, local_db=each.local_db, whole_db=each.whole_db)
            for each in map(Measured.rounded, layers)
        ],
        summary=summary,
        advice=list(advice),
        range=suspect.range if suspect else None,
    )


def unseen(error: FarmError) -> Explanation:
    """For a model that could not be looked into."""
    return Explanation(summary=str(error), looked_inside=False)


def verdict_check(explanation: Explanation) -> Check:
    passed = False if explanation.cause else True if explanation.looked_inside else None
    return Check(name="layers", passed=passed, kind="answer", detail=None if passed else explanation.summary)


def other_suspects(accused: Sequence[Measured], suspect: Measured) -> list[str]:
    """A note on the other layers that are wrong alone, if there are any."""
    others = sorted((layer for layer in accused if layer is not suspect), key=lambda layer: layer.local)
    listed = first_few([f"{layer.title} ({layer.error_text})" for layer in others], _MOST_LISTED)
    return [f"Also wrong alone: {', '.join(listed)}."] if others else []


def badly_quantised(layers: Sequence[Measured], suspect: Measured) -> Explanation:
    """The explanation for a layer, or an input, that quantising made wrong by itself."""
    is_input = suspect.op == "Input"
    summary = (
        f"the input '{suspect.name}' is wrong before any layer runs ({suspect.error_text})"
        if is_input
        else f"{suspect.title} is wrong even on the reference's inputs ({suspect.error_text})"
    )
    advice = []
    seen = suspect.range or SuspectRange()
    if seen.holds and seen.low is not None and seen.high is not None:
        least, most = seen.holds
        ranges = f"reach {seen.low:.3g} to {seen.high:.3g}, and it holds {least:.3g} to {most:.3g}"
        if seen.clipped and seen.clipped >= _NOTABLY_CLIPPED:
            summary += f": {seen.clipped:.1%} of its values are clipped"
            advice.append(f"Calibrate on data like this input: the values {ranges}.")
        elif seen.high - seen.low < _LITTLE_OF_THE_RANGE * (most - least):
            summary += ": its scale is too coarse"
            advice.append(f"Calibrate without outliers, or by percentile: the values only {ranges}.")
    if is_input:
        advice.insert(0, "Compare the two sides' preprocessing: channel order, mean, std, layout and crop.")
        return explained(layers, "input", suspect, summary, *advice)
    advice = advice or ["Compare its zero point, its activation and its attributes with the reference's."]
    advice.append(f"Keep '{suspect.name}' in float or in 16 bits, or quantise its weights by channel.")
    return explained(layers, "layer", suspect, summary, *advice)


def spread(layers: Sequence[Measured], *advice: str) -> Explanation:
    """The explanation for outputs that differ although every layer is near enough alone."""
    summary = "no single layer is at fault"
    least: float | None = None
    falls = []
    for layer in layers:
        # Against the least so far, since a side branch would make its neighbour look like a fall.
        if layer.whole_db is not None and layer.whole_db < (MOST_DB if least is None else least):
            falls.append((min(least or MOST_DB, 2 * FAULTY_DB) - layer.whole_db, least, layer))
            least = layer.whole_db
    if falls:
        _, before, layer = max(falls, key=lambda fall: fall[0])
        start = "" if before is None else f"from {before:.0f} "
        summary += f"; the error grows most at {layer.title} ({start}to {layer.whole_db:.0f} dB)"
    return explained(layers, "spread", None, summary, *advice)


SPREAD_BY_QUANTISING = (
    "Keep the layers up to where the error grows in float or in 16 bits.",
    "Quantise the weights by channel, calibrate on more data, or train with quantisation.",
)
