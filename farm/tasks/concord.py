"""Whether two models' raw outputs, for the same inputs, say the same."""

from collections.abc import Sequence
from typing import Any

from farm.results import Agreement
from farm.tasks.values import Concord, Outcome
from farm.tensors.agreement import Distance
from farm.tensors.raw import Tensor
from farm.tensors.summary import SCORE_NOISE

# Relative errors. Quantisation alone can reach the first, but not the second.
_DOUBTFUL, _PLAINLY_WRONG = 0.2, 0.5
_OTHER_DIRECTION = 0.8  # a cosine, for outputs whose scale is not known


def tensor_concord(
    pairs: Sequence[tuple[Outcome[Any], Outcome[Any]]], distances: Sequence[Distance], *, made_up: bool
) -> Concord:
    overall = Distance.worst(distances)
    agreement = Agreement(cosine=overall.cosine, max_abs_error=overall.max_abs_error)
    apart = [
        (pair, distance)
        for pair, distance in zip(pairs, distances, strict=True)
        if not (distance.relative_error <= _DOUBTFUL or _is_score_noise(_tensors(pair), distance))
    ]
    if not apart:
        return Concord(agreement)
    pair, worst = max(apart, key=lambda item: item[1].relative_error)
    about = f" for {pair[0].sample.name}" if len(pairs) > 1 else ""
    said = f"{worst.where or 'the output'}{about} has a relative error of {worst.relative_error:.2g}"
    if made_up:
        return Concord(agreement, doubt=f"{said}, on a made-up input")
    if _scale_unknown(*pair) and worst.cosine >= _OTHER_DIRECTION:
        return Concord(agreement, doubt=f"{said}, but its quantisation is not known; set output.scale")
    if worst.relative_error <= _PLAINLY_WRONG:
        return Concord(agreement, doubt=said)
    return Concord(agreement, differs=said)


def _tensors(pair: Sequence[Outcome[Any]]) -> list[Tensor]:
    return [tensor for outcome in pair for tensor in outcome.answer.outputs if tensor.data]


def _is_score_noise(tensors: Sequence[Tensor], distance: Distance) -> bool:
    """Between two scores near 0, the relative error is large and means nothing."""
    ranges = (tensor.extremes() for tensor in tensors)
    return distance.max_abs_error <= SCORE_NOISE and all(low >= 0 and high <= 1 for low, high in ranges)


def _scale_unknown(one: Outcome[Any], other: Outcome[Any]) -> bool:
    types = [[tensor.dtype for tensor in side.answer.outputs] for side in (one, other)]
    return types[0] != types[1] and any("int" in t.dtype and not t.scale for t in _tensors((one, other)))
