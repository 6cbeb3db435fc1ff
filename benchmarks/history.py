"""Times judging and reporting a new run of 1000 cases, with 36 runs stored and with 365.

Run it as `python -m benchmarks.history`. It needs about 1.5 GB in the temporary folder, and exits 1
if a goal is missed. The latencies are made up; the records, index, judge and reports are the product's.
"""

import argparse
import hashlib
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.figure import Figure
from farm.history.index import INDEX_NAME, consult
from farm.history.record import RECORD_NAME, RunWriter
from farm.history.series import RECENT_RUNS
from farm.jobs.regression import CaseFiles, Nightly, Remeasure
from farm.report.pages import write_index, write_report
from farm.results import CaseResult, Conditions, Latency, Prediction, Run, Trend, TrendPoint

BENCHMARKS, BOARDS = 20, 50
FEW, MANY = 36, 365
REPEATS = 3
SLOW_EVERY = 100  # in the new run, so that failures are explained and drawn too
FIRST_NIGHT = datetime(2026, 1, 1, 2, tzinfo=UTC)


class Outcome(NamedTuple):
    seconds: float
    judge_ms: float
    peak_mb: float
    failed: int
    trends: str


def make_run(night: int) -> Run:
    started = FIRST_NIGHT + timedelta(days=night)
    ids = [f"net{net}[board-{board}-npu]" for board in range(BOARDS) for net in range(BENCHMARKS)]
    return Run(run=f"{started:%Y%m%dT%H%M%SZ}-0000", started=started, planned=ids, git_commit=f"{night:040x}")


def make_case(number: int, case_id: str, ms: float) -> CaseResult:
    board, net = divmod(number, BENCHMARKS)
    samples = [round(ms * (1 + step / 2000), 4) for step in range(-4, 6)]
    return CaseResult(
        id=case_id,
        benchmark=f"net{net}",
        board=f"board-{board}",
        backend="npu",
        status="passed",
        placement="npu",
        latency_ms=Latency.of(samples),
        samples_ms=samples,
        topk=[Prediction(index=rank, label=f"class {rank}", score=0.5 / (rank + 1)) for rank in range(5)],
        conditions=Conditions(
            settings_key="made up", unit_id=f"unit-{board}", model=f"net{net}.bin", model_hash=f"{net:064x}"
        ),
    )


def usual_ms(number: int) -> float:
    return 2.0 + number % BENCHMARKS


def store_runs(reports: Path, nights: range) -> None:
    """Write records of the real size. Each is one set of cases with fresh latencies, which is quicker."""
    recent = [TrendPoint(run=make_run(0).run, ms=12.3456)] * RECENT_RUNS
    lines: list[dict[str, Any]] = []
    for number, case_id in enumerate(make_run(0).planned):
        case = make_case(number, case_id, usual_ms(number))
        case.trend = Trend(verdict="ok", recent=recent)
        lines.append({"event": "case"} | case.model_dump(mode="json"))
    for night in nights:
        chance, writer = random.Random(night), RunWriter(reports, make_run(night))
        with (writer.folder / RECORD_NAME).open("a", encoding="utf-8") as record:
            for number, line in enumerate(lines):
                line["latency_ms"]["median"] = round(usual_ms(number) * chance.gauss(1, 0.01), 4)
                record.write(json.dumps(line, separators=(",", ":")) + "\n")
        writer.finish()


def always(ms: float | None) -> Remeasure:
    return lambda _: ms


def new_night(reports: Path, night: int) -> Outcome:
    """All that `farm run` does for a night, bar the measuring."""
    run, chance = make_run(night), random.Random(night)
    factors = [chance.gauss(1, 0.01) * (1 if n % SLOW_EVERY else 1.4) for n in range(len(run.planned))]
    cases = [make_case(n, case_id, usual_ms(n) * factors[n]) for n, case_id in enumerate(run.planned)]
    files = CaseFiles(reports.parent / "model.bin", ())
    began, judging = time.perf_counter(), []
    writer, nightly = RunWriter(reports, run), Nightly(reports, run)
    for case in cases:
        before = time.perf_counter()
        nightly.judge(case, mode="fail", files=files, remeasure=always(case.typical_ms))
        judging.append(time.perf_counter() - before)
        writer.add(case)
    writer.finish()
    nightly.close()
    write_report(run, writer.folder)
    write_index(reports)
    seconds = time.perf_counter() - began
    trends = hashlib.sha256(repr([(case.status, case.trend) for case in cases]).encode()).hexdigest()
    failed = sum(case.status == "failed" for case in cases)
    return Outcome(seconds, 1000 * statistics.median(judging), peak_mb(), failed, trends)


def peak_mb() -> float:
    """Of this program alone: `ru_maxrss` would count its parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(reports: Path, stored: int, index: Path | None) -> Outcome:
    """One new night in a fresh process, starting from this index or from none. It is then taken away."""
    (reports / INDEX_NAME).unlink(missing_ok=True)
    if index:
        shutil.copyfile(index, reports / INDEX_NAME)
        subprocess.run(["sync", reports / INDEX_NAME], check=True)
    command = [sys.executable, "-m", "benchmarks.history", "--night", str(stored), str(reports)]
    outcome = Outcome(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    shutil.rmtree(reports / make_run(stored).run)
    return outcome


def prepare(workspace: Path, stored: int) -> tuple[Path, int, Path]:
    """Store runs as nightly use leaves them: the newest is recorded, and not yet in the index."""
    reports = workspace / "reports"
    store_runs(reports, range(stored - 1))
    consult(reports, lambda index: None)
    store_runs(reports, range(stored - 1, stored))
    write_index(reports)
    (workspace / "model.bin").write_bytes(bytes(1 << 20))
    return reports, stored, Path(shutil.copy(reports / INDEX_NAME, workspace))


def figures(folder: Path) -> list[Figure]:
    few, many = (prepare(folder / str(stored), stored) for stored in (FEW, MANY))
    rounds = [(measure(*few), measure(*many)) for _ in range(REPEATS)]
    small, large = (min(side) for side in zip(*rounds, strict=True))
    rebuilt = measure(many[0], MANY, None)
    return [
        Figure(f"seconds with {FEW} runs stored", small.seconds),
        Figure(f"seconds with {MANY} runs stored", large.seconds),
        Figure("their ratio", large.seconds / small.seconds, most=2),
        Figure(f"peak MB with {MANY} runs stored", max(outcome.peak_mb for _, outcome in rounds), most=500),
        Figure("median ms to judge one case", large.judge_ms, most=1),
        Figure("cases failed", large.failed, least=BENCHMARKS * BOARDS // SLOW_EVERY),
        Figure("seconds with the index deleted", rebuilt.seconds),
        Figure("peak MB with the index deleted", rebuilt.peak_mb, most=500),
        Figure(
            "same statuses and trends with the index deleted (1 is yes)",
            rebuilt.trends == large.trends,
            least=1,
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--night", nargs=2, help=argparse.SUPPRESS)
    if night := parser.parse_args().night:
        print(json.dumps(new_night(Path(night[1]), int(night[0]))))
        return 0
    with tempfile.TemporaryDirectory(prefix="farm-history-") as folder:
        found = figures(Path(folder))
    print(*found, sep="\n")
    return 0 if all(figure.holds for figure in found) else 1


if __name__ == "__main__":
    sys.exit(main())
