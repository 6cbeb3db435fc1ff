"""`farm deploy`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from farm.cli.front import Boards, Cases, JobOptions, JUnit, request_of
from farm.cli.options import DEVICES, REPORTS, WAIT, Devices, Json, Out, Suites, Verbose, Verify, Wait
from farm.errors import UsageError

if TYPE_CHECKING:
    from farm.results.deployment import Action


def deploy(
    suites: Suites = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would change.")] = False,
    status: Annotated[
        bool, typer.Option("--status", help="Say what each board holds, hashed afresh.")
    ] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Go back to the previous release.")] = False,
    batch: Annotated[
        int, typer.Option("--batch", metavar="N", min=1, help="Boards at a time, after the first.")
    ] = 1,
    board: Boards = None,
    case: Cases = None,
    junitxml: JUnit = None,
    devices: Devices = DEVICES,
    out: Out = REPORTS,
    json: Json = None,
    wait: Wait = WAIT,
    verify: Verify = False,
    verbose: Verbose = False,
) -> None:
    """Ship what passed to each board. It first runs the cases that have `deploy`."""
    from farm.jobs.deploy.session import DeploySession

    flags: dict[Action, bool] = {"dry-run": dry_run, "status": status, "rollback": rollback}
    asked = [action for action, is_given in flags.items() if is_given]
    if asked[1:]:
        raise UsageError(f"--{asked[0]} and --{asked[1]} cannot be combined", advice="give one of them")
    job = partial(DeploySession, action=asked[0] if asked else "deploy", batch=batch)
    request = request_of(devices, out, wait, boards=board, case_ids=case, verify=verify)
    JobOptions(json, verbose, junitxml).run(job, suites, request)
