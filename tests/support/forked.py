"""Runs `farm` in a process forked from one that has its libraries imported, which halves the suite's time."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "chardet",
        "jinja2",
        "paramiko",
        "pytest",
        "farm.cli",
        "farm.plugin.launch",
        "farm.report.pages",
        __name__,
    ]
)


def run_forked(arguments, cwd, timeout):
    """As `subprocess.run` would, with no input and both streams captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        given = (arguments, cwd or Path.cwd(), dict(os.environ), streams)
        process = _context.Process(target=_farm, args=given)
        process.start()
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(arguments, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text(errors="replace") for path in streams)
        )


def _farm(arguments, cwd, environment, streams):
    from farm.cli import main

    for number, path in enumerate([os.devnull, *streams]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["farm", *arguments]
    main()
