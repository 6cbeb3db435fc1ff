"""The one-line verdict of a run."""

from collections import Counter

from farm.report.views.formatting import count, is_finite, times, times_range
from farm.report.views.metrics import main_figure
from farm.report.views.status import (
    FAILED,
    INVALID,
    KNOWN,
    SKIPPED,
    SLOWER,
    UNPROVEN,
    WARNING,
    boards_down,
    case_status,
    is_unchecked,
    placement,
    speedup_doubt,
    was_measured,
)
from farm.results import Run
from farm.results.differences import WORST_FIRST
from farm.text import printable

_STATUS_OF_VERDICT = {"worse": "failed", "undecided": "invalid"}


def headline(run: Run) -> str:
    """Such as "1 new failure, 2 known, 1 board down, 46 of 50 measured"."""
    if run.kind == "accept":
        line = _acceptance(run)
    else:
        words = {"compare": _comparison, "bench": _bench, "gate": _gate}.get(run.kind, _nightly)
        line = ", ".join(words(run))
        if stop := cut_short(run):
            line = f"{stop}: {line}"
    line = " ".join(printable(line).split())
    return f"Void: {line}" if run.void else line[0].upper() + line[1:]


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
        parts.insert(0, "selection passed" if run.scope else "passed" if parts else "all passed")
    elif run.cases or not cut_short(run):
        if tally[SKIPPED] == len(run.cases):
            parts.insert(0, "nothing ran")
        elif not parts and not any(case.board for case in run.cases):
            parts.append("nothing measured")
    benchmarks = [case for case in run.cases if case.backend]
    if total := len(benchmarks) + len(run.unfinished):
        parts.append(f"{sum(map(was_measured, benchmarks))} of {total} measured")
    elif run.cases:
        parts.append(f"{count(len(run.cases), 'Python test')} and no benchmark")
    return (
        (parts or ["nothing ran"]) + _unchecked(run) + ["in a selection"] * bool(run.scope and run.exit_code)
    )


def _unchecked(run: Run) -> list[str]:
    unchecked = sum(map(is_unchecked, run.cases))
    return [count(unchecked, "unchecked answer")] if unchecked else []


def _trouble(run: Run) -> list[str]:
    failures = sum(case.status == "failed" for case in run.cases)
    return ([count(failures, "failure")] if failures else []) + _other_trouble(run)


def _other_trouble(run: Run) -> list[str]:
    tally = Counter(map(case_status, run.cases))
    down = boards_down(run)
    errors = sum(case.status == "error" and case.board not in down for case in run.cases)
    warnings = tally[WARNING] + len(run.warnings)
    parts = [
        (len(down), f"{count(len(down), 'board')} down"),
        (errors, count(errors, "error")),
        (tally[INVALID], f"{tally[INVALID]} invalid"),
        (len(run.gaps), count(len(run.gaps), "gap")),
        (warnings, count(warnings, "warning")),
        (tally[SKIPPED], f"{tally[SKIPPED]} skipped"),
    ]
    return [text for amount, text in parts if amount]


def _comparison(run: Run) -> list[str]:
    cases = {case.id: case for case in run.cases}
    measured = [pair for pair in run.comparisons if is_finite(pair.speedup)]
    doubts = [speedup_doubt(pair, cases.get(pair.npu_case)) for pair in measured]
    if not measured:
        found = ["no speed-up measured"]
    elif len(run.comparisons) == 1:
        (pair,), (doubt,) = measured, doubts
        ratio = times(pair.speedup) + (
            f" (95% interval {times_range(pair.interval)})" if pair.interval else ""
        )
        found = {
            None: [f"NPU speed-up {ratio}"],
            SLOWER: [f"NPU slower than the CPU: {ratio}"],
            UNPROVEN: [f"ratio {ratio}", "NPU placement not proven"],
        }[doubt]
    else:
        gains = sorted(pair.speedup or 0 for pair, doubt in zip(measured, doubts, strict=True) if not doubt)
        span = " to ".join(dict.fromkeys(map(times, gains[:1] + gains[-1:])))
        counts = [
            (gains, f"NPU speed-up {span}"),
            (SLOWER in doubts, f"{doubts.count(SLOWER)} slower than the CPU"),
            (UNPROVEN in doubts, f"{doubts.count(UNPROVEN)} not proven on the NPU"),
            (measured, f"{len(measured)} of {len(run.comparisons)} compared"),
        ]
        found = [text for applies, text in counts if applies]
    return _trouble(run) + found + _unchecked(run) + ["in a selection"] * bool(run.scope)


def _bench(run: Run) -> list[str]:
    timed = [case for case in run.cases if case.status == "passed" and main_figure(case)]
    figures = [f"{main_figure(case)} ({placement(case)})" for case in timed]
    return _trouble(run) + (figures or ["no valid timing"]) + _unchecked(run)


def _gate(run: Run) -> list[str]:
    tally = Counter(difference.verdict for difference in run.differences)
    found = [f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict]]
    start = ["nothing is worse"] if run.exit_code == 0 and not tally["worse"] + tally["undecided"] else []
    # A case that is worse or undecided has a status to match, which would count it twice.
    told = {(one.id, _STATUS_OF_VERDICT.get(one.verdict)) for one in run.differences}
    rest = run.model_copy(
        update={"cases": [case for case in run.cases if (case.id, case.status) not in told]}
    )
    return start + _trouble(rest) + (found or ["nothing compared"]) + _unchecked(run)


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
        (run.gaps, count(len(run.gaps), "gap")),
        (run.warnings, count(len(run.warnings), "warning")),
    ]
    return [text for applies, text in parts if applies] + _unchecked(run)
