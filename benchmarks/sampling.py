"""What sampling does to a real model's median, and how closely a known waveform's energy is measured.

Three boards are this computer: one has a meter and sensors to sample, and two have none. They run in turn,
in a shuffled order, and the two plain ones show the noise. Usage: sampling.py [ROUNDS]
"""

import random
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.figure import Figure, conclude
from farm.demo.workspace import prepare_demo
from farm.stats.paired import speedup_interval
from tests.support.workspace import Workspace, scripted

ROUNDS = 12
REPEAT = 60
SENSORS = {
    "power": 2_500_000,
    **{f"zone{number}": 45_000 for number in range(4)},
    **{f"policy{n}/scaling_{name}_freq": 1_800_000 for n in (0, 4) for name in ("cur", "max")},
    **{f"cooler{number}/cur_state": 0 for number in range(3)},
}
# Draws 9 W to load, 7 W to warm up, then 4 W and 2 W by turns. Prints each iteration; saves its true energy.
TOOL = """
import os, sys, time
meter, warmup, repeat = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
def work(watts, seconds):
    start = time.monotonic()
    with open(meter + ".new", "w") as file:
        file.write(f"{watts}\\n")
    os.replace(meter + ".new", meter)
    time.sleep(seconds)
    return 1000 * (time.monotonic() - start)
work(9, 0.5)
for _ in range(warmup):
    print("took", work(7, 0.1), "ms")
spent = 0
for number in range(repeat):
    watts = 4 if number % 10 < 5 else 2
    print("took", ms := work(watts, 0.1), "ms")
    spent += watts * ms
work(1, 0)
open(meter + ".true", "w").write(str(spent / repeat))
"""


def disturbance(ws: Workspace, rounds: int) -> list[Figure]:
    demo, title = prepare_demo(print)
    model = max(demo.rglob("*.onnx"), key=lambda path: path.stat().st_size)
    for name, value in SENSORS.items():
        ws.write(f"sys/{name}", f"{value}\n")
    nothing = dict.fromkeys(("temperature", "cpufreq", "cooling"), f"{ws.root}/none*")
    plain = {name: ws.local(name, sensors=nothing, regression="off") for name in ("plain", "twin")}
    meter = {"file": f"{ws.root}/sys/power", "unit": "uW"}
    ws.boards(sampled=ws.local("sampled", meter=meter, regression="off"), **plain)
    medians: dict[str, list[float]] = {name: [] for name in ("sampled", *plain)}
    ws.suite(net={"targets": [{"board": list(medians), "model": model, "repeat": REPEAT}]})
    order = random.Random(0)
    for _ in range(rounds):
        for board in order.sample(list(medians), len(medians)):
            case = ws.run("--board", board, "--no-history").only
            assert bool(case["traces"]) == (board == "sampled"), case
            medians[board].append(case["latency_ms"]["median"])
    moved, interval = speedup_interval(medians["sampled"], medians["plain"])
    twin, _ = speedup_interval(medians["twin"], medians["plain"])
    assert interval
    noise = 100 * (interval[1] - interval[0]) / 2
    print(f"{title}; {rounds} rounds")
    return [
        Figure("median without sampling, ms", statistics.median(medians["plain"])),
        Figure("noise: two boards with no sampling differ by, %", 100 * abs(twin - 1)),
        Figure("noise: half the 95% interval of the next figure, %", noise),
        Figure("sampling moves the median by, %", 100 * abs(moved - 1), most=round(max(1, noise), 2)),
    ]


def energy_errors(ws: Workspace) -> list[Figure]:
    meter, found = ws.root / "meter", []
    command = f"{sys.executable} -S {ws.write('tool.py', TOOL)} {meter} {{warmup}} {{repeat}}"
    ws.suite(net=scripted(command, parse={"sample": r"took (\S+) ms"}, warmup=10, repeat=80))
    sources = {
        "a file on the board": {"file": meter},
        "a command for each reading": {"command": f"cat {meter}"},
        "a command that streams": {"command": f"while sleep 0.05; do cat {meter}; done"},
    }
    for name, source in sources.items():
        meter.write_text("1\n")
        ws.boards(b=ws.local("b", meter=source | {"unit": "W"}))
        measured = ws.run("--no-history").only["metrics"]["energy"]["value"]
        error = measured / float(meter.with_suffix(".true").read_text()) - 1
        found.append(Figure(f"error of a known waveform's energy, by {name}, %", 100 * abs(error), most=5))
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        moved = disturbance(Workspace(Path(folder, "a")), int(sys.argv[1]) if sys.argv[1:] else ROUNDS)
        conclude(moved + energy_errors(Workspace(Path(folder, "b"))))
