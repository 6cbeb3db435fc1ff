"""`farm run`: every case once, each held against its own history."""

from farm.jobs.explain.session import explained
from farm.jobs.nightly.judge import MeasuredCase, Nightly
from farm.results import Run
from farm.runner.measurement import Measurement
from farm.runner.rig import Rig
from farm.runner.session import Session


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
        case, tonight = measured[0].case, MeasuredCase(rig, measured[0])
        mode = case.settings.regression or case.board.regression
        judged = self._nightly.judge(tonight, mode=mode, ab_seconds=case.settings.ab_timeout)
        notes = []
        if case.settings.expect.min_speedup and case.unit.is_accelerator and not case.unmeasurable:
            notes.append("min_speedup is checked by `farm compare` and `farm accept`, not here")
        whole = tonight.measured.plus(judged.checks, judged.warnings, notes).with_layers(judged.layers)
        return [explained(rig, whole.with_trends(judged.trend, judged.metric_trends))]

    def on_closed(self) -> None:
        if self._nightly:
            self._nightly.close()
