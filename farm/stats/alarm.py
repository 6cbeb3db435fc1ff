"""A run's figure, and a regression that has not cleared."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

CLEARING_RUNS = 3

# What a night's own measurements showed: a large loss that re-runs confirmed ("jump"), one that the last
# good files shared ("board"), an A/B test that the new files lost ("trial"), or a loss that re-runs
# neither refuted nor proved ("doubt").
Proof = Literal["jump", "board", "trial", "doubt"]


class Point(NamedTuple):
    """One run's figure. `files` names its model and runtime files; `offset` is its place in the record."""

    value: float
    run: str = ""
    files: str | None = None
    offset: int = 0


@dataclass
class Alarm:
    usual: float
    limit: float  # at this value or a better one, the metric is back
    first_limit: float  # the one that applied on the night it was raised
    last_good: Point
    first_bad: Point
    last_bad: Point
    raised_in: str
    firm: bool = True  # otherwise it waits for the next run to agree
    proved: bool = True  # otherwise only the CUSUM speaks for it, and no later run has agreed
    stuck: bool = False  # at the slower of two speeds, which one run at the faster refutes
    by_files: bool = False  # an A/B test raised it
    back: list[Point] = field(default_factory=list)
