"""Runs nights through the real record, index and judge, with the measuring scripted."""

import random
from datetime import UTC, datetime, timedelta

import typer
from typer.testing import CliRunner

from farm.cli import history as commands
from farm.digests import tree_digest
from farm.history.objects import CaseFiles
from farm.history.record import RunWriter, new_run_id
from farm.jobs.regression import Nightly
from farm.results import CaseResult, Conditions, Latency, Run

CASE = "net[a-npu]"


def quiet(count, ms=10.0, noise=0.003, seed=0):
    chance = random.Random(seed)
    return [ms * (1 + chance.uniform(-1.7, 1.7) * noise) for _ in range(count)]


class Scripted:
    """A measured case whose further latencies come from a function of the files."""

    def __init__(self, case, files, latency_of):
        self.case, self.files, self.latency_of = case, files, latency_of

    def result(self):
        return self.case

    def again(self):
        return self.measure(self.files)

    def measure(self, files):
        ms = self.latency_of(files)
        return None if ms is None else {"latency": ms}

    def profile(self, files=None):
        return []

    def judged(self, judgement):
        case = self.case
        changes = {"trend": judgement.trend, "warnings": [*case.warnings, *judgement.warnings]}
        if judgement.checks:
            reason = "; ".join(filter(None, [case.reason, *(check.detail for check in judgement.checks)]))
            changes |= {"status": "failed", "reason": reason, "checks": [*case.checks, *judgement.checks]}
        return case.model_copy(update=changes)


class Nights:
    """A model file holds its own latency, so that an A/B trial measures whichever it is given."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.reports = folder / "reports"
        self.model = folder / "net.bin"
        self.model.write_text("10")
        self.files = ()
        self.clock = datetime(2026, 1, 1, tzinfo=UTC)
        self.runs = []
        self.remeasured = []
        self.warnings = []

    def case(self, ms, board="a", conditions=(), **fields):
        known = {"settings_key": "k", "model": self.model.name, "model_hash": tree_digest(self.model)}
        return CaseResult(
            **{"status": "passed", "placement": "npu"} | fields,
            id=f"net[{board}-npu]",
            benchmark="net",
            board=board,
            backend="npu",
            latency_ms=None if ms is None else Latency(mean=ms),
            conditions=Conditions(**known | dict(conditions)),
        )

    def judge(self, *cases, mode="fail", remeasure=None, boards=(), **run_fields):
        self.clock += timedelta(days=1)
        run_fields = {"run": new_run_id(self.clock), "started": self.clock} | run_fields
        run = Run(planned=[case.id for case in cases], **run_fields)
        writer, nightly = RunWriter(self.reports, run), Nightly(self.reports, run, boards)
        self.remeasured, self.warnings = [], nightly.warnings
        results = []
        for case in cases:

            def measure(files, case=case):
                self.remeasured.append(files)
                if remeasure:
                    return remeasure(files)
                return case.typical_ms * float(files.model.read_text()) / float(self.model.read_text())

            if run.kind == "run":
                scripted = Scripted(case, CaseFiles(self.model, self.files), measure)
                results.append(scripted.judged(nightly.judge(scripted, mode=mode)))
            else:
                results.append(case)
            writer.add(results[-1])
        writer.finish()
        nightly.close()
        self.runs.append(run.run)
        self.results = results
        return results[0]

    def night(self, ms, **options):
        return self.judge(self.case(ms), **options)

    def many(self, values):
        return [self.night(ms) for ms in values]

    def record(self, number):
        return self.reports / self.runs[number] / "record.jsonl"

    def cli(self, *args):
        app = typer.Typer()
        for command in (commands.history, commands.baseline, commands.export):
            app.command()(command)
        return CliRunner().invoke(app, [*args, "--out", str(self.reports)], catch_exceptions=False)
