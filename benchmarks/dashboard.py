"""The dashboard's size and the time to update it, with 36 runs of 1000 cases stored and with 365.

Run it as `python -m benchmarks.dashboard`. It needs about 600 MB in the temporary folder, and exits 1
if a goal is missed. The results are made up: five metrics a case, a tenth of the cases failing on and
off, a dead board and a new driver every week. The records, caches and pages are the product's.
"""

import argparse
import random
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.figure import Figure, conclude
from farm.history.record import RunWriter
from farm.report.pages import PAGE_NAME, write_index
from farm.report.summaries import record_stamp, store_summaries
from farm.results import CaseResult, Conditions, Latency, Metric, Run

BENCHMARKS = 20
FEW = 36
REPEATS = 3
METRICS = {"peak_memory": 120.0, "power": 3.2, "energy": 14.0, "top1": 0.7}


def make_case(number: int, night: int, chance: random.Random) -> CaseResult:
    board, net = divmod(number, BENCHMARKS)
    name = f"mobilenet_v2_{net}"
    names = {"id": f"{name}[imx8mp-{board}-npu]", "benchmark": name, "board": f"imx8mp-{board}"}
    if board == 1 and night % 5:
        return CaseResult(**names, backend="npu", status="error", reason="no route to the board")
    failed = number % 10 == 0 and chance.random() < 0.7
    return CaseResult(
        **names,
        backend="npu",
        status="failed" if failed else "passed",
        reason="latency is 31% over the baseline of 21 runs, and two re-runs confirm it" if failed else None,
        answer="right",
        placement="npu",
        latency_ms=Latency(median=round((2 + net) * chance.gauss(1, 0.01), 4)),
        metrics={
            key: Metric.built_in(key, round(value * chance.gauss(1, 0.01), 4))
            for key, value in METRICS.items()
        },
        conditions=Conditions(
            unit_id=f"unit-{board}", model_hash=f"{net:064x}", versions={"driver": f"6.4.{night // 7}"}
        ),
    )


def store_runs(reports: Path, runs: int, cases: int) -> None:
    """As nightly use leaves them, bar the runs' own pages: those are empty, which is quicker."""
    for night in range(runs):
        started = datetime.now(UTC) - timedelta(days=runs - night)
        writer = RunWriter(reports, Run(run=f"{started:%Y%m%dT%H%M%SZ}-0000", started=started))
        chance = random.Random(night)
        for number in range(cases):
            writer.add(make_case(number, night, chance))
        writer.finish()
        (writer.folder / PAGE_NAME).touch()
        store_summaries(writer.run, writer.folder, record_stamp(writer.folder))


def update_seconds(reports: Path) -> float:
    """In full, as at a run's end: with the old page in place, its tables would be kept."""
    (reports / PAGE_NAME).unlink(missing_ok=True)
    began = time.perf_counter()
    write_index(reports)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--cases", type=int, default=1000)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="farm-dashboard-") as folder:
        few, many = Path(folder, "few"), Path(folder, "many")
        store_runs(few, FEW, asked.cases)
        store_runs(many, asked.runs, asked.cases)
        rounds = [(update_seconds(few), update_seconds(many)) for _ in range(REPEATS)]
        megabytes = (many / PAGE_NAME).stat().st_size / 1e6
    small, large = map(min, zip(*rounds, strict=True))
    conclude(
        [
            Figure(f"dashboard MB with {asked.runs} runs of {asked.cases} cases", megabytes, most=5),
            Figure(f"seconds to update it with {FEW} runs stored", small),
            Figure(f"seconds to update it with {asked.runs} runs stored", large),
            Figure("their ratio", large / small, most=1.5),
        ]
    )


if __name__ == "__main__":
    main()
