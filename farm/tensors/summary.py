"""An output in a few figures, and whether two such summaries are of materially different outputs."""

import math
from collections.abc import Sequence

import numpy as np

from farm.results import OutputSummary
from farm.tensors.agreement import in_order_of, same_shape, score_rows
from farm.tensors.raw import Tensor

SKETCH_SIZE = 32
# Another kernel or thread count moves an int8 network by a few percent, and a float one by far less.
MATERIAL = 0.1
SCORE_NOISE = 0.03  # between values that all lie within 0 to 1
_PEAK_NOISE = 0.2
_FLOAT_NOISE = 1e-6


def summarise(tensor: Tensor) -> OutputSummary:
    raw = tensor.raw()
    summary = OutputSummary(name=tensor.name, dtype=tensor.dtype, shape=list(raw.shape), step=tensor.scale)
    if not (raw.size and tensor.is_finite()):
        return summary
    low, high = tensor.extremes()
    mean = sum(float(block.sum()) for block in tensor.blocks()) / raw.size
    spread = sum(float(np.square(block - mean).sum()) for block in tensor.blocks()) / raw.size
    rows = score_rows(tensor)
    figures = {"min": low, "max": high, "mean": mean, "std": math.sqrt(spread)}
    return summary.model_copy(
        update=figures | {"sketch": _sketch(tensor, raw.size), "peak_score": rows and rows.peak}
    )


def _sketch(tensor: Tensor, count: int) -> list[float]:
    """A count sketch: the distance between two estimates the L2 distance between their tensors.

    Stored runs are compared by it, so the signs come from a generator whose stream numpy keeps fixed.
    """
    sums, random = np.zeros(SKETCH_SIZE), np.random.RandomState(0)
    for block in tensor.blocks():
        if count > SKETCH_SIZE:
            signs = np.unpackbits(np.frombuffer(random.bytes(block.size // 8 + 1), np.uint8))[: block.size]
            block *= signs.astype(np.int8) * 2 - 1
        sums += np.pad(block, (0, -block.size % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE).sum(axis=0)
    return [float(f"{value:.4g}") for value in sums[:count]]


def outputs_changed(old: Sequence[OutputSummary], new: Sequence[OutputSummary]) -> str | None:
    if len(old) != len(new):
        return f"from {len(old)} outputs to {len(new)}"
    for position, (was, now) in enumerate(zip(in_order_of(new, old), new, strict=True)):
        if change := _change(was, now):
            return f"output '{now.name or position}' {change}"
    return None


def _change(was: OutputSummary, now: OutputSummary) -> str | None:
    count = math.prod(now.shape or ())
    if not same_shape(was.shape or (), now.shape or ()):
        return f"from shape {was.shape} to {now.shape}"
    if was.max is not None and now.max is None:
        return "now holds NaN or infinity"
    if not (was.sketch and len(was.sketch) == len(now.sketch)):
        return None
    peaks = was.peak_score, now.peak_score
    if peaks[0] is not None and peaks[1] is not None and abs(peaks[0] - peaks[1]) > _PEAK_NOISE:
        return f"from a best score of {peaks[0]:.3g} to {peaks[1]:.3g}"
    gap = math.dist(was.sketch, now.sketch)
    norm = max(math.hypot(side.mean or 0, side.std or 0) for side in (was, now)) * math.sqrt(count)
    are_scores = all((side.min or 0) >= 0 and (side.max or 0) <= 1 for side in (was, now))
    # Rounding may move every value by a step, but a large output of scores is nearly all zeros.
    step = max(was.step or 0, now.step or 0, _FLOAT_NOISE)
    noise = max(SCORE_NOISE, 1.5 * step) if are_scores else 1.01 * step * math.sqrt(count)
    if gap <= max(MATERIAL * norm, noise):
        return None
    if count == 1:
        return f"from {was.sketch[0]:.3g} to {now.sketch[0]:.3g}"
    return f"by about {gap / norm:.0%} (its highest value was {was.max:.3g}, and is {now.max:.3g})"
