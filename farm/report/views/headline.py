"""The one-line verdict of a run."""

from collections import Counter

from farm.report.views.formatting import count, is_finite, times, times_range
from farm.report.views.status import (
    FAILED,
    INVALID,
    KNOWN,
    SKIPPED,
    WARNING,
    boards_down,
    case_status,
    was_measured,
)
from farm.results import Run
from farm.text import printable


def headline(run: Run) -> str:
    """Such as "1 new failure, 2 known, 1 board down, 46 of 50 measured"."""
    if run.kind == "accept":
        return " ".join(printable(_acceptance(run)).split())
    parts = _comparison(run) if run.kind == "compare" else _nightly(run)
    line = ", ".join(parts)
    if stop := cut_short(run):
        line = f"{stop}: {line}"
    return line[0].upper() + line[1:]


def cut_short(run: Run) -> str | None:
    if run.interrupted:
        return "interrupted"
    return "unfinished" if run.finished is None or run.unfinished else None


def _nightly(run: Run) -> list[str]:
    tally = Counter(map(case_status, run.cases))
    parts = [count(tally[FAILED], "new failure")] if tally[FAILED] else []
    if known := tally[KNOWN]:
        parts.append(f"{known} known" if parts else count(known, "known failure"))
    parts += _other_trouble(run)
    if run.exit_code == 0:
        parts.insert(0, "passed" if parts else "all passed")
    elif tally[SKIPPED] == len(run.cases):
        parts.insert(0, "nothing ran")
    elif not parts and not any(case.board for case in run.cases):
        parts.append("nothing measured")
    benchmarks = [case for case in run.cases if case.backend]
    if total := len(benchmarks) + len(run.unfinished):
        parts.append(f"{sum(map(was_measured, benchmarks))} of {total} measured")
    elif run.cases:
        parts.append(f"{count(len(run.cases), 'Python test')} and no benchmark")
    return parts


def _other_trouble(run: Run) -> list[str]:
    tally = Counter(map(case_status, run.cases))
    down = boards_down(run)
    errors = sum(case.status == "error" and case.board not in down for case in run.cases)
    parts = [
        (len(down), f"{count(len(down), 'board')} down"),
        (errors, count(errors, "error")),
        (tally[INVALID], f"{tally[INVALID]} invalid"),
        (tally[WARNING], count(tally[WARNING], "warning")),
        (tally[SKIPPED], f"{tally[SKIPPED]} skipped"),
    ]
    return [text for amount, text in parts if amount]


def _comparison(run: Run) -> list[str]:
    failures = sum(case.status == "failed" for case in run.cases)
    parts = ([count(failures, "failure")] if failures else []) + _other_trouble(run)
    speedups = sorted(pair.speedup for pair in run.comparisons if is_finite(pair.speedup))
    if not speedups:
        return [*parts, "no speed-up measured"]
    if len(run.comparisons) == 1:
        interval = run.comparisons[0].interval
        within = f" (95% interval {times_range(interval)})" if interval else ""
        return [*parts, f"NPU speed-up {times(speedups[0])}{within}"]
    span = " to ".join(dict.fromkeys([times(speedups[0]), times(speedups[-1])]))
    return [*parts, f"NPU speed-up {span}", f"{len(speedups)} of {len(run.comparisons)} compared"]


def _acceptance(run: Run) -> str:
    unit = [f"unit {run.acceptance.serial}"] if run.acceptance else []
    return f"{run.verdict}: " + ", ".join(unit + acceptance_findings(run))


def acceptance_findings(run: Run) -> list[str]:
    """Why an acceptance run has its verdict."""
    checks = [check for case in run.cases for check in case.checks]
    checks += run.acceptance.checks if run.acceptance else []
    outcomes = Counter(check.passed for check in checks)
    statuses = Counter(case.status for case in run.cases)
    unjudged = statuses["error"] + statuses["invalid"] + statuses["skipped"] + len(run.unfinished)
    total = count(len(checks), "check")
    parts = [
        (cut_short(run), str(cut_short(run))),
        (not run.cases, "no case ran"),
        (statuses["failed"], f"{count(statuses['failed'], 'case')} failed"),
        (unjudged, f"{count(unjudged, 'case')} without a valid result"),
        (outcomes[False], f"{outcomes[False]} of {total} failed"),
        (checks and not outcomes[False], f"{outcomes[True]} of {total} passed"),
        (outcomes[None], f"{outcomes[None]} not measured"),
        (not run.acceptance, "the unit was not checked"),
    ]
    return [text for applies, text in parts if applies]
