"""`farm bench` and `farm gate`: one model, and one change."""

import shlex
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.front import Boards, Cases, Front, JUnit, Keywords, request_of
from farm.cli.options import DEVICES, REPORTS, Devices, Json, Out, Suites, Verbose, Verify, Wait
from farm.text import shown


class Backend(StrEnum):
    cpu = "cpu"
    npu = "npu"


def bench(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    on: Annotated[
        str | None,
        typer.Option(
            "--on",
            metavar="WHERE",
            help="A board's name, user@host[:port], adb:SERIAL or a serial port. Default: here.",
        ),
    ] = None,
    board_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The board's type, such as imx8mp.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", metavar="FILE", help="A photo, tensor or WAV. Default: made up."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="NAME=1x3x640x640", help="Closes an input's open sides."),
    ] = None,
    backend: Annotated[
        Backend | None,
        typer.Option("--backend", case_sensitive=False, help="Default: each that can run the file."),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Write the inventory and suite, for farm run.")
    ] = False,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = "10m",
    verbose: Verbose = False,
) -> None:
    """Time one model, with no files to write."""
    import tempfile

    from farm.jobs.bench import BenchPlan, BenchRequest, BenchSession
    from farm.runner.workspace import SUITES
    from farm.runtimes.registry import find_runtime

    asked = BenchRequest(model, on, board_type, inputs or (), backend and backend.value, shapes or ())
    options = [("--on", on), ("--type", board_type), ("--backend", asked.backend)]
    options += [
        *(("--input", str(path)) for path in asked.inputs),
        *(("--shape", shape) for shape in asked.shapes),
    ]
    rerun = shlex.join(
        ["farm", "bench", str(model), *(word for name, value in options if value for word in (name, value))]
    )
    with tempfile.TemporaryDirectory(prefix="farm-bench-") as scratch:
        plan = BenchPlan(asked, devices, Path(scratch))
        for path in plan.save(SUITES) if save else ():
            print(f"wrote {shown(path)}", file=sys.stderr)
        plan.keep_host_keys(out)
        request = request_of(plan.devices, out, wait, rerun=rerun, title=model.name, history=False)
        request["profile"] = find_runtime(plan.runtime).profiles
        Front(json, verbose, junitxml).run(BenchSession, [plan.suite], request)


def gate(
    context: typer.Context,
    base: Annotated[
        str, typer.Argument(metavar="BASE", help="A git revision, or a folder with the old workspace.")
    ],
    suites: Suites = None,
    board: Boards = None,
    case: Cases = None,
    keywords: Keywords = None,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = "10m",
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Hold a change against its base. Exits 1 if anything is worse, 3 if undecided."""
    import tempfile

    from farm.jobs.gate.session import GateSession

    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    with tempfile.TemporaryDirectory(prefix="farm-gate-") as scratch:
        job = partial(GateSession, base=base, scratch=Path(scratch).resolve())
        Front(json, verbose, junitxml, keywords, context.obj).run(job, suites, request)
