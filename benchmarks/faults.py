"""The long fault run: python -m benchmarks.faults [SEED]. It stops at the first thing that does not hold."""

import sys
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude
from tests.support.faults import FaultyRack

FAULTS = 200

if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    with tempfile.TemporaryDirectory() as folder, FaultyRack(Path(folder), seed, boards=6) as rack:
        while rack.dealt.total() < FAULTS:
            rack.round(faults_a_board=4)
    counts = [Figure(fault, count) for fault, count in sorted(rack.dealt.items())]
    conclude([*counts, Figure("faults, all ended as they should", rack.dealt.total(), least=FAULTS)])
