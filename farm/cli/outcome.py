"""How a run ends in the terminal and in `--json`."""

import sys
from pathlib import Path
from typing import Any, NoReturn, TextIO

import typer

from farm.cli.options import write_json
from farm.cli.terminal import one_line, print_table
from farm.report.views.formatting import class_name, ms, times, times_range
from farm.report.views.headline import headline
from farm.results import CaseResult, Run
from farm.text import shown

_NOTHING_TO_RUN = {
    "run": "No case matched. `farm check` lists the cases; a disabled board has none.",
    "compare": "Nothing to compare: no benchmark has both a cpu and an npu case on one board.",
    "accept": "No suite has a case for this board.",
}


def conclude(run: Run, report: Path, json: str | None) -> NoReturn:
    position = {case_id: number for number, case_id in enumerate(run.planned)}
    run.cases.sort(key=lambda case: position.get(case.id, 0))
    _print_summary(run, report, sys.stderr if json == "-" else sys.stdout)
    write_json(json, _as_json(run, report) if json else None)
    raise typer.Exit(run.exit_code)


def _as_json(run: Run, report: Path) -> dict[str, Any]:
    fields = run.as_json() | {"report": shown(report)}
    return fields | ({"verdict": run.verdict} if run.kind == "accept" else {})


def _print_summary(run: Run, report: Path, stream: TextIO) -> None:
    print(file=stream)
    if run.cases:
        print_table([("case", "status", "latency", "ran on", "top-1"), *map(_row, run.cases)], stream)
    elif not run.planned:
        print(_NOTHING_TO_RUN[run.kind], file=stream)
    if run.comparisons:
        rows = [
            (c.npu_case, ms(c.cpu_ms), ms(c.npu_ms), times(c.speedup), c.interval and times_range(c.interval))
            for c in run.comparisons
        ]
        print(file=stream)
        print_table([("comparison", "CPU", "NPU", "speed-up", "95% interval"), *rows], stream)
    by_reason: dict[str, list[str]] = {}
    for case in run.cases:
        if case.reason and case.status != "passed":
            by_reason.setdefault(case.reason, []).append(case.id)
    remarks = [
        f"{first}{f' and {len(rest)} more' if rest else ''}: {reason}"
        for reason, (first, *rest) in by_reason.items()
    ]
    remarks += [f"{case.id}: warning: {warning}" for case in run.cases for warning in case.warnings]
    if run.acceptance:
        checks = [*run.acceptance.checks, *(c for case in run.cases for c in case.checks if c.passed is None)]
        remarks += [f"{check.name}: {check.detail or 'not measured'}" for check in checks if not check.passed]
    print("".join(f"\n{one_line(remark)}" for remark in remarks) + ("\n" if remarks else ""), file=stream)
    print(f"{one_line(headline(run))}\nReport: {shown(report)}", file=stream)


def _row(case: CaseResult) -> tuple[object, ...]:
    latency = None if case.typical_ms is None else ms(case.typical_ms)
    status = case.status if case.attempts == 1 else f"{case.status}, try {case.attempts}"
    best = case.topk[0] if case.topk else None
    score = f" ({best.score:.3g})" if best and best.score is not None else ""
    return case.id, status, latency, case.placement, best and class_name(best)[:48] + score
