"""The long fault run: python -m benchmarks.faults [SEED]. It stops at the first thing that does not hold."""

import itertools
import sys
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude
from tests.support import interrupted, releases
from tests.support.boards import Dropbear, OpenSsh
from tests.support.faults import FaultyRack

FAULTS = 200

if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    with tempfile.TemporaryDirectory() as folder, FaultyRack(Path(folder), seed, boards=6) as rack:
        while rack.dealt.total() < FAULTS:
            rack.round(faults_a_board=4)
    for work, fault in itertools.product(interrupted.WORKS, interrupted.FAULTS):
        with tempfile.TemporaryDirectory() as folder, OpenSsh(Path(folder, "board")) as board:
            interrupted.interrupt(Path(folder, "workspace"), board, work, fault)
        rack.dealt[f"{fault}, in the later launches of a {work}"] += 1
    for fault, is_bad in itertools.product(releases.FAULTS, (False, True)):
        with tempfile.TemporaryDirectory() as folder, Dropbear(Path(folder, "board")) as board:
            steps = releases.strike_each_step(board, fault, is_bad=is_bad)
        rack.dealt[f"{fault}, at each step of a deployment" + " that is rolled back" * is_bad] += steps
    counts = [Figure(fault, count) for fault, count in sorted(rack.dealt.items())]
    conclude([*counts, Figure("faults, all ended as they should", rack.dealt.total(), least=FAULTS)])
