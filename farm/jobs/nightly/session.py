"""`farm run`: every case once, each held against its own history."""

from typing import Any

from farm.history.good_files import CaseFiles
from farm.jobs.nightly.judge import Nightly
from farm.results import CaseResult, Layer, Run
from farm.runner.measure import layers_of, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.stats.ab import Figures
from farm.tasks.base import Task


class RunSession(Session):
    kind = "run"
    command = ("run", "--no-history")  # reproducing a failure must not make it a known one
    _nightly: Nightly | None = None

    def on_start(self, run: Run) -> None:
        assert self.writer
        self._nightly = Nightly(self.request.out, run, self.workspace.inventory.boards)
        for warning in self._nightly.warnings:
            self.writer.warn(warning)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self._nightly
        case, tonight = measured[0].case, _Tonight(rig, measured[0])
        mode = case.settings.regression or case.board.regression
        judged = self._nightly.judge(tonight, mode=mode, ab_seconds=case.settings.ab_timeout)
        notes = []
        if case.settings.expect.min_speedup and case.unit.is_accelerator and not case.unmeasurable:
            notes.append("min_speedup is checked by `farm compare` and `farm accept`, not here")
        whole = tonight.measured.plus(judged.checks, judged.warnings, notes).with_layers(judged.layers)
        return [whole.with_trends(judged.trend, judged.metric_trends)]

    def on_closed(self) -> None:
        if self._nightly:
            self._nightly.close()


class _Tonight:
    """A measured case, with the further launches that the nightly verdict may ask for."""

    def __init__(self, rig: Rig, measured: Measurement) -> None:
        self._rig, self.measured = rig, measured

    @property
    def files(self) -> CaseFiles | None:
        plan = self.measured.plan
        try:
            if plan.files is None or plan.files.changed(plan.case):
                return None
        except OSError:
            return None
        return CaseFiles(plan.files.model, plan.case.settings.files)

    @property
    def task(self) -> Task[Any] | None:
        return self.measured.task

    def result(self) -> CaseResult:
        return self.measured.result

    def again(self) -> Figures | None:
        (further,) = measure(self._rig, [self._plan()])
        self.measured = self.measured.with_further(further, "in a re-run")
        return further.figures

    def measure(self, files: CaseFiles) -> Figures | None:
        return measure(self._rig, [self._plan(files)])[0].figures

    def profile(self, files: CaseFiles | None = None) -> list[Layer]:
        return layers_of(self._rig, self._plan(files))

    def _plan(self, files: CaseFiles | None = None) -> Plan:
        return self.measured.plan.with_files(files.model, files.files) if files else self.measured.again()
