"""How a case or a run stands, in the words and order that every report shares."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from farm.backends import BACKENDS
from farm.results import CaseResult, Check, Reason, Run
from farm.results.differences import WORST_FIRST

Tone = Literal["bad", "lab", "warn", "good", "none"]

# Each tone has a mark of its own, so that nothing is told by colour alone.
MARKS: dict[Tone, str] = {"bad": "✕", "lab": "!", "warn": "▲", "good": "✓", "none": "○"}
PLACEMENTS = {name: unit.title for name, unit in BACKENDS.items()}
PLACEMENTS |= {"partial": "partial NPU", "unknown": "placement unknown"}


class DisplayStatus(NamedTuple):
    rank: int  # the most urgent is lowest
    word: str
    tone: Tone


FAILED = DisplayStatus(0, "failed", "bad")
KNOWN = DisplayStatus(1, "known failure", "bad")
ERROR = DisplayStatus(2, "error", "lab")
INVALID = DisplayStatus(3, "invalid", "lab")
NOT_MEASURED = DisplayStatus(4, "not measured", "lab")
WARNING = DisplayStatus(5, "warning", "warn")
PASSED = DisplayStatus(6, "passed", "good")
SKIPPED = DisplayStatus(7, "skipped", "none")

BY_RANK = (FAILED, KNOWN, ERROR, INVALID, NOT_MEASURED, WARNING, PASSED, SKIPPED)
_BY_STATUS = {state.word: state for state in BY_RANK}
_DIFFERENCE_TONES: dict[str, Tone] = {"worse": "bad", "undecided": "lab", "removed": "warn", "better": "good"}
DIFFERENCES = {
    word: DisplayStatus(rank, word, _DIFFERENCE_TONES.get(word, "none"))
    for rank, word in enumerate(WORST_FIRST)
}


def case_status(case: CaseResult) -> DisplayStatus:
    if case.status == "failed" and case.trend and case.trend.known:
        return KNOWN
    if case.status == "passed" and case.warnings:
        return WARNING
    return _BY_STATUS[case.status]


def check_status(check: Check) -> DisplayStatus:
    return {True: PASSED, False: FAILED, None: NOT_MEASURED}[check.passed]


def urgency(state: DisplayStatus) -> int:
    """A sort key that lifts what went wrong, and leaves the rest in its order."""
    return min(state.rank, WARNING.rank)


def checks_worst_first(checks: Iterable[Check]) -> list[Check]:
    return sorted(checks, key=check_status)


def failures_first(cases: Iterable[CaseResult]) -> list[CaseResult]:
    return sorted(cases, key=lambda case: (case_status(case).rank, case.backend is None, natural(case.id)))


@lru_cache(maxsize=4096)
def natural(name: str) -> str:
    """A key that puts board-2 before board-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def was_measured(case: CaseResult) -> bool:
    """A wrong answer is a measurement; a tool that crashed made none."""
    if case.status in ("error", "skipped"):
        return False
    return case.status == "passed" or bool(case.latency_ms or case.topk or case.inputs or case.all_metrics)


def reasons(case: CaseResult) -> list[Reason]:
    """For a report that lists the trend's changes in full, so that the evidence need not name them too."""
    if not (case.trend and case.trend.changes):
        return case.why
    return [
        why.model_copy(
            update={"evidence": [fact for fact in why.evidence if not fact.startswith("changed: ")]}
        )
        for why in case.why
    ]


def untold_failures(case: CaseResult) -> list[Check]:
    """The broken limits that a case's reason does not already spell out."""
    broken = [check for check in case.checks if check.passed is False and check.limit is not None]
    return [check for check in broken if not is_told(check, case)]


def is_told(check: Check, case: CaseResult) -> bool:
    """Whether the case's reasons, which its page gives once, already say what this check found."""
    return not check.passed and check.reason.what in (case.reason or "")


def boards_out(cases: Sequence[CaseResult]) -> dict[str, str]:
    """Boards on which every case tried ended in an error: "busy" if another job held it, else "down"."""
    answered = {case.board for case in cases if case.status not in ("error", "skipped")}
    busy = {case.board for case in cases if any(reason.cause == "busy" for reason in case.reasons)}
    out = {case.board for case in cases if case.status == "error"} - answered - {""}
    return {board: "busy" if board in busy else "down" for board in out}


def fell_back(case: CaseResult) -> bool:
    return case.unit is not None and case.unit.fell_back(case.placement)


def is_unproven(case: CaseResult) -> bool:
    """It passed on an accelerator's backend, though nothing shows that the accelerator ran."""
    unit = case.unit
    return bool(
        case.status == "passed" and unit and unit.is_accelerator and not unit.is_proven(case.placement)
    )


def is_unchecked(case: CaseResult) -> bool:
    """It ran, and nothing says whether its answer was right."""
    return case.answer == "unchecked" and bool(case.backend) and was_measured(case) and not is_scored(case)


def is_scored(case: CaseResult) -> bool:
    return any(metric.kind == "quality" and metric.value is not None for metric in case.metrics.values())


def placement(case: CaseResult) -> str:
    """Where a case ran. What was asked for is never shown as if it had been proved."""
    if case.placement is None:
        return f"{case.backend.upper()} asked" if case.backend else "Python test"
    if fell_back(case):
        return f"fell back to {PLACEMENTS[case.placement]}"
    return PLACEMENTS[case.placement]


def lab_faults(run: Run) -> list[list[CaseResult]]:
    """Errors and invalid cases, grouped by board and cause: a dead board is one entry, not twenty."""
    groups: defaultdict[tuple[str, str, str | None], list[CaseResult]] = defaultdict(list)
    for case in failures_first(case for case in run.cases if case.status in ("error", "invalid")):
        groups[case.board, case.status, case.reason].append(case)
    down = boards_out(run.cases)
    return sorted(groups.values(), key=lambda group: group[0].board not in down)


def search_text(case: CaseResult) -> str:
    """What a page's filter looks through."""
    names = [case.id, case.board, case.board_type, case.backend, case.target]
    words = [case_status(case).word, placement(case), case.status]
    marks = {
        "fallback": fell_back(case),
        "unchecked": is_unchecked(case),
        "unproven": is_unproven(case),
        "new failure": case_status(case) == FAILED,
        "warning": case.warnings,
        "wrong": case.answer == "wrong",
        "retried": case.retries,
    }
    words += [word for word, holds in marks.items() if holds]
    trends = (case.trend, *(metric.trend for metric in case.metrics.values()))
    words += [trend.verdict for trend in trends if trend and trend.verdict and trend.verdict != "ok"]
    return " ".join(dict.fromkeys(filter(None, names + words)))
