"""Holds a measurement against what the suite expects. Each failed check says why in its `detail`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

from farm.config.case import Case
from farm.config.inputs import EVERY_INPUT, is_photo
from farm.results import Check, Kind, Placement, Prediction
from farm.results.checks import limit_check
from farm.runner.launcher import Outcome
from farm.tasks.classification.ranking import TOP_K, WIDEST_FAIR_TIE, Ranking

T = TypeVar("T")
Bound = Literal["max", "min"]

PLACEMENT_ORDER: tuple[Placement, ...] = ("cpu", "unknown", "partial", "npu")
CPU_CASE_ON_NPU = "this cpu case ran on the NPU; set `backend: npu`, or make the tool follow the backend"
_OTHER_SIGN = {"int8": "uint8", "uint8": "int8"}


def open_limit_check(name: str, value: float | None, bound: Bound, limit: float, unit: str) -> Check:
    """For a unit's own figures: one that cannot be read leaves the verdict open."""
    check = limit_check(name, value, bound, limit, "it", unit)
    if value is None:
        check.passed, check.detail = None, "the board does not report it"
    return check


def latency_checks(case: Case, typical_ms: float | None) -> Iterator[Check]:
    if limit := (case.settings.expect.max_ms or {}).get(case.backend):
        yield limit_check("max_ms", typical_ms, "max", limit, "latency", "ms")


def placement_checks(case: Case, placement: Placement, kind: Kind) -> Iterator[Check]:
    if case.backend == "cpu":
        if placement in ("npu", "partial") and kind == "compare":
            yield Check(name="placement", value=placement, limit="cpu", passed=False, detail=CPU_CASE_ON_NPU)
        return
    least = case.settings.expect.placement
    check = Check(name="placement", value=placement, limit=least or "not cpu", passed=False)
    if placement == "cpu":
        check.detail = "CPU fallback: the model ran on the CPU, not the NPU"
    elif placement == "unknown" and kind == "accept":
        check.passed, check.detail = None, "the tool gave no proof that the NPU ran"
    elif least and PLACEMENT_ORDER.index(placement) < PLACEMENT_ORDER.index(least):
        check.detail = f"placement is {placement}, and expect.placement asks for {least}"
    else:
        check.passed = True
    yield check


def answer_checks(case: Case, outcomes: Sequence[Outcome]) -> Iterator[Check]:
    expect = case.settings.expect
    by_source = {outcome.source: outcome for outcome in outcomes}
    sources: Sequence[Path | None] = case.inputs or [None]
    for source in sources:
        outcome = by_source.get(source)
        top1, in_top5 = _for_input(expect.top1, source), _for_input(expect.in_top5, source) or ()
        about = f"{source.name}: " if source and len(sources) > 1 else ""
        must_vary = bool(top1 or in_top5 or (source and is_photo(source)))
        if outcome and (flaw := _flaw(outcome, must_vary)):
            yield Check(name="output", value=flaw, passed=False, detail=f"{about}the output {flaw}")
        wanted = ([("top1", top1, 1)] if top1 else []) + [("in_top5", word, TOP_K) for word in in_top5]
        for name, word, k in wanted:
            check = _class_check(case, name, word, k, outcome)
            check.detail = about + (check.detail or "") if check.detail else about.rstrip(": ") or None
            yield check


def _for_input(by_input: Mapping[str, T] | None, source: Path | None) -> T | None:
    by_name = {Path(key).name: value for key, value in (by_input or {}).items()}
    keys = (source.name, source.stem, EVERY_INPUT) if source else (EVERY_INPUT,)
    return next((by_name[key] for key in keys if key in by_name), None)


def _flaw(outcome: Outcome, must_vary: bool) -> str | None:
    scores = [item.score for item in outcome.ranking.ranked if item.score is not None]
    if not all(map(math.isfinite, scores)):
        return "holds NaN or infinity"
    if not outcome.outputs:
        return "is constant" if must_vary and outcome.ranking.is_flat else None
    import numpy as np

    arrays = [tensor.raw() for tensor in outcome.outputs if tensor.data]
    if not all(np.isfinite(array).all() for array in arrays):
        return "holds NaN or infinity"
    constant = all(array.min() == array.max() for array in arrays) and any(a.size > 1 for a in arrays)
    return "is constant" if must_vary and constant else None


def _class_check(case: Case, name: str, word: str, k: int, outcome: Outcome | None) -> Check:
    if outcome is None or not outcome.ranking.ranked:
        detail = f"{case.runtime} gave no classes, so {name} cannot hold"
        return Check(name=name, limit=int(word) if word.isdecimal() else word, passed=False, detail=detail)
    ranking = outcome.ranking
    index = ranking.index_of(word)
    shown = [item.label if index is None or item.index is None else item.index for item in ranking.topk[:k]]
    check = Check(
        name=name,
        value=shown if k > 1 else shown[0],
        limit=word if index is None else index,
        passed=ranking.within(word, k),
    )
    if not check.passed:
        label = word if index is None else ranking.labels and ranking.labels.name(index)
        expected = _named(Prediction(index=index, label=label))
        found = f"top-1 is {_named(ranking.ranked[0])}, expected" if k == 1 else f"the top-5 {shown} lacks"
        check.detail = "; ".join([f"{found} {expected}", *_hints(case, index, outcome)])
    return check


def _named(item: Prediction) -> str:
    if item.index is None:
        return f"'{item.label}'"
    return f"{item.index} ({item.label})" if item.label else str(item.index)


def _hints(case: Case, expected: int | None, outcome: Outcome) -> Iterator[str]:
    """What a wrong class suggests. It is only ever said, never corrected."""
    ranking, tensor = outcome.ranking, outcome.scores
    best, offset = ranking.ranked[0], case.settings.label_offset
    if expected is None:
        if not best.label:
            yield "give `labels`, so that a class can be named"
        return
    if ranking.is_flat or len(ranking.tied_best) > WIDEST_FAIR_TIE:
        yield "too many classes tie for any to count"
    elif best.index is not None and abs(best.index - expected) == 1:
        yield f"off by one, which suggests label_offset: {offset + best.index - expected}"
    if tensor and (other := _OTHER_SIGN.get(tensor.dtype)):
        flipped = Ranking.of_tensor(replace(tensor, dtype=other), offset=offset, softmax=False, labels=None)
        if flipped.within(str(expected), 1):
            yield f"it is right with the other sign: the output looks like {other}, so set output.dtype"
    elif not tensor and _looks_like_small_negatives(case, ranking):
        yield "scores near 255 look like int8 read as uint8: check the output's sign (output.dtype)"


def _looks_like_small_negatives(case: Case, ranking: Ranking) -> bool:
    output = case.settings.output
    raw = [(item.score or 0) / (output.scale or 1) + (output.zero_point or 0) for item in ranking.topk]
    return len(raw) > 2 and all(200 <= value < 255.5 and abs(value - round(value)) < 1e-3 for value in raw)
