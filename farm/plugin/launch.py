"""Runs pytest on behalf of the `farm` command."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from farm.errors import UsageError
from farm.plugin.driver import NO_XDIST, Driver
from farm.runner.session import Session

# With YAML suites alone, none of these has anything to do, and together they take longer than a warm run.
_IDLE_PLUGINS = (
    "doctest",
    "unittest",
    "pastebin",
    "faulthandler",
    "logging",
    "legacypath",
    "tmpdir",
    "unraisableexception",
)


def run_pytest(session: Session, options: Sequence[str], passed_on: Sequence[str]) -> None:
    """The session has no writer afterwards if `passed_on` asked pytest for something other than a run."""
    if any(re.fullmatch(r"-n\w*|--numprocesses.*|--dist.*", argument) for argument in passed_on):
        raise UsageError(NO_XDIST)
    workspace = session.workspace
    arguments = [*(str(path.absolute()) for path in workspace.paths), "-p", "no:farm", *options, *passed_on]
    if not session.leaves_pytest_cache:
        arguments.append("-pno:cacheprovider")
    plain = not (passed_on or workspace.python_files or Path("conftest.py").exists())
    if plain:
        arguments += ["--assert=plain", "--noconftest", "-c", os.devnull, "--rootdir", str(Path.cwd())]
        arguments += ["--confcutdir", str(Path.cwd())]  # or pytest lists every folder above it
        arguments += [f"-pno:{name}" for name in _IDLE_PLUGINS]
    driver = Driver(session)
    # pytest's own output is shown to those who passed it arguments; others get the farm's progress.
    said = io.StringIO()
    with _stdout_to_stderr(), contextlib.ExitStack() as stack:
        if not passed_on:
            stack.enter_context(contextlib.redirect_stdout(said))
            stack.enter_context(contextlib.redirect_stderr(said))
        if plain and "PYTEST_DISABLE_PLUGIN_AUTOLOAD" not in os.environ:
            os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            stack.callback(os.environ.pop, "PYTEST_DISABLE_PLUGIN_AUTOLOAD")
        status = pytest.main(["-q", "--no-header", "--tb=short", *arguments], plugins=[driver])
    if driver.refusal:
        raise driver.refusal
    if driver.interrupted and not session.writer:
        raise KeyboardInterrupt
    refused = status in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)
    if refused or (session.writer is None and status not in (0, pytest.ExitCode.NO_TESTS_COLLECTED)):
        raise UsageError(said.getvalue().strip() or "pytest could not start the run; see its message above")


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever a test or plug-in prints, stdout stays clean for `--json -`."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
