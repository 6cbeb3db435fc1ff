"""The commands that make a report: `demo`, `run`, `compare`, `accept` and `report`."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
    require_writable,
    seconds,
)
from farm.errors import UsageError
from farm.text import did_you_mean, shown

if TYPE_CHECKING:
    from farm.runner.session import Request, Session
    from farm.runner.workspace import Workspace

Boards = Annotated[list[str] | None, typer.Option("--board", metavar="NAME", help="Only this board.")]
Cases = Annotated[list[str] | None, typer.Option("--case", metavar="ID", help="Only this case.")]
Keywords = Annotated[str | None, typer.Option("-k", metavar="EXPR", help="Select cases as pytest's -k does.")]
JUnit = Annotated[Path | None, typer.Option("--junitxml", metavar="FILE", help="Write JUnit XML.")]


@dataclass(frozen=True)
class _Front:
    """The options that concern pytest and the terminal, not the run itself."""

    json: str | None
    verbose: bool
    junitxml: Path | None = None
    keywords: str | None = None
    passed_on: Sequence[str] = ()

    def run(
        self,
        job: Callable[["Workspace", "Request"], "Session"],
        suites: list[Path] | None,
        request: dict[str, Any],
    ) -> None:
        from farm.cli.outcome import conclude
        from farm.cli.progress import Progress
        from farm.cli.terminal import configure_logging
        from farm.plugin.launch import run_pytest
        from farm.runner.session import Request
        from farm.runner.workspace import load_workspace

        workspace = load_workspace(request["devices"], suites)
        require_writable("--json", self.json)
        require_writable("--junitxml", self.junitxml)
        options = [f"-k={self.keywords}"] if self.keywords else []
        options += [f"--junitxml={self.junitxml}"] if self.junitxml else []
        with Progress(live=not self.passed_on) as progress:
            configure_logging(self.verbose, progress)
            session = job(workspace, Request(watcher=progress, **request))
            report = run_pytest(session, options, self.passed_on)
        if not (report and session.writer):
            raise typer.Exit(3)  # such as `-- --collect-only`: nothing was measured
        conclude(session.writer.run, report, self.json)


def _request(devices: Path, out: Path, wait: str, **more: Any) -> dict[str, Any]:
    given = {name: value for name, value in more.items() if value is not None}
    return {"devices": devices, "out": out, "wait": seconds("--wait", wait), **given}


def run(
    context: typer.Context,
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
    """Run the nightly job. Arguments after -- go to pytest."""
    from farm.jobs.run import RunSession

    request = _request(devices, out, wait, boards=board, case_ids=case, verify=verify)
    _Front(json, verbose, junitxml, keywords, context.obj).run(RunSession, suites, request)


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
    request = _request(devices, out, wait, boards=board, case_ids=case, verify=verify)
    _Front(json, verbose, junitxml, keywords, context.obj).run(job, suites, request)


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
        board, serial.strip(), operator or user_name(), like or (), seconds("--soak", soak or "0")
    )
    _Front(json, verbose, junitxml, passed_on=context.obj).run(
        partial(AcceptSession, order=order), suites, _request(devices, out, wait)
    )


def demo(out: Out = REPORTS, json: Json = None, junitxml: JUnit = None, verbose: Verbose = False) -> None:
    """Benchmark a real model on this computer. Needs no workspace."""
    from farm.demo.workspace import prepare_demo
    from farm.jobs.run import RunSession

    folder, title = prepare_demo(lambda text: print(text, file=sys.stderr))
    request = _request(folder / "devices", out, "10m", title=title, rerun="farm demo")
    _Front(json, verbose, junitxml).run(RunSession, [folder / "suites"], request)


def report(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the newest.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Redraw every run's report.")] = False,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Redraw a report from its record, and exit as that run did."""
    from farm.cli.outcome import conclude
    from farm.history.record import read_run, run_folders
    from farm.report.pages import PAGE_NAME, write_index, write_report
    from farm.report.run_list import digest_of

    folders = {folder.name: folder for folder in run_folders(out)}
    if not folders:
        raise UsageError(f"there are no runs in {shown(out)}; `farm run` makes one, or pass --out DIR")
    if run_id in (None, "latest"):
        chosen = max(folders.values(), key=lambda folder: digest_of(folder).started)
    elif (name := Path(run_id).name) in folders:
        chosen = folders[name]
    else:
        raise UsageError(f"there is no run '{run_id}' in {shown(out)}; {did_you_mean(name, folders)}")
    for folder in folders.values():
        # Runs that were killed have no page yet.
        if folder != chosen and (every or not (folder / PAGE_NAME).exists()):
            try:
                write_report(read_run(folder), folder)
            except UsageError as error:
                print(error, file=sys.stderr)
    stored = read_run(chosen)
    page = write_report(stored, chosen)
    write_index(out)
    conclude(stored, page, json)
