"""`farm --help` and `farm check` on the example workspace, beside `import pandas`."""

import statistics
import sys

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM, ROOT

ROUNDS = 15
COMMANDS = {
    "import pandas": [sys.executable, "-c", "import pandas"],
    "farm --help": [*FARM, "--help"],
    "farm check": [*FARM, "check"],
}
GOALS = {"farm --help": 1, "farm check": 1.2}

if __name__ == "__main__":
    rounds = [[cost_of(command, ROOT).seconds for command in COMMANDS.values()] for _ in range(ROUNDS)]
    medians = dict(zip(COMMANDS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    peer = medians.pop("import pandas")
    ratios = [
        Figure(f"{name}, as a share of that", seconds / peer, most=GOALS[name])
        for name, seconds in medians.items()
    ]
    conclude([Figure("seconds to import pandas", peer), *ratios])
