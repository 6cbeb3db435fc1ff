"""Whether two sides' raw outputs agree."""

from collections.abc import Sequence
from dataclasses import replace

from farm.config.answers import Reference
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo
from farm.results import Agreement, Check
from farm.results.checks import limit_check
from farm.tasks.values import AnswerMatch, Pairs
from farm.tensors.agreement import Distance, distance
from farm.tensors.raw import Tensor
from farm.tensors.summary import MATERIAL, SCORE_NOISE

_QUANTISING = 0.2  # the relative error that it can explain
_SAME_DIRECTION = 0.98  # the cosine of that error, for outputs whose scale is not known


def compare_outputs(
    pairs: Pairs, limits: Reference | None, models: Sequence[ModelInfo | None], extra_classes: int
) -> AnswerMatch:
    """`extra_classes` is how many more leading values our side has, such as a background class."""
    measured = []
    for ours, theirs in pairs:
        try:
            apart = distance(ours.answer.outputs, theirs.answer.outputs, extra_classes=extra_classes)
        except CaseFailure as failure:
            return AnswerMatch(False, str(failure), ours.sample.name)
        measured.append(replace(apart, input=ours.sample.name))
    worst = Distance.worst(measured)
    figures = Agreement(cosine=worst.cosine, max_abs_error=worst.max_abs_error)
    if limits:
        checks = _limit_checks(worst, limits, len(pairs))
        why = next((check.detail for check in checks if not check.passed), None)
        return AnswerMatch(not why, why, worst.input, figures, checks)
    unscaled = False
    for apart, (ours, theirs) in sorted(zip(measured, pairs, strict=True), key=lambda one: one[0].cosine):
        sides = ours.answer.outputs, theirs.answer.outputs
        if _is_rounding(apart, [tensor for side in sides for tensor in side if tensor.data], models):
            continue
        if scale_unknown(*sides) and apart.cosine >= _SAME_DIRECTION:
            unscaled = True
            continue
        said = f"{_subject(apart, len(pairs))} has a relative error of {apart.relative_error:.2g}"
        return AnswerMatch(False, said, apart.input, figures)
    if unscaled:
        return AnswerMatch(None, "an output's quantisation is not known; set output.scale", figures=figures)
    return AnswerMatch(True, figures=figures)


def _subject(apart: Distance, inputs: int) -> str:
    return (apart.where or "the output") + (f" for {apart.input}" if inputs > 1 else "")


def _limit_checks(worst: Distance, limits: Reference, inputs: int) -> list[Check]:
    if limits.exact:
        what = "the largest difference from the reference"
        return [limit_check("exact", worst.max_abs_error, "max", 0, what)]
    what = "the relative error" + (f" of {_subject(worst, inputs)}" if worst.where or inputs > 1 else "")
    error = limit_check("max_error", worst.relative_error, "max", limits.max_error, what)
    cosine = limit_check("min_cosine", worst.cosine, "min", limits.min_cosine, "the cosine")
    if error.passed or cosine.passed:
        return [error, cosine]
    one_reason = {"detail": error.detail, "evidence": [cosine.detail]}
    return [check.model_copy(update=one_reason) for check in (error, cosine)]


def _is_rounding(apart: Distance, tensors: Sequence[Tensor], models: Sequence[ModelInfo | None]) -> bool:
    are_floats = all("float" in tensor.dtype for tensor in tensors) and all(
        model and model.precision in ("fp32", "fp16") for model in models
    )
    # Between two scores near 0, the relative error is large and means nothing.
    return apart.relative_error <= (MATERIAL if are_floats else _QUANTISING) or (
        apart.max_abs_error <= SCORE_NOISE and all(tensor.holds_scores() for tensor in tensors)
    )


def scale_unknown(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    """Whether one side has raw integers that cannot be put on the other side's scale."""
    types = [[tensor.dtype for tensor in side] for side in (ours, theirs)]
    return types[0] != types[1] and any("int8" in t.dtype and not t.scale for t in (*ours, *theirs))
