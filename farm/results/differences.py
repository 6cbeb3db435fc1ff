"""Old against new, for `farm gate` and `farm diff`."""

from typing import Literal

from farm.results.base import Record

DifferenceVerdict = Literal["same", "better", "worse", "undecided", "added", "removed"]
WORST_FIRST: tuple[DifferenceVerdict, ...] = ("worse", "undecided", "removed", "better", "added", "same")


class Difference(Record):
    """One metric of one case. `change` is new / old - 1."""

    id: str
    metric: str
    old: float | None
    new: float | None
    change: float | None
    verdict: DifferenceVerdict
    unit: str = ""
    interval: tuple[float, float] | None = None  # of `change`
    detail: str | None = None
