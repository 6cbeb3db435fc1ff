"""A warm `farm run` of 50 short cases on one board, beside a script of one scp and one ssh a case."""

import os
import shlex
import statistics
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude, cost_of
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace, scripted

CASES = 50
ROUNDS = 3
TOOL = '#!/bin/sh\ntest -s "$1" && echo took 2 ms\n'


def peer_script(ws: Workspace, board: OpenSsh) -> Path:
    options = f"-q -F none -i {board.key} -o Port={board.port} -o StrictHostKeyChecking=accept-new"
    options += f" -o UserKnownHostsFile={ws.root}/known_hosts"
    there = f"{board.user}@127.0.0.1"
    lines = ["#!/bin/sh -e"]
    for number in range(CASES):
        lines.append(f"scp {options} suites/bench suites/m{number}.bin {there}:{board.tmp}/")
        lines.append(f"ssh {options} {there} " + shlex.quote(f"cd {board.tmp} && ./bench m{number}.bin"))
    return ws.write("peer.sh", "\n".join(lines))


def figures(tmp: Path) -> list[Figure]:
    ws = Workspace(tmp / "workspace")
    ws.write("suites/bench", TOOL)
    for number in range(CASES):
        (ws.root / f"suites/m{number}.bin").write_bytes(os.urandom(100_000))
    ws.suite(**{f"m{n}": scripted("./bench {model}", model=f"m{n}.bin", files="bench") for n in range(CASES)})
    with OpenSsh(tmp / "board") as board:
        ws.boards(b={"type": "linux", **board.inventory})
        commands = [*FARM, "run"], [str(peer_script(ws, board))]
        cost_of(commands[0], ws.root)
        rounds = [[cost_of(command, ws.root).seconds for command in commands] for _ in range(ROUNDS)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure("seconds for farm run", ours),
        Figure("seconds for the script", peer),
        Figure("times faster", peer / ours, least=20),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        conclude(figures(Path(folder)))
