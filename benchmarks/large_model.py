"""A whole `farm run` with an unchanged 1 GiB model, beside one with a tiny model."""

import itertools
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace, scripted

ROUNDS = 5


def figures(tmp: Path) -> list[Figure]:
    ws = Workspace(tmp / "workspace")
    ws.write("suites/tiny.bin", "weights")
    with (ws.root / "suites/large.bin").open("wb") as file:
        file.writelines(itertools.repeat(os.urandom(1 << 20), 1024))
    names = ("large", "tiny")
    ws.suite(**{name: scripted("test -s {model} && echo took 2 ms", model=f"{name}.bin") for name in names})
    with OpenSsh(tmp / "board") as board:
        ws.boards(b={"type": "linux", **board.inventory})
        cost_of([*FARM, "run"], ws.root)
        os.sync()
        commands = [[*FARM, "run", "--case", f"{name}[b-cpu]"] for name in names]
        rounds = [[cost_of(command, ws.root).seconds for command in commands] for _ in range(ROUNDS)]
    large, tiny = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure("seconds with 1 GiB", large),
        Figure("seconds with a tiny model", tiny),
        Figure("their ratio", large / tiny, most=1.2),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
