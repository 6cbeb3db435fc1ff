"""A value beside its limit, and the one rule that turns a case's checks into its status."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from farm.results.base import Record, Status
from farm.results.metrics import MetricKind

Bound = Literal["max", "min"]
CheckKind = Literal["answer", "placement", "launch", MetricKind]
Answered = Literal["right", "wrong", "unchecked"]

_REASONS_SHOWN = 3
# The first release recorded no kinds.
_TIMING_CHECKS = ("max_ms", "min_speedup", "regression")


class Check(Record):
    """A value beside its limit. `passed` is None when the value could not be measured."""

    name: str
    value: Any = None
    limit: Any = None
    passed: bool | None
    bound: Bound | None = None  # set for numeric limits, so that a margin can be shown
    unit: str | None = None
    detail: str | None = None
    kind: CheckKind | None = None
    metric: str | None = None
    input: str | None = None

    @property
    def is_timing(self) -> bool:
        """Spoiled conditions excuse such a check, and no other."""
        return self.kind == "timing" if self.kind else self.name in _TIMING_CHECKS

    @property
    def is_cost(self) -> bool:
        """A case that fails only such checks was still a sound measurement of the right thing."""
        return self.is_timing or self.kind == "resource"


def limit_check(
    name: str, value: float | None, bound: Bound, limit: float, what: str, unit: str = "", **more: Any
) -> Check:
    """NaN fails. So does a value that was not measured: the limit was asked for."""
    passed = value is not None and (value <= limit if bound == "max" else value >= limit)
    suffix = f" {unit}" if unit else ""
    detail = f"{what} was not measured, so {name} cannot hold"
    if value is not None:
        side = "over" if bound == "max" else "under"
        detail = f"{what} is {value:.4g}{suffix}, {side} the {name} limit of {limit:.4g}{suffix}"
    return Check(
        name=name,
        value=value if value is None or math.isfinite(value) else str(value),
        limit=limit,
        passed=passed,
        bound=bound,
        unit=unit or None,
        detail=None if passed else detail,
        **more,
    )


class Stop(NamedTuple):
    """Why a case gave no valid result, where the model is not to blame. It can never be a pass."""

    status: Literal["invalid", "error", "skipped"]
    reason: str


def status_of(checks: Sequence[Check], stop: Stop | None) -> tuple[Status, str | None]:
    """A case's status and reason. It passes only if it ran to its end and every check held."""
    if broken := [check for check in checks if check.passed is False]:
        return "failed", _reasons(broken)
    if stop:
        return stop
    if unmeasured := [check for check in checks if not check.passed]:
        return "invalid", _reasons(unmeasured)
    return "passed", None


def answer_of(checks: Sequence[Check]) -> Answered:
    """`right` takes a stated expectation: an output that is merely finite is still unchecked."""
    outcomes = {check.passed for check in checks if check.kind in ("answer", "quality")}
    if any(check.kind == "launch" and check.input for check in checks):
        outcomes.add(None)  # the tool gave no answer to judge
    return "wrong" if False in outcomes else "right" if outcomes == {True} else "unchecked"


def _reasons(checks: Sequence[Check]) -> str:
    reasons = list(dict.fromkeys(check.detail or check.name for check in checks))
    return "; ".join(first_few(reasons, _REASONS_SHOWN))


def first_few(texts: list[str], most: int) -> list[str]:
    """The rest are only counted, in one more text."""
    return [*texts[:most], f"and {len(texts) - most} more"] if texts[most:] else texts
