"""The commands that run suites: `run`, `compare`, `accept`, `gate`, `bench` and `demo`."""

import shlex
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.backends import BACKENDS
from farm.cli.front import Boards, Cases, JobOptions, JUnit, Keywords, given_name, request_of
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
    Verify,
    Wait,
    channel_figures,
    seconds,
)
from farm.cli.terminal import tell, warn
from farm.errors import FarmError
from farm.text import shown

BackendChoice = StrEnum("BackendChoice", sorted(BACKENDS))  # type: ignore[misc]


def run(
    context: typer.Context,
    suites: Suites = None,
    board: Boards = None,
    case: Cases = None,
    keywords: Keywords = None,
    label: Annotated[
        str | None, typer.Option("--label", metavar="TEXT", help="Name the run, for farm diff.")
    ] = None,
    no_history: Annotated[
        bool, typer.Option("--no-history", help="Keep the run out of the baselines.")
    ] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Time each layer, in a launch of its own.")
    ] = False,
    save_outputs: Annotated[
        bool, typer.Option("--save-outputs", help="Keep each input's output tensors, as .npz.")
    ] = False,
    notify: Annotated[
        bool, typer.Option("--notify", help="Send what is new to the Apprise URLs in FARM_NOTIFY.")
    ] = False,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Run the suites: answers, limits and regressions. Arguments after -- go to pytest."""
    from farm.jobs.nightly.session import RunSession

    request = request_of(
        devices, out, wait, boards=board, case_ids=case, verify=verify, save_outputs=save_outputs
    )
    request |= {"label": given_name("--label", label), "history": not no_history, "profile": profile}
    options = JobOptions(json, verbose, junitxml, keywords, context.obj)
    if not notify:
        return options.run(RunSession, suites, request)
    from farm.jobs.nightly import news

    try:
        options.run(news.NotifyingSession, suites, request)
    except FarmError as error:
        if fault := news.send("The run did not start", str(error)[:1000], out):
            warn(fault)
        raise


def compare(
    context: typer.Context,
    suites: Suites = None,
    rounds: Annotated[int, typer.Option("--rounds", min=2, help="How often each side runs.")] = 6,
    board: Boards = None,
    case: Cases = None,
    keywords: Keywords = None,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Compare CPU and NPU on the same board."""
    from farm.jobs.compare.session import CompareSession

    job = partial(CompareSession, rounds=rounds)
    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    JobOptions(json, verbose, junitxml, keywords, context.obj).run(job, suites, request)


