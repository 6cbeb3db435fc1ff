"""The commands that run suites: `run`, `compare`, `accept`, `gate` and `demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.front import Boards, Cases, JobOptions, JUnit, Keywords, given_name, request_of
from farm.cli.options import (
    DEVICES,
    REPORTS,
    WAIT,
    Devices,
    Json,
    Out,
    Suites,
    Verbose,
    Verify,
    Wait,
    seconds,
)
from farm.cli.terminal import tell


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

    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    request |= {"label": given_name("--label", label), "history": not no_history, "profile": profile}
    JobOptions(json, verbose, junitxml, keywords, context.obj).run(RunSession, suites, request)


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
    from farm.jobs.accept.session import AcceptRequest, AcceptSession

    asked = AcceptRequest(
        board,
        serial.strip(),
        operator or user_name(),
        like or (),
        seconds("--soak", soak or "0"),
        given_name("--lot", lot),
    )
    JobOptions(json, verbose, junitxml, passed_on=context.obj).run(
        partial(AcceptSession, asked=asked), suites, request_of(devices, out, wait)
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


def demo(out: Out = REPORTS, json: Json = None, junitxml: JUnit = None, verbose: Verbose = False) -> None:
    """Benchmark a real model on this computer. Needs no workspace."""
    from farm.demo.workspace import prepare_demo
    from farm.jobs.nightly.session import RunSession

    folder, title = prepare_demo(tell)
    request = request_of(folder / "devices", out, WAIT, title=title, rerun="farm demo")
    JobOptions(json, verbose, junitxml).run(RunSession, [folder / "suites"], request)
