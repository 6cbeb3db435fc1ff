"""A delivery of 50 virtual units at one address, with a mistyped number, two rejects and a slow unit."""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.delivery import LOT, came_out_right, deliver
from tests.support.workspace import Workspace


def figures(tmp: Path, units: int) -> list[Figure]:
    ws, started = Workspace(tmp / "workspace"), time.perf_counter()
    lot, _ = deliver(ws, units)
    return [
        Figure("units in the lot", lot["units"], least=units, most=units),
        Figure("the counts, the rejects and the outlier are right", came_out_right(lot, units), least=1),
        Figure("seconds a unit, with its boot", (time.perf_counter() - started) / units),
        Figure("seconds for farm lot", cost_of([*FARM, "lot", LOT], ws.root).seconds),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 50))
