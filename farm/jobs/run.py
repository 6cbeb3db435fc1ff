"""`farm run`: every case once, each held against its own history."""

from dataclasses import replace
from functools import partial

from farm.errors import CaseFailure, LabError, LinkError
from farm.jobs.regression import CaseFiles, Nightly
from farm.lab.station import Station
from farm.results import CaseResult, Run
from farm.runner.attempts import watched
from farm.runner.recording import pooled_latency
from farm.runner.session import Session, ready
from farm.runner.trial import Trial


class RunSession(Session):
    kind = "run"

    def on_start(self, run: Run) -> None:
        self._nightly = Nightly(self.request.out, run, self.workspace.inventory.boards)
        for warning in self._nightly.warnings:
            self.request.watcher.notice("history", warning)

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        (result,), (trial,) = super().run_group(station, trials), trials
        case = trial.case
        if case.settings.expect.min_speedup and case.backend == "npu":
            result.notes.append("min_speedup is checked by `farm compare` and `farm accept`, not here")
        self._nightly.judge(
            result,
            mode=case.settings.regression or case.board.regression,
            files=CaseFiles(trial.launcher.model if trial.launcher else None, case.settings.files),
            remeasure=partial(_remeasure, station, trial),
        )
        return [result]

    def on_closed(self) -> None:
        self._nightly.close()


def _remeasure(station: Station, original: Trial, files: CaseFiles) -> float | None:
    """The case's latency once more, with these files. None if it could not be validly measured."""
    assert original.launcher
    settings = original.case.settings.model_copy(update={"files": files.files})
    trial = original.again(replace(original.case, settings=settings, samples=original.case.samples[:1]))
    try:
        trial.use_model(files.model, original.launcher)
        ready(station)
        station.status(f"{trial.case.id}, again")
        watched(station, [trial], partial(trial.launch_all, station))
    except LinkError:
        station.disconnect()
        return None
    except (CaseFailure, LabError):
        return None
    if trial.stopped or trial.spoiled or not station.lease_holds():
        return None
    latency = pooled_latency(trial.readings)
    return latency.typical if latency else None