def accept(
    context: typer.Context,
    board: Annotated[str, typer.Argument(metavar="BOARD", help="Where the unit is plugged in.")],
    serial: Annotated[str, typer.Option("--serial", metavar="SN", help="The number on the unit's label.")],
    suites: Suites = None,
    like: Annotated[
        list[str] | None, typer.Option("--like", metavar="BOARD", help="A known-good unit to match.")
    ] = None,
    soak: Annotated[
        str | None,
        typer.Option("--soak", metavar="TIME", help="Repeat the cases for this long, such as 30m."),
    ] = None,
    lot: Annotated[
        str | None, typer.Option("--lot", metavar="NAME", help="File the unit under this lot, for farm lot.")
    ] = None,
    operator: Annotated[
        str | None, typer.Option("--operator", metavar="NAME", help="Who tested it. Default: your login.")
    ] = None,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verbose: Verbose = False,
) -> None:
    """Test one unit: ACCEPT, REJECT or INCOMPLETE."""
    from farm.host.user import user_name
    from farm.jobs.accept.session import AcceptSession

    job = partial(AcceptSession, board=board, serial=serial.strip(), operator=operator or user_name())
    soak_s, good = seconds("--soak", soak or "0"), list(dict.fromkeys(like or ()))
    job = partial(job, like=good, soak_s=soak_s, lot=given_name("--lot", lot))
    JobOptions(json, verbose, junitxml, passed_on=context.obj).run(
        job, suites, request_of(devices, out, wait)
    )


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
    wait: Wait = WAIT,
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Compare a pull request with its base. Exits 1 if anything is worse, and 3 if undecided."""
    import tempfile

    from farm.jobs.gate.session import GateSession

    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    with tempfile.TemporaryDirectory(prefix="farm-gate-") as scratch:
        job = partial(GateSession, base=base, scratch=Path(scratch).resolve())
        JobOptions(json, verbose, junitxml, keywords, context.obj).run(job, suites, request)


def bench(
    model: Annotated[list[Path], typer.Argument(metavar="MODEL", help="One model file or several.")],
    on: Annotated[
        list[str] | None,
        typer.Option(
            "--on",
            metavar="WHERE",
            help="A board's name, user@host[:port], adb:SERIAL or a serial port. May be repeated. "
            "Default: host, this computer.",
        ),
    ] = None,
    board_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="The board's type, such as imx8mp.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--input", metavar="FILE", help="A photo, tensor or WAV. Default: synthetic data."),
    ] = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="NAME=1x3x640x640", help="For an input with dynamic dimensions."),
    ] = None,
    backend: Annotated[
        BackendChoice | None,
        typer.Option("--backend", case_sensitive=False, help="Default: each that can run the file."),
    ] = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(
            "--threads", metavar="N", min=1, max=1024, help="CPU threads. May be repeated. Default: 1."
        ),
    ] = None,
    dataset: Annotated[
        Path | None,
        typer.Option("--dataset", metavar="PATH", help="A labelled set of classes or boxes to score."),
    ] = None,
    labels: Annotated[
        Path | None, typer.Option("--labels", metavar="FILE", help="The names of the classes.")
    ] = None,
    mean: Mean = "",
    std: Std = "",
    decoder: Annotated[
        str | None, typer.Option("--decoder", metavar="NAME", help="A detector's decoder, such as yolov8.")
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
    """Time models on boards. Needs no workspace."""
    import tempfile

    from farm.jobs.bench.files import BenchFiles, BenchRequest
    from farm.jobs.bench.session import BenchSession
    from farm.runner.workspace import SUITES

    name = backend and backend.value
    asked = BenchRequest(
        model,
        on or (),
        board_type,
        inputs or (),
        name,
        shapes or (),
        threads or (),
        dataset,
        labels,
        channel_figures("--mean", mean),
        channel_figures("--std", std),
        decoder,
    )
    given = {
        "on": on,
        "type": [board_type],
        "backend": [name],
        "input": inputs,
        "shape": shapes,
        "threads": threads,
        "dataset": [dataset],
        "labels": [labels],
        "mean": [mean],
        "std": [std],
        "decoder": [decoder],
    }
    options = [
        word
        for key, values in given.items()
        for value in values or ()
        if value
        for word in (f"--{key}", value)
    ]
    rerun = shlex.join(map(str, ["farm", "bench", *model, *options]))
    title = f"{len(model)} models" if model[1:] else model[0].name
    with tempfile.TemporaryDirectory(prefix="farm-bench-") as scratch:
        files = BenchFiles(asked, devices, Path(scratch))
        for path in files.save(SUITES) if save else ():
            tell(f"wrote {shown(path)}")
        request = request_of(files.devices, out, wait, rerun=rerun, title=title, history=False)
        job = partial(BenchSession, devices=devices, left_out=files.left_out)
        JobOptions(json, verbose, junitxml).run(job, [files.suite], request)


def demo(out: Out = REPORTS, json: Json = None, junitxml: JUnit = None, verbose: Verbose = False) -> None:
    """Benchmark a real model on this computer. Needs no workspace."""
    from farm.demo.workspace import prepare_demo
    from farm.jobs.nightly.session import RunSession

    folder, title = prepare_demo(tell)
    request = request_of(folder / "devices", out, WAIT, title=title, rerun="farm demo")
    JobOptions(json, verbose, junitxml).run(RunSession, [folder / "suites"], request)
