"""Many virtual ssh boards beside one of them alone: python -m benchmarks.rack [BOARDS]"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace, scripted

CASES = 4
# By the number of boards: the seconds of work on each, and the goals for the ratio and the memory.
RACKS = {64: (20, 1.3, 400), 256: (60, 1.25, 600)}


def figures(tmp: Path, count: int) -> list[Figure]:
    seconds, ratio, megabytes = RACKS[count]
    ws = Workspace(tmp / "workspace")
    ws.write("suites/model.bin", "weights" * 10_000)
    tool = f"sleep {seconds / CASES:g}; echo took 2 ms"
    ws.suite(**{f"m{number}": scripted(tool, model="model.bin") for number in range(CASES)})
    with contextlib.ExitStack() as stack:
        boards = [stack.enter_context(OpenSsh(tmp / f"b{number}")) for number in range(count)]
        ws.boards(**{board.tmp.name: {"type": "linux", **board.inventory} for board in boards})
        os.sync()  # or the disk is still busy with the boards' root folders
        one = cost_of([*FARM, "run", "--board", "b0"], ws.root)
        every = cost_of([*FARM, "run"], ws.root)
    retried = {case.board for case in ws.runs()[-1].cases if case.attempts > 1}
    return [
        Figure(f"seconds for one board with {seconds} s of work", one.seconds),
        Figure(f"seconds for {count} boards", every.seconds),
        Figure("their ratio", every.seconds / one.seconds, most=ratio),
        Figure("boards that passed at the first try", count - len(retried), least=count),
        Figure(f"peak MB for {count} boards", every.peak_mb, most=megabytes),
    ]


if __name__ == "__main__":
    found = []
    for count in list(map(int, sys.argv[1:])) or RACKS:
        with tempfile.TemporaryDirectory() as folder:
            found += figures(Path(folder), count)
    conclude(found)
