"""Times judging and reporting a run of 1000 cases with five metrics each, with 36 runs stored and with 365.

Run it as `python -m benchmarks.history`. It needs about 3 GB in the temporary folder, and exits 1
if a goal is missed. The figures are made up; the records, index, judge and pages are the product's.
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
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.figure import Figure
from farm.history.entry import IndexedCase, series_of
from farm.history.good_files import CaseFiles
from farm.history.index import INDEX_NAME, Source, consult, counted_source
from farm.history.record import RECORD_NAME, RunWriter
from farm.history.series import RECENT_RUNS
from farm.jobs.nightly.judge import Judgement, Nightly
from farm.report.pages import PAGE_NAME, write_index, write_report
from farm.report.summaries import record_stamp, store_summaries
from farm.results import (
    CaseResult,
    Conditions,
    Latency,
    Metric,
    MetricPoint,
    MetricTrend,
    Prediction,
    Run,
    Trend,
    TrendPoint,
)
from tests.history.nights import Scripted

BENCHMARKS, BOARDS = 20, 50
FEW, MANY = 36, 365
METRICS = {"throughput": 80.0, "peak_memory": 120.0, "power": 2.5, "energy": 30.0}  # beside latency
REPEATS = 3
SLOW_EVERY = 100  # in the new run, so that failures are explained and drawn too
FIRST_NIGHT = datetime(2024, 1, 1, 2, tzinfo=UTC)


class Outcome(NamedTuple):
    seconds: float
    judge_ms: float
    peak_mb: float
    failed: int
    trends: str
    dashboard_mb: float


def make_run(night: int, boards: int) -> Run:
    started = FIRST_NIGHT + timedelta(days=night)
    ids = [f"net{net}[board-{board}-npu]" for board in range(boards) for net in range(BENCHMARKS)]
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
        metrics={name: Metric.built_in(name, usual) for name, usual in METRICS.items()},
        topk=[Prediction(index=rank, label=f"class {rank}", score=0.5 / (rank + 1)) for rank in range(5)],
        conditions=Conditions(
            settings_key="made up", unit_id=f"unit-{board}", model=f"net{net}.bin", model_hash=f"{net:064x}"
        ),
    )


def usual_ms(number: int) -> float:
    return 2.0 + number % BENCHMARKS


class Year:
    """Stores nights quickly. Each is one set of lines of the real size, with fresh figures."""

    def __init__(self, reports: Path, boards: int) -> None:
        self._reports, self._boards = reports, boards
        self._cases, self._lines = _typical_cases(reports.parent / "typical", boards)
        self._entries = [(series_of(case), IndexedCase.of(case, 0)) for case in self._cases]
        self._unindexed: dict[str, Source] = {}

    def store(self, night: int) -> None:
        chance, run, rows = random.Random(night), make_run(night, self._boards), {}
        writer = RunWriter(self._reports, run)
        with (writer.folder / RECORD_NAME).open("ab") as record:
            for number, (line, (key, entry)) in enumerate(zip(self._lines, self._entries, strict=True)):
                usual = usual_ms(number), *METRICS.values()
                values = tuple(round(value * chance.gauss(1, 0.01), 4) for value in usual)
                figures = zip(entry.figures.items(), values, strict=True)
                fresh = {name: figure._replace(value=value) for (name, figure), value in figures}
                rows[key] = entry._replace(offset=record.tell(), figures=fresh).packed()
                record.write((line % values).encode())
        writer.finish()
        whole = writer.run.model_copy(update={"cases": self._cases})
        store_summaries(whole, writer.folder, record_stamp(writer.folder))  # as a run does when it ends
        self._unindexed[run.run] = counted_source(whole, rows)

    def index(self) -> None:
        """From what was written, in half the time of reading it. The night with no index reads it all."""
        with patch("farm.history.index.read_source", lambda _, name, __: self._unindexed.pop(name)):
            consult(self._reports, lambda index: None)


def _typical_cases(folder: Path, boards: int) -> tuple[list[CaseResult], list[str]]:
    """A night's cases, and their lines with `%r` for the latency and for each other metric."""
    run = make_run(0, boards)
    trend = Trend(verdict="ok", recent=[TrendPoint(run=run.run, ms=12.3456)] * RECENT_RUNS)
    other = MetricTrend(verdict="ok", recent=[MetricPoint(run=run.run, value=12.3456)] * RECENT_RUNS)
    writer = RunWriter(folder, run)
    for number, case_id in enumerate(run.planned):
        case = Scripted(make_case(number, case_id, usual_ms(number)), None, None)
        writer.add(case.judged(Judgement(trend, dict.fromkeys(METRICS, other))))
    lines = []
    for fields in map(json.loads, (writer.folder / RECORD_NAME).read_bytes().splitlines()[1:]):
        fields["latency_ms"]["median"] = "%r"
        for name in METRICS:
            fields["metrics"][name]["value"] = "%r"
        lines.append(json.dumps(fields, separators=(",", ":")).replace('"%r"', "%r") + "\n")
    shutil.rmtree(folder)
    return writer.run.cases, lines


