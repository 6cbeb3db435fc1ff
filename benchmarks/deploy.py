"""Deployments under a reader, and to a rack: python -m benchmarks.deploy [BOARDS SECONDS DEPLOYMENTS]"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.boards import Dropbear, OpenSsh
from tests.support.releases import race_a_reader
from tests.support.workspace import Workspace, scripted


def reader_figures(tmp: Path, deployments: int) -> list[Figure]:
    with Dropbear(tmp / "busybox") as board:
        good, bad = race_a_reader(board, deployments)
    return [
        Figure(f"whole releases read on BusyBox through {deployments} deployments", good, least=deployments),
        Figure("missing or mixed releases read", bad, most=0),
    ]


def rack_figures(tmp: Path, count: int, seconds: int) -> list[Figure]:
    ws = Workspace(tmp / "workspace")
    deploy = {"to": "/opt/app", "restart": "true", "check": "test -s model.bin"}
    ws.suite(m=scripted(f"sleep {seconds}; echo took 2 ms", model="model.bin", deploy=deploy))
    with contextlib.ExitStack() as stack:
        boards = [stack.enter_context(OpenSsh(tmp / f"b{number}")) for number in range(count)]
        ws.boards(**{board.tmp.name: {"type": "linux", **board.inventory} for board in boards})
        os.sync()  # or the disk is still busy with the boards' root folders
        ws.write("suites/model.bin", "weights" * 10_000)
        one = cost_of([*FARM, "deploy", "--board", "b0"], ws.root)
        ws.write("suites/model.bin", "WEIGHTS" * 10_000)
        every = cost_of([*FARM, "deploy", "--batch", str(count)], ws.root)
    deployed = sum(one.status == "deployed" for one in ws.runs()[-1].deployments)
    return [
        Figure(f"seconds to deploy to one board whose case takes {seconds} s", one.seconds),
        Figure(f"seconds for {count} boards: the first, then the rest at once", every.seconds),
        Figure("their ratio", every.seconds / one.seconds, most=2.5),
        Figure("boards that got the release", deployed, least=count),
    ]


if __name__ == "__main__":
    count, seconds, deployments = map(int, sys.argv[1:] or (64, 20, 200))
    with tempfile.TemporaryDirectory() as folder:
        conclude(reader_figures(Path(folder), deployments) + rack_figures(Path(folder), count, seconds))
