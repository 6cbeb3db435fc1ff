"""Old against new: what a comparison found of one metric, and the verdict that findings add up to."""

from collections.abc import Iterable
from typing import Literal

from farm.results.base import Record

ChangeVerdict = Literal["worse", "undecided", "better", "same"]
DifferenceVerdict = Literal[ChangeVerdict, "added", "removed"]
WORST_FIRST: tuple[DifferenceVerdict, ...] = ("worse", "undecided", "removed", "better", "added", "same")


class Difference(Record):
    """One metric of one case. `change` is new / old - 1."""

    id: str
    metric: str
    old: float | None = None
    new: float | None = None
    change: float | None = None
    verdict: DifferenceVerdict
    unit: str = ""
    interval: tuple[float, float] | None = None  # of `change`
    detail: str | None = None
    old_id: str | None = None  # of a case that was renamed


def verdict_of(found: Iterable[DifferenceVerdict]) -> ChangeVerdict:
    """The first that applies. What only one side has was not compared, and nor was nothing at all."""
    verdicts = set(found)
    if "worse" in verdicts:
        return "worse"
    if not verdicts or verdicts - {"better", "same"}:
        return "undecided"
    return "better" if "better" in verdicts else "same"


def outcome_of(verdict: DifferenceVerdict) -> bool | None:
    """A verdict as a check's `passed`."""
    return {"worse": False, "undecided": None}.get(verdict, True)


def gate_verdict(exit_code: int, differences: Iterable[Difference]) -> ChangeVerdict:
    """Follows the exit code. A change may add and drop cases, and is judged on those that it keeps."""
    if exit_code:
        return "worse" if exit_code == 1 else "undecided"
    return "better" if any(one.verdict == "better" for one in differences) else "same"
