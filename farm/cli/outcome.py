"""How a run ends in the terminal and in `--json`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TextIO

import typer

from farm.cli.options import write_json
from farm.cli.terminal import one_line, print_table
from farm.errors import UsageError
from farm.history.profiles import read_layers
from farm.report.job_page import page_of, remarks
from farm.report.views.formatting import class_name, count, metric, ms
from farm.results import CaseResult, Run
from farm.text import shown


def conclude(
    run: Run, folder: Path, report: Path | None, json: str | None, add_gap: Callable[[str], Run] | None = None
) -> NoReturn:
    """`add_gap` records that the JSON could not be written, so that the pages agree with the exit code."""
    try:
        write_json(json, _as_json(_in_order(run), folder, report) if json else None)
    except UsageError as error:
        run = add_gap(str(error)) if add_gap else run.model_copy(update={"gaps": [*run.gaps, str(error)]})
    _print_summary(_in_order(run), folder, report, sys.stderr if json == "-" else sys.stdout)
    raise typer.Exit(run.exit_code)


def _in_order(run: Run) -> Run:
    position = {case_id: number for number, case_id in enumerate(run.planned)}
    return run.model_copy(update={"cases": sorted(run.cases, key=lambda case: position.get(case.id, 0))})


def _as_json(run: Run, folder: Path, report: Path | None) -> dict[str, Any]:
    page = page_of(run, folder)
    verdict = {"exit_code": run.exit_code, "headline": page.headline, "report": report and shown(report)}
    fields: dict[str, Any] = run.as_json() | verdict
    for case, listed in zip(run.cases, fields["cases"], strict=True):
        listed["layers"] = [layer.as_json() for layer in read_layers(folder, case)]
    return fields | page.json()


def _print_summary(run: Run, folder: Path, report: Path | None, stream: TextIO) -> None:
    page = page_of(run, folder)
    print(file=stream)
    if run.cases:
        other = "other figures" if any(case.metrics for case in run.cases) else ""
        print_table([("case", "status", "latency", "ran on", "answer", other), *map(_row, run.cases)], stream)
    elif not run.planned:
        print(page.nothing_to_run, file=stream)
    for table in page.tables():
        if table.rows:
            print(f"\n{one_line(_uncapitalised(table.title))}:", file=stream)
            rows = [[cell if isinstance(cell, str) else cell.word for cell in row] for row in table.rows]
            print_table([list(map(_uncapitalised, table.columns)), *rows], stream)
    said = remarks(run)
    print("".join(f"\n{one_line(remark)}" for remark in said) + ("\n" if said else ""), file=stream)
    print(one_line(page.headline) + (f"\nReport: {shown(report)}" if report else ""), file=stream)


def _uncapitalised(title: str) -> str:
    return title if title[:2].isupper() else title[:1].lower() + title[1:]


def _row(case: CaseResult) -> tuple[object, ...]:
    latency = None if case.typical_ms is None else ms(case.typical_ms)
    status = case.status if case.attempts == 1 else f"{case.status}, try {case.attempts}"
    figures = ", ".join(f"{name} {metric(one.value, one.unit, name)}" for name, one in case.metrics.items())
    return case.id, status, latency, case.placement, _answer(case), figures


def _answer(case: CaseResult) -> str | None:
    if case.topk:
        best = case.topk[0]
        return class_name(best)[:48] + (f" ({best.score:.3g})" if best.score is not None else "")
    if case.task == "detect" and case.inputs:
        return count(len(case.inputs[0].boxes), "object")
    return case.answer if case.inputs else None
