"""`farm explain` and `farm bundle`: what to do about a wrong answer."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from farm.cli.front import JobOptions, request_of
from farm.cli.options import (
    DEVICES,
    REPORTS,
    WAIT,
    Devices,
    Json,
    Mean,
    Out,
    Std,
    Suites,
    Verbose,
    Wait,
    channel_figures,
    require_writable,
    write_json,
)
from farm.cli.terminal import tell, warn
from farm.errors import Cancelled, UsageError
from farm.text import shown, size_text

if TYPE_CHECKING:
    from collections.abc import Callable

    from farm.results.explanations import Explanation

_TABLES = (".txt", ".log")


def explain(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="CASE", help="A case's id; or a model file, with --against; or a vendor's table."
        ),
    ],
    suites: Suites = None,
    against: Annotated[
        Path | None,
        typer.Option("--against", metavar="REFERENCE", help="The float model that it was made from."),
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--input", metavar="FILE", help="A photo, tensor or WAV for the two files. May be repeated."
        ),
    ] = None,
    mean: Mean = "",
    std: Std = "",
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Name the layer at which an answer goes wrong. Exits 1 if there is a cause, and 3 if it cannot look."""
    path = Path(subject)
    options = [
        ("--against", against),
        *(("--input", one) for one in inputs or ()),
        ("--mean", mean),
        ("--std", std),
    ]
    options += [("--devices", devices)] * (devices != DEVICES) + [("--out", out)] * (out != REPORTS)
    given = [str(word) for name, value in options if value for word in (name, value)]
    rerun = shlex.join(["farm", "explain", subject, *map(str, suites or ()), *given])
    is_file = len(subject) < 4096 and "\0" not in subject and path.is_file()
    if not (is_file or against or inputs or mean or std):
        from farm.jobs.explain.session import ExplainSession

        request = request_of(devices, out, wait, rerun=rerun)
        return JobOptions(json, verbose).run(partial(ExplainSession, name=subject), suites, request)

    from farm.jobs.explain.files import TwoFiles, explain_saved_table

    if is_file and path.suffix.lower() in _TABLES and not against:
        return _explain_here(path, partial(explain_saved_table, path), out, json, rerun)
    if not (against and inputs) or suites:
        raise UsageError(
            "two files need a reference and an input, and a case takes both from its suite",
            advice="write `farm explain MODEL --against REFERENCE --input FILE`, or `farm explain CASE`",
        )
    files = TwoFiles(path, against, inputs, channel_figures("--mean", mean), channel_figures("--std", std))
    return _explain_here(path, partial(files.explain, tell), out, json, rerun)


def _explain_here(
    path: Path, search: "Callable[[], Explanation]", out: Path, json: str | None, rerun: str
) -> None:
    from datetime import UTC, datetime

    from farm.cli.outcome import conclude
    from farm.jobs.explain.files import record
    from farm.report.pages import write_index, write_report
    from farm.signals import unwind_when_stopped

    require_writable("--json", json)
    unwind_when_stopped()
    started = datetime.now(UTC)
    try:
        writer = record(path.name, search(), out, rerun, started)
    except KeyboardInterrupt:
        raise Cancelled("stopped before any layer was judged") from None
    page = write_report(writer.run, writer.folder)
    write_index(out)
    conclude(writer.run, writer.folder, page, json)


def bundle(
    run: Annotated[str, typer.Argument(metavar="RUN", help="An id, a label, or latest.")],
    case: Annotated[str, typer.Argument(metavar="CASE", help="A case's id.")],
    to: Annotated[Path, typer.Option("--to", metavar="FILE.zip", help="The archive to write.")],
    suites: Suites = None,
    with_files: Annotated[
        bool, typer.Option("--with-files", help="Add the model, the inputs and the pushed files.")
    ] = False,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Pack one case for a vendor or a colleague. A script in it repeats the case."""
    from farm.history.runs import find_run
    from farm.jobs.bundle.archive import Bundle

    if to.suffix.lower() != ".zip":
        raise UsageError(f"--to {shown(to)}: a bundle is a ZIP archive", advice="end the name with .zip")
    require_writable("--to", to)
    require_writable("--json", json)
    packed = Bundle(find_run(out, run), case, devices, suites, with_files=with_files)
    names = packed.write(to)
    for warning in packed.warnings:
        warn(warning)
    write_json(json, {"bundle": shown(to), "id": packed.case.id, "files": names, "warnings": packed.warnings})
    if json != "-":
        print(f"Wrote {shown(to)}: {len(names)} files, {size_text(to.stat().st_size)}.")
