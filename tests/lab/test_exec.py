"""`farm exec` gives a command its own options, and keeps its own."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "printed", "is_verbose"),
    [
        (["b", "ls", "-d", "/"], "/\n", False),
        (["b", "echo", "x", "-v", "-h", "--help"], "x -v -h --help\n", False),
        (["-v", "--timeout", "60", "b", "echo", "x", "--wait=1m"], "x\n", True),
        (["b", "echo x", "-v", "--devices", "devices"], "x\n", True),
        (["b", "--", "echo", "--timeout"], "--timeout\n", False),
    ],
)
def test_whose_options_they_are(ws, arguments, printed, is_verbose):
    done = ws.farm("exec", *arguments)
    assert (done.returncode, done.stdout, "b$ " in done.stderr) == (0, printed, is_verbose)
