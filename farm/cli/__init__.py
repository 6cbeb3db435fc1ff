"""The `farm` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from farm import __version__
from farm.cli import boards, build, deploy, explain, files, history, inspect, jobs, parse, stored, summaries
from farm.cli.front import discard_old_results
from farm.cli.terminal import tell
from farm.errors import CaseFailure, FarmError, UsageError

_COMMANDS = (
    jobs.demo,
    jobs.bench,
    files.init,
    files.check,
    boards.doctor,
    jobs.run,
    jobs.compare,
    jobs.accept,
    jobs.gate,
    explain.explain,
    explain.bundle,
    deploy.deploy,
    history.history,
    history.baseline,
    history.void,
    summaries.diff,
    summaries.lot,
    stored.report,
    history.export,
    stored.prune,
    boards.status,
    boards.exec_,
    boards.push,
    boards.pull,
    boards.trust,
    build.build,
    inspect.inspect,
    parse.parse,
    files.schema,
)
_PARSERS = {"inspect": inspect.InspectCommand, "exec": boards.ExecCommand}
_PASS_ON_TO_PYTEST = ("run", "compare", "accept", "gate")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"farm {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Benchmark and regression-test neural networks on a shelf of edge NPU boards."""


def application(first_word: str = "") -> typer.Typer:
    """With every command, or only the one that `first_word` names, since each takes time to set up."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    commands = {command.__name__.rstrip("_"): command for command in _COMMANDS}
    for name in [first_word] if first_word in commands else commands:
        app.command(name, cls=_PARSERS.get(name))(commands[name])
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for_pytest: list[str] = []
    if "--" in arguments and arguments[0] in _PASS_ON_TO_PYTEST:
        split = arguments.index("--")
        arguments, for_pytest = arguments[:split], arguments[split + 1 :]
    # Start-up makes many lasting objects and no garbage; searching them slows every command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        command = next((one for one in _COMMANDS if [one.__name__] == arguments[:1]), None)
        discard_old_results(command, [*arguments, *for_pytest])
        application(*arguments[:1])(arguments, prog_name="farm", obj=for_pytest)
    except FarmError as error:
        tell(error)
        sys.exit(2 if isinstance(error, UsageError) else 1 if isinstance(error, CaseFailure) else 3)
    except OSError as error:
        about = f"{error.filename}: " if error.filename else ""
        tell(f"{about}{error.strerror or error}")
        sys.exit(3)
