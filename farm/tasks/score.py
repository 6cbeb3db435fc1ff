"""`expect.score`, which every task has."""

from collections.abc import Iterator

from farm.config.answers import ScoreLimits
from farm.results import Check
from farm.results.checks import Bound


def score_checks(limits: ScoreLimits, score: float) -> Iterator[Check]:
    what = f"the score of '{limits.label}'" if limits.label else "the score"
    bounds: list[tuple[Bound, float | None]] = [("min", limits.min), ("max", limits.max)]
    for bound, limit in bounds:
        if limit is not None:
            passed = score >= limit if bound == "min" else score <= limit
            side = "under" if bound == "min" else "over"
            detail = None if passed else f"{what} is {score:.4g}, {side} its {bound} of {limit:.4g}"
            yield Check(name="score", value=score, limit=limit, bound=bound, passed=passed, detail=detail)
