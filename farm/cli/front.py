"""What the commands that run cases share: their options, and running a job to its end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.options import require_writable, seconds
from farm.cli.terminal import configure_logging
from farm.errors import Cancelled, UsageError
from farm.signals import unwind_when_stopped

if TYPE_CHECKING:
    from farm.results import Run
    from farm.runner.request import Request
    from farm.runner.session import Session
    from farm.runner.workspace import Workspace

MAX_NAME_LENGTH = 200

Boards = Annotated[
    list[str] | None, typer.Option("--board", metavar="NAME", help="Only this board. May be repeated.")
]
Cases = Annotated[
    list[str] | None, typer.Option("--case", metavar="ID", help="Only this case. May be repeated.")
]
Keywords = Annotated[str | None, typer.Option("-k", metavar="EXPR", help="Select cases as pytest's -k does.")]
JUnit = Annotated[Path | None, typer.Option("--junitxml", metavar="FILE", help="Write JUnit XML.")]


@dataclass(frozen=True)
class JobOptions:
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
        options = [f"-k={self.keywords}"] if self.keywords else []
        options += [f"--junitxml={self.junitxml}"] if self.junitxml else []
        unwind_when_stopped()
        try:
            from farm.cli.outcome import conclude
            from farm.cli.progress import Progress
            from farm.plugin.launch import run_pytest
            from farm.report.ci_files import complete_junit
            from farm.runner.request import Request
            from farm.runner.workspace import load_workspace

            workspace = load_workspace(request["devices"], suites)
            require_writable("--json", self.json)
            require_writable("--junitxml", self.junitxml)
            with Progress(live=not self.passed_on) as progress:
                configure_logging(self.verbose, progress)
                session = job(workspace, Request(watcher=progress, **request))
                run_pytest(session, options, self.passed_on)
        except KeyboardInterrupt:
            raise Cancelled("stopped before any case ran") from None
        if not (writer := session.writer):
            raise typer.Exit(3)  # such as `-- --collect-only`: nothing was measured

        def add_gap(gap: str) -> "Run":
            writer.gap(gap)
            session.draw()
            if self.junitxml:
                complete_junit(self.junitxml, writer.run, {case.id for case in writer.run.cases})
            return writer.run

        conclude(writer.run, writer.folder, session.report, self.json, add_gap)


def discard_old_results(command: Callable[..., None] | None, arguments: Sequence[str]) -> None:
    """Done before the arguments are checked, so that a mistake in them leaves no old verdict either."""
    gives_verdict = command and {"json", "out"} <= command.__annotations__.keys()
    if not gives_verdict or {"-h", "--help"} & set(arguments):
        return
    import argparse

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--json", "--junitxml", "--junit-xml", action="append", nargs="?", default=[])
    for name in parser.parse_known_args(arguments)[0].json:
        if name and Path(name).suffix.lower() in (".yaml", ".yml", ".py") and Path(name).is_file():
            raise UsageError(f"{name} would be overwritten", advice="name a file such as --json result.json")
        if name and name != "-":
            from farm.report.ci_files import discard_result

            discard_result(Path(name))


def request_of(devices: Path, out: Path, wait: str, **more: Any) -> dict[str, Any]:
    given = {name: value for name, value in more.items() if value is not None}
    return {"devices": devices, "out": out, "wait": seconds("--wait", wait), **given}


def given_name(option: str, text: str | None) -> str | None:
    """A label or a lot's name: any text on one line."""
    if text is None:
        return None
    name = " ".join(text.split())
    if not name or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"{option}: give printable text of 1 to {MAX_NAME_LENGTH} characters")
    return name
