"""Runs a job in this process, with no pytest inside and no pages, for tests that need many runs."""

from farm.jobs.accept.session import AcceptSession
from farm.jobs.compare.session import CompareSession
from farm.jobs.nightly.session import RunSession
from farm.runner.request import Request
from farm.runner.workspace import load_workspace


def run_job(ws, job, *, rounds=2, board="b", serial="SN-1", like=(), soak=None):
    """The finished run."""
    workspace = load_workspace(ws.root / "devices", [ws.root / "suites"])
    request = Request(ws.root / "devices", ws.reports)
    if job == "accept":
        session = AcceptSession(
            workspace, request, board=board, serial=serial, operator="tester", like=like, soak_s=soak
        )
    else:
        session = (
            CompareSession(workspace, request, rounds) if job == "compare" else RunSession(workspace, request)
        )
    session.draw = lambda: None
    session.start(session.cases, [])
    for case in session.cases:
        session.result(case)
    session.finish(interrupted=False, complete=True)
    return session.writer.run
