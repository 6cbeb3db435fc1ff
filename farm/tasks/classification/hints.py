"""What a wrong class suggests. It is only ever said, never corrected."""

from collections.abc import Iterator
from dataclasses import replace

from farm.config.answers import TaskSettings
from farm.tasks.classification.ranking import WIDEST_FAIR_TIE, Ranking
from farm.tensors.raw import Tensor

_OTHER_SIGN = {"int8": "uint8", "uint8": "int8"}
# Among fewer classes, most misses are by one, and the other sign often lands on the right class.
_ENOUGH_CLASSES = 5


def hints(
    settings: TaskSettings, expected: int | None, ranking: Ranking, tensor: Tensor | None
) -> Iterator[str]:
    best, offset = ranking.ranked[0], settings.label_offset
    if expected is None:
        if not best.label:
            yield "give `labels`, so that a class can be named"
        return
    indices = [expected, *(item.index for item in ranking.ranked if item.index is not None)]
    telling = (ranking.classes or max(indices) + 1) >= _ENOUGH_CLASSES
    if ranking.is_flat or len(ranking.tied_best) > WIDEST_FAIR_TIE:
        yield "too many classes tie for any to count"
    elif telling and best.index is not None and abs(best.index - expected) == 1:
        yield f"off by one, which suggests label_offset: {offset + best.index - expected}"
    if telling and tensor and (other := _OTHER_SIGN.get(tensor.dtype)) and not _sums_to_one(tensor):
        flipped = Ranking.of_tensor(replace(tensor, dtype=other), offset=offset, softmax=False, labels=None)
        if flipped.within(str(expected), 1):
            yield f"it is right with the other sign: the output looks like {other}, so set output.dtype"
    elif not tensor and _looks_like_small_negatives(settings, ranking):
        yield "scores near 255 look like int8 read as uint8: check the output's sign (output.dtype)"


def _sums_to_one(tensor: Tensor) -> bool:
    """Probabilities that add up were read with the right sign."""
    return tensor.extremes()[0] >= 0 and abs(sum(block.sum() for block in tensor.blocks()) - 1) < 0.1


def _looks_like_small_negatives(settings: TaskSettings, ranking: Ranking) -> bool:
    output = settings.output
    raw = [(item.score or 0) / (output.scale or 1) + (output.zero_point or 0) for item in ranking.topk]
    return len(raw) > 2 and all(200 <= value < 255.5 and abs(value - round(value)) < 1e-3 for value in raw)
