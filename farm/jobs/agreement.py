"""Holds one case's answers against another's, where the suite has not said what the right ones are."""

from typing import Any

from farm.results import Agreement, Check
from farm.runner.measurement import Measurement
from farm.tasks.base import Outcome

Pair = tuple[Outcome[Any], Outcome[Any]]


def held_together(
    own: Measurement, other: Measurement, what: str
) -> tuple[Agreement, list[Check], list[str]]:
    """How far they agree, with the checks and warnings for `own`. `what` words a disagreement."""
    pairs = _pairs(own, other)
    if not (pairs and own.task and other.task):
        return Agreement(), [], []
    if own.result.task != other.result.task:
        return (
            Agreement(),
            [],
            [f"the answers of a {own.result.task} and a {other.result.task} task cannot be compared"],
        )
    whole = own.task.concord(other.task, pairs)
    if whole.differs and (unproven := [pair for pair in pairs if not _is_judged(own, pair[0].sample.name)]):
        rest = whole if len(unproven) == len(pairs) else own.task.concord(other.task, unproven)
        if rest.differs:
            detail = f"{what}: {rest.differs}; if both may be right, say what is under `expect`"
            return whole.agreement, [Check(name="agreement", passed=False, detail=detail, kind="answer")], []
    doubt = whole.differs or whole.doubt
    return whole.agreement, [], [f"{what}: {doubt}"] if doubt else []


def _pairs(own: Measurement, other: Measurement) -> list[Pair]:
    """Every answer that either gave in any launch, beside the other's to the same input."""
    theirs: dict[str, list[Outcome[Any]]] = {}
    for outcome in (*other.outcomes, *other.strays):
        theirs.setdefault(outcome.sample.name, []).append(outcome)
    return [(a, b) for a in (*own.outcomes, *own.strays) for b in theirs.get(a.sample.name, ())]


def _is_judged(measured: Measurement, sample: str) -> bool:
    """Whether a stated expectation on the answer covers this input."""
    return any(
        check.kind in ("answer", "quality") and check.passed is not None and check.input in (None, sample)
        for check in measured.checklist.checks
    )
