"""How a run ends in the terminal and in `--json`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, TextIO

import typer

from farm.cli.options import write_json
from farm.cli.terminal import print_table, wrapped
from farm.errors import UsageError
from farm.history.profiles import read_layers
from farm.report.job_page import case_table, page_of
from farm.report.remarks import remarks
from farm.results import Run
from farm.text import shown


def conclude(
    run: Run, folder: Path, report: Path | None, json: str | None, add_gap: Callable[[str], Run] | None = None
) -> NoReturn:
    """`add_gap` records that the JSON could not be written, so that the pages agree with the exit code."""
    position = {case_id: number for number, case_id in enumerate(run.planned)}
    cases = sorted(run.cases, key=lambda case: position.get(case.id, 0))
    try:
        write_json(json, json and _as_json(run.model_copy(update={"cases": cases}), folder, report))
    except UsageError as error:
        run = add_gap(str(error)) if add_gap else run.model_copy(update={"gaps": [*run.gaps, str(error)]})
    _print_summary(
        run.model_copy(update={"cases": cases}), folder, sys.stderr if json == "-" else sys.stdout, report
    )
    raise typer.Exit(run.exit_code)


def _as_json(run: Run, folder: Path, report: Path | None) -> dict[str, Any]:
    page, fields = page_of(run, folder), run.as_json()
    for case, listed in zip(run.cases, fields["cases"], strict=True):
        listed["layers"] = [layer.as_json() for layer in read_layers(folder, case)]
    verdict = {"exit_code": run.exit_code, "headline": page.headline, "report": report and shown(report)}
    return fields | verdict | page.json()


def _print_summary(run: Run, folder: Path, stream: TextIO, report: Path | None) -> None:
    page = page_of(run, folder)
    if not run.cases and not run.planned:
        print(f"\n{page.nothing_to_run}", file=stream)
    for title, columns, rows, note in [
        case_table(run.cases)._replace(title=""),
        *page.choice_tables(),
        *page.tables(),
    ]:
        if rows:
            print(title and f"\n{wrapped(_uncapitalised(title))}:", file=stream)
            cells = [[cell if isinstance(cell, str) else cell.word for cell in row] for row in rows]
            print_table([list(map(_uncapitalised, columns)), *cells], stream)
        if note:
            print(wrapped(note), file=stream)
    said = remarks(run, folder)
    for line in ["", *said, *[""] * bool(said), page.headline]:
        print(wrapped(line), file=stream)
    if report:
        print(f"Report: {shown(report)}", file=stream)


def _uncapitalised(title: str) -> str:
    return title if title[:2].isupper() else title[:1].lower() + title[1:]