def measured(case: CaseResult, files: CaseFiles) -> Scripted:
    return Scripted(case, files, lambda _: {name: metric.value for name, metric in case.all_metrics.items()})


def new_night(reports: Path, night: int, boards: int) -> Outcome:
    """All that `farm run` does for a night, bar the measuring."""
    run, chance = make_run(night, boards), random.Random(night)
    factors = [chance.gauss(1, 0.01) * (1 if n % SLOW_EVERY else 1.4) for n in range(len(run.planned))]
    files = CaseFiles(reports.parent / "model.bin", ())
    cases = [
        measured(make_case(n, case_id, usual_ms(n) * factors[n]), files)
        for n, case_id in enumerate(run.planned)
    ]
    began, judging = time.perf_counter(), []
    writer = RunWriter(reports, run)
    # A run's pages are drawn at its start, to say that it is unfinished, and again at its end.
    write_report(run, writer.folder)
    write_index(reports)
    nightly = Nightly(reports, run)
    for case in cases:
        before = time.perf_counter()
        judgement = nightly.judge(case, mode="fail")
        judging.append(time.perf_counter() - before)
        writer.add(case.judged(judgement))
    writer.finish()
    nightly.close()
    write_report(run := writer.run, writer.folder)
    write_index(reports)
    seconds, peak = time.perf_counter() - began, peak_mb()
    trends = hashlib.sha256()
    for case in run.cases:
        trends.update(case.model_dump_json(include={"status", "trend", "metrics"}).encode())
    failed = sum(case.status == "failed" for case in run.cases)
    dashboard_mb = (reports / PAGE_NAME).stat().st_size / 1e6
    return Outcome(seconds, 1000 * statistics.median(judging), peak, failed, trends.hexdigest(), dashboard_mb)


def peak_mb() -> float:
    """Of this program alone: `ru_maxrss` would count its parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(boards: int, reports: Path, stored: int, index: Path | None) -> Outcome:
    """One new night in a fresh process, starting from this index or from none. It is then taken away."""
    (reports / INDEX_NAME).unlink(missing_ok=True)
    if index:
        shutil.copyfile(index, reports / INDEX_NAME)
        subprocess.run(["sync", reports / INDEX_NAME], check=True)
    command = [sys.executable, "-m", "benchmarks.history", "--night", str(stored), str(reports)]
    command += ["--boards", str(boards)]
    outcome = Outcome(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    shutil.rmtree(reports / make_run(stored, boards).run)
    return outcome


def prepare(workspace: Path, stored: int, boards: int) -> tuple[Path, int, Path]:
    """Store runs as nightly use leaves them: the newest is recorded, and not yet in the index."""
    reports = workspace / "reports"
    year = Year(reports, boards)
    for night in range(stored - 1):
        year.store(night)
    year.index()
    year.store(stored - 1)
    write_index(reports)
    (workspace / "model.bin").write_bytes(bytes(1 << 20))
    return reports, stored, Path(shutil.copy(reports / INDEX_NAME, workspace))


def figures(folder: Path, boards: int) -> list[Figure]:
    few, many = (prepare(folder / str(stored), stored, boards) for stored in (FEW, MANY))
    rounds = [(measure(boards, *few), measure(boards, *many)) for _ in range(REPEATS)]
    small, large = (min(side) for side in zip(*rounds, strict=True))
    rebuilt = measure(boards, many[0], MANY, None)
    return [
        Figure(f"seconds with {FEW} runs stored", small.seconds),
        Figure(f"seconds with {MANY} runs stored", large.seconds),
        Figure("their ratio", large.seconds / small.seconds, most=1.5),
        Figure(f"peak MB with {MANY} runs stored", max(outcome.peak_mb for _, outcome in rounds), most=500),
        Figure("median ms to judge one case", large.judge_ms, most=1),
        Figure("MB of the dashboard", large.dashboard_mb, most=5),
        Figure("MB of one record", (many[0] / make_run(0, boards).run / RECORD_NAME).stat().st_size / 1e6),
        Figure("MB of the index", many[2].stat().st_size / 1e6),
        Figure("cases failed", large.failed, least=BENCHMARKS * boards // SLOW_EVERY),
        Figure(f"seconds with {MANY} runs and the index deleted", rebuilt.seconds),
        Figure(f"peak MB with {MANY} runs and the index deleted", rebuilt.peak_mb, most=500),
        Figure(
            "same statuses and trends with the index deleted (1 is yes)",
            rebuilt.trends == large.trends,
            least=1,
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--night", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--boards", type=int, default=BOARDS, help=f"with {BENCHMARKS} cases each")
    options = parser.parse_args()
    if night := options.night:
        print(json.dumps(new_night(Path(night[1]), int(night[0]), options.boards)))
        return 0
    with tempfile.TemporaryDirectory(prefix="farm-history-") as folder:
        found = figures(Path(folder), options.boards)
    print(*found, sep="\n")
    return 0 if all(figure.holds for figure in found) else 1


if __name__ == "__main__":
    sys.exit(main())
