"""64 virtual ssh boards with 20 s of work each, beside one of them alone."""

import contextlib
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace, scripted

BOARDS = 64
CASES = 4
SECONDS = 20


def figures(tmp: Path) -> list[Figure]:
    ws = Workspace(tmp / "workspace")
    ws.write("suites/model.bin", "weights" * 10_000)
    tool = f"sleep {SECONDS / CASES:g}; echo took 2 ms"
    ws.suite(**{f"m{number}": scripted(tool, model="model.bin") for number in range(CASES)})
    with contextlib.ExitStack() as stack:
        boards = [stack.enter_context(OpenSsh(tmp / f"b{number}")) for number in range(BOARDS)]
        ws.boards(**{board.tmp.name: {"type": "linux", **board.inventory} for board in boards})
        one = cost_of([*FARM, "run", "--board", "b0"], ws.root)
        every = cost_of([*FARM, "run"], ws.root)
    return [
        Figure("seconds for one board", one.seconds),
        Figure(f"seconds for {BOARDS} boards", every.seconds),
        Figure("their ratio", every.seconds / one.seconds, most=1.3),
        Figure(f"peak MB for {BOARDS} boards", every.peak_mb, most=400),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
