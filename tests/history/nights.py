"""Runs nights through the real record, index and judge, with the measuring scripted."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import typer
from typer.testing import CliRunner

from farm.cli import history as commands
from farm.digests import tree_digest
from farm.history.good_files import CaseFiles
from farm.history.record import RunWriter, new_run_id
from farm.jobs.nightly.judge import Nightly
from farm.results import CaseResult, Conditions, Latency, Run
from farm.results.checks import status_of

CASE = "net[a-npu]"


def quiet(count, ms=10.0, noise=0.003, seed=0):
    chance = random.Random(seed)
    return [ms * (1 + chance.uniform(-1.7, 1.7) * noise) for _ in range(count)]


class Scripted:
    """A measured case whose further figures and layers come from functions of the files."""

    def __init__(self, case, files, figures_of, layers_of=None, model=None):
        self.case, self.files, self.figures_of, self.layers_of = case, files, figures_of, layers_of
        self.task = SimpleNamespace(model=model)

    def result(self):
        return self.case

    def again(self):
        return self.measure(self.files)

    def measure(self, files):
        figures = self.figures_of(files)
        return {"latency": figures} if isinstance(figures, int | float) else figures

    def profile(self, files=None):
        return self.layers_of(files or self.files) if self.layers_of else []

    def judged(self, judgement):
        case, trends = self.case, judgement.metric_trends
        metrics = {
            name: one.model_copy(update={"trend": trends.get(name)}) for name, one in case.metrics.items()
        }
        changes = {
            "trend": judgement.trend,
            "metrics": metrics,
            "warnings": [*case.warnings, *judgement.warnings],
        }
        if judgement.checks:
            checks = [*case.checks, *judgement.checks]
            status, reason = status_of(checks, None)
            changes |= {"status": status, "reason": reason, "checks": checks}
        return case.model_copy(update=changes)


class Nights:
    """A model file holds its own latency, so that an A/B trial measures whichever it is given."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.reports = folder / "reports"
        self.model = folder / "net.bin"
        self.model.write_text("10")
        self.files = ()
        self.info = self.layers_of = None
        self.clock = datetime(2020, 1, 1, tzinfo=UTC)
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

    def judge(self, *cases, mode="fail", remeasure=None, boards=(), ab_seconds=600, **run_fields):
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
                figures = {name: metric.value for name, metric in case.all_metrics.items()}
                if case.typical_ms:
                    figures["latency"] *= float(files.model.read_text()) / float(self.model.read_text())
                return figures

            if run.kind == "run":
                scripted = Scripted(
                    case, CaseFiles(self.model, self.files), measure, self.layers_of, self.info
                )
                results.append(scripted.judged(nightly.judge(scripted, mode=mode, ab_seconds=ab_seconds)))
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
