"""Whether the answers of two measured cases agree."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from farm.runner.measurement import Measurement
from farm.tasks.values import AnswerMatch, Outcome


def compare_answers(
    own: Measurement, other: Measurement, names: Collection[str], *, excuse_synthetic: bool
) -> AnswerMatch:
    """Every answer that either gave to the named inputs, in any launch, against the other's.

    Two sound models may answer zeros or noise differently. `excuse_synthetic` makes that a warning.
    """
    theirs: dict[str, list[Outcome[Any]]] = {}
    for outcome in (*other.outcomes, *other.strays):
        theirs.setdefault(outcome.sample.name, []).append(outcome)
    ours = [outcome for outcome in (*own.outcomes, *own.strays) if outcome.sample.name in names]
    pairs = [(mine, their) for mine in ours for their in theirs.get(mine.sample.name, ())]
    if not (pairs and own.task and other.task):
        return AnswerMatch(None, "the two gave no answers to the same input")
    tasks = own.result.task, other.result.task
    if tasks[0] != tasks[1]:
        return AnswerMatch(None, f"the answers of a {tasks[0]} and a {tasks[1]} task cannot be compared")
    match = own.task.compare(other.task, pairs)
    if match.agree is False and excuse_synthetic and own.task.is_synthetic(ours[0]):
        return replace(match, agree=True, why=f"{match.why}, on a synthetic input")
    return match
