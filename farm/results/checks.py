"""A value beside its limit, and the one rule that turns a case's checks into its status."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

from farm.errors import FarmError
from farm.results.base import Record, Status
from farm.results.metrics import MetricKind

Bound = Literal["max", "min"]
CheckKind = Literal["answer", "placement", "launch", MetricKind]
Answered = Literal["right", "wrong", "unchecked"]

_REASONS_SHOWN = 3


class Reason(Record):
    """One cause of a failure. Each part is a phrase with no full stop, and none repeats another."""

    what: str  # what happened
    evidence: list[str] = []  # one fact each
    advice: str | None = None  # what to do
    cause: str | None = None  # a word for programs, such as "busy", where the error has one

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.what, *self.evidence, self.advice]))

    @classmethod
    def of(cls, error: FarmError) -> Self:
        return cls(what=error.what, evidence=list(error.evidence), advice=error.advice, cause=error.cause)


class Check(Record):
    """A value beside its limit. `passed` is None when the value could not be measured."""

    name: str
    value: Any = None
    limit: Any = None
    passed: bool | None
    bound: Bound | None = None  # set for numeric limits, so that a margin can be shown
    unit: str | None = None
    percent: bool = False  # the value and the limit are fractions, and are shown in percent
    detail: str | None = None  # what happened, if it did not pass
    kind: CheckKind | None = None
    metric: str | None = None
    input: str | None = None
    evidence: list[str] = []
    advice: str | None = None

    @property
    def reason(self) -> Reason:
        """Why it did not pass. A check with no detail, as a plug-in may give, is told by its figures."""
        return Reason(what=self.detail or self._figures, evidence=self.evidence, advice=self.advice)

    @property
    def _figures(self) -> str:
        unit = f" {self.unit}" if self.unit else ""
        outcome = "was not measured" if self.passed is None else "held" if self.passed else "failed"
        wanted = {"max": "at most ", "min": "at least ", None: ""}[self.bound]
        got = [] if self.value is None else [f"got {_short(self.value)}{unit}"]
        asked = [] if self.limit is None else [f"expected {wanted}{_short(self.limit)}{unit}"]
        return ": ".join(filter(None, [f"{self.name} {outcome}", ", ".join(got + asked)]))

    @property
    def is_timing(self) -> bool:
        """Spoiled conditions excuse such a check, and no other."""
        return self.kind == "timing"

    @property
    def is_cost(self) -> bool:
        """A case that fails only such checks was still a sound measurement of the right thing."""
        return self.is_timing or self.kind == "resource"


def _short(value: Any, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)[:200]
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def limit_check(
    name: str, value: float | None, bound: Bound, limit: float, what: str, unit: str = "", **more: Any
) -> Check:
    """A check of a numeric limit. NaN fails, and so does a value that was not measured."""
    passed = value is not None and (value <= limit if bound == "max" else value >= limit)
    scale, suffix = (
        (100.0, "%") if more.get("percent") else (1.0, {"": "", "1/s": "/s"}.get(unit, f" {unit}"))
    )
    detail = f"{what} was not measured, so {name} cannot hold"
    if value is not None:
        side = "over" if bound == "max" else "under"
        # With enough digits to tell the two apart: 4.0002 must not read as its limit of 4.
        texts = [(_short(scale * value, digits), _short(scale * limit, digits)) for digits in range(4, 10)]
        got, allowed = next((pair for pair in texts if pair[0] != pair[1]), texts[0])
        detail = f"{what} is {got}{suffix}, {side} the {name} limit of {allowed}{suffix}"
    if passed:
        more |= {"evidence": [], "advice": None}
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
    reason: str | Reason


def status_of(checks: Sequence[Check], stop: Stop | None) -> tuple[Status, str | None]:
    """A case's status and its reasons on one line. It passes only if it finished and every check held."""
    line = "; ".join(map(str, reasons_of(checks, stop))) or None
    if any(check.passed is False for check in checks):
        return "failed", line
    if stop:
        return stop.status, line
    return "passed" if all(check.passed for check in checks) else "invalid", line


def reasons_of(checks: Sequence[Check], stop: Stop | None = None) -> list[Reason]:
    """The first few causes of the status. Advice that several share is given with the first of them."""
    broken = [check for check in checks if check.passed is False]
    if stop and not broken:
        return [Reason(what=stop.reason) if isinstance(stop.reason, str) else stop.reason]
    at_fault = broken or [check for check in checks if not check.passed]
    first_by_what: dict[str, Reason] = {}
    for check in at_fault:
        first_by_what.setdefault(check.reason.what, check.reason)
    distinct = list(first_by_what.values())
    reasons: list[Reason] = []
    for reason in distinct[:_REASONS_SHOWN]:
        is_said = any(reason.advice == earlier.advice for earlier in reasons)
        reasons.append(reason.model_copy(update={"advice": None}) if is_said else reason)
    if rest := distinct[_REASONS_SHOWN:]:
        reasons.append(Reason(what=f"and {len(rest)} more"))
    return reasons


def answer_of(checks: Sequence[Check]) -> Answered:
    """`right` takes a stated expectation: an output that is merely finite is still unchecked."""
    outcomes = {check.passed for check in checks if check.kind in ("answer", "quality")}
    if any(check.kind == "launch" and check.input for check in checks):
        outcomes.add(None)  # the tool gave no answer to judge
    return "wrong" if False in outcomes else "right" if outcomes == {True} else "unchecked"


def first_few(texts: list[str], most: int) -> list[str]:
    """The first `most` texts, followed by "and N more" if there are others."""
    return [*texts[:most], f"and {len(texts) - most} more"] if texts[most:] else texts
