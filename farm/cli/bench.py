"""`farm bench`: one model, with no workspace."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.front import JobOptions, JUnit, request_of
from farm.cli.options import DEVICES, REPORTS, WAIT, Devices, Json, Out, Verbose, Wait
from farm.cli.terminal import tell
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
            help="A board's name, user@host[:port], adb:SERIAL or a serial port. Default: this computer.",
        ),
    ] = None,
    board_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The board's type, such as imx8mp.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", metavar="FILE", help="A photo, tensor or WAV. Default: made-up data."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="NAME=1x3x640x640", help="For an input that the model leaves open."),
    ] = None,
    backend: Annotated[
        Backend | None,
        typer.Option("--backend", case_sensitive=False, help="Default: each that can run the file."),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", help="Write a suite and an inventory, so that farm run repeats it.")
    ] = False,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Time one model. Needs no workspace."""
    import tempfile

    from farm.jobs.bench.session import BenchPlan, BenchRequest, BenchSession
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
            tell(f"wrote {shown(path)}")
        plan.keep_host_keys(out)
        request = request_of(plan.devices, out, wait, rerun=rerun, title=model.name, history=False)
        request["profile"] = find_runtime(plan.runtime).profiles
        JobOptions(json, verbose, junitxml).run(BenchSession, [plan.suite], request)
