"""The commands that make a report: `demo`, `run`, `compare`, `accept` and `report`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.front import Boards, Cases, Front, JUnit, Keywords, given_name, request_of
from farm.cli.options import (
    DEVICES,
    REPORTS,
    Devices,
    Json,
    Out,
    Suites,
    Verbose,
    Verify,
    Wait,
    seconds,
)
from farm.errors import UsageError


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
    wait: Wait = "10m",
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Run the nightly job. Arguments after -- go to pytest."""
    from farm.jobs.run import RunSession

    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    request |= {"label": given_name("--label", label), "history": not no_history, "profile": profile}
    Front(json, verbose, junitxml, keywords, context.obj).run(RunSession, suites, request)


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
    wait: Wait = "10m",
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Compare CPU and NPU on the same board."""
    from farm.jobs.compare import CompareSession

    job = partial(CompareSession, rounds=rounds)
    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    Front(json, verbose, junitxml, keywords, context.obj).run(job, suites, request)


def accept(
    context: typer.Context,
    board: Annotated[str, typer.Argument(metavar="BOARD", help="Where the unit is plugged in.")],
    serial: Annotated[str, typer.Option("--serial", metavar="SN", help="The number on the unit's label.")],
    suites: Suites = None,
    like: Annotated[
        list[str] | None, typer.Option("--like", metavar="BOARD", help="A known-good unit to match.")
    ] = None,
    soak: Annotated[
        str | None, typer.Option("--soak", metavar="TIME", help="Repeat under load this long, such as 30m.")
    ] = None,
    lot: Annotated[
        str | None, typer.Option("--lot", metavar="NAME", help="The delivery that it belongs to.")
    ] = None,
    operator: Annotated[
        str | None, typer.Option("--operator", metavar="NAME", help="Who tested it. Default: your login.")
    ] = None,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = "10m",
    verbose: Verbose = False,
) -> None:
    """Test one unit: ACCEPT, REJECT or INCOMPLETE."""
    from farm.host.user import user_name
    from farm.jobs.accept.session import AcceptRequest, AcceptSession

    order = AcceptRequest(
        board,
        serial.strip(),
        operator or user_name(),
        like or (),
        seconds("--soak", soak or "0"),
        given_name("--lot", lot),
    )
    Front(json, verbose, junitxml, passed_on=context.obj).run(
        partial(AcceptSession, order=order), suites, request_of(devices, out, wait)
    )


def demo(out: Out = REPORTS, json: Json = None, junitxml: JUnit = None, verbose: Verbose = False) -> None:
    """Benchmark a real model on this computer. Needs no workspace."""
    from farm.demo.workspace import prepare_demo
    from farm.jobs.run import RunSession

    folder, title = prepare_demo(lambda text: print(text, file=sys.stderr))
    request = request_of(folder / "devices", out, "10m", title=title, rerun="farm demo")
    Front(json, verbose, junitxml).run(RunSession, [folder / "suites"], request)


def report(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the newest.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Redraw every run's report.")] = False,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Redraw a report from its record, and exit as that run did."""
    from farm.cli.outcome import conclude
    from farm.history.prune import is_pruned
    from farm.history.record import read_run, run_folders
    from farm.history.runs import find_run
    from farm.report.pages import write_index, write_report

    chosen = find_run(out, run_id or "latest")
    for folder in run_folders(out):
        if folder != chosen and not is_pruned(folder) and (every or not _has_final_page(folder)):
            try:
                write_report(read_run(folder), folder)
            except UsageError as error:
                print(error, file=sys.stderr)
    if is_pruned(chosen):
        print(f"run {chosen.name} was pruned, so its page has no logs or pictures", file=sys.stderr)
    stored = read_run(chosen)
    page = write_report(stored, chosen)
    write_index(out)
    conclude(stored, chosen, page, json)


def _has_final_page(folder: Path) -> bool:
    """A run that was killed has at most the page from its start."""
    from farm.history.record import RECORD_NAME
    from farm.report.pages import PAGE_NAME

    page = folder / PAGE_NAME
    return page.exists() and page.stat().st_mtime >= (folder / RECORD_NAME).stat().st_mtime
