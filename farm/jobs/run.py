"""`farm run`: every case once, each held against its own history."""

from dataclasses import replace
from functools import partial
from typing import Any

from farm.history.objects import CaseFiles
from farm.jobs.regression import Figures, Nightly
from farm.lab.station import Station
from farm.results import CaseResult, Layer, Run
from farm.runner.attempts import measure, measure_further, profile_further
from farm.runner.measurement import Measurement
from farm.runner.profile import with_layers
from farm.runner.recording import build_result
from farm.runner.session import Session
from farm.runner.trial import Trial
from farm.tasks.base import Task


class RunSession(Session):
    kind = "run"
    _nightly: Nightly | None = None

    def on_start(self, run: Run) -> None:
        assert self.writer
        self._nightly = Nightly(self.request.out, run, self.workspace.inventory.boards)
        for warning in self._nightly.warnings:
            self.writer.warn(warning)

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        assert self._nightly
        (trial,) = trials
        (first,) = measure(station, trials, partial(trial.launch_all, station))
        case, tonight = trial.case, _Tonight(station, trial, first)
        mode = case.settings.regression or case.board.regression
        judged = self._nightly.judge(tonight, mode=mode, ab_seconds=case.settings.ab_timeout)
        notes = []
        if case.settings.expect.min_speedup and case.backend == "npu" and not case.unmeasurable:
            notes.append("min_speedup is checked by `farm compare` and `farm accept`, not here")
        measured = tonight.measured.plus(judged.checks, judged.warnings, notes)
        return [
            build_result(
                with_layers(measured, judged.layers, trial.context.folder), judged.trend, judged.metric_trends
            )
        ]

    def on_closed(self) -> None:
        if self._nightly:
            self._nightly.close()


class _Tonight:
    """A measured case, as history may question it further."""

    def __init__(self, station: Station, trial: Trial, measured: Measurement) -> None:
        self._station, self._trial = station, trial
        self.measured = measured

    @property
    def files(self) -> CaseFiles | None:
        launcher = self._trial.launcher
        try:
            if launcher is None or launcher.changed_files():
                return None
        except OSError:
            return None
        return CaseFiles(launcher.model, launcher.case.settings.files)

    @property
    def task(self) -> Task[Any] | None:
        return self.measured.task

    def result(self) -> CaseResult:
        return build_result(self.measured)

    def again(self) -> Figures | None:
        case = self._trial.case
        further = self._measure(self._trial.again(replace(case, samples=case.samples[:1])))
        self.measured = self.measured.with_further(further, "in a re-run")
        return further.figures

    def measure(self, files: CaseFiles) -> Figures | None:
        return self._measure(self._trial.with_files(files.model, files.files)).figures

    def _measure(self, trial: Trial) -> Measurement:
        self._station.status(f"{trial.case.id}, again")
        return measure_further(self._station, trial)

    def profile(self, files: CaseFiles | None = None) -> list[Layer]:
        trial = self._trial.with_files(files.model, files.files) if files else self._trial
        return profile_further(self._station, trial)
