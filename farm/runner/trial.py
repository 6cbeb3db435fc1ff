"""One case on its way from plan to measurement."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from farm.config.case import Case
from farm.errors import CaseFailure, LabError, LinkError, UsageError
from farm.host.capacity import shortage
from farm.lab.station import Station
from farm.results import (
    Attempt,
    Check,
    Conditions,
    InputResult,
    Layer,
    Metric,
    Placement,
)
from farm.results.checks import Stop
from farm.runner import checks, figures, recording
from farm.runner.answers import Answers
from farm.runner.context import RunContext
from farm.runner.expectations import Checklist, by_key
from farm.runner.launcher import Launch, Launcher
from farm.runner.logs import CaseLog
from farm.runner.measurement import Measurement, Observation
from farm.runner.preparing import prepared_launcher
from farm.runner.profile import case_layers, with_layers
from farm.tasks.base import Scores

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceJudge


class Trial:
    """Collects one attempt's launches and faults. `measurement` gives them as a value."""

    def __init__(self, case: Case, context: RunContext) -> None:
        self.case = case
        self.context = context
        self.log = CaseLog(context.folder, case.id)
        self.retries: list[Attempt] = []
        self.launcher: Launcher | None = None
        self._reference: ReferenceJudge | None = None
        self._started: datetime | None = None
        self._is_further = False
        self.restart()

    def restart(self) -> None:
        """Forget an attempt, all but its log and evidence."""
        self.launches: list[Launch] = []
        self.observation = Observation()
        self._checklist = Checklist.of(self.case, self.context.kind)
        self._stop: Stop | None = None
        self._board: Conditions | None = None
        self._answers: Answers | None = None
        self._inputs: list[InputResult] = []
        self._scores: Scores | None = None
        self._layers: list[Layer] = []
        self._warnings: list[str] = []
        self._notes: list[str] = []
        self._launched_all = self.stopped = False

    def stop(
        self, status: Literal["failed", "invalid", "error", "skipped"], reason: str, *notes: str
    ) -> None:
        """End the attempt. A failure is a check like any other, so nothing later can undo it."""
        self.stopped = True
        self._notes += notes
        if status == "failed":
            self._enter([Check(name="launch", passed=False, detail=reason, kind="launch")])
        else:
            self._stop = Stop(status, reason)

    @property
    def has_failed(self) -> bool:
        return any(check.passed is False for check in self._judged().checks)

    def _judged(self) -> Checklist:
        spoiled = self.observation.spoiled
        return self._checklist.excused(lambda check: check.is_timing) if spoiled else self._checklist

    def _enter(self, found: Sequence[Check] | Iterator[Check]) -> None:
        self._checklist = self._checklist.entered(by_key(found))

    @contextmanager
    def own_faults(self) -> Iterator[None]:
        """End this trial on a fault of its own. A lost link is the board's, and passes through."""
        try:
            yield
        except LinkError:
            raise
        except (CaseFailure, UsageError) as failure:
            self.stop("failed", str(failure))
        except LabError as error:
            self.stop("error", str(error))
        except OSError as error:
            self.stop("error", str(shortage(error) or f"on the host: {error}"))

    def prepare(self) -> None:
        settings = self.case.settings
        if settings.skip is not None:
            self.stop("skipped", settings.skip)
            return
        with self.own_faults():
            self.launcher = prepared_launcher(self.case, self.context, self.log, self.retries)
            self.launcher.changed_files()  # so that a case whose board is down still names its files

    def again(self, case: Case) -> "Trial":
        """A further measurement with the same files. It shares the log, and is not recorded as a case."""
        trial = copy.copy(self)
        # The labelled set and the profile were taken once, so their limits do not apply again.
        expect = case.settings.expect
        limits = {name: limit for name, limit in expect.metrics.items() if self._is_of_a_launch(name)}
        expect = expect.model_copy(update={"accuracy": None, "min_speedup": None, "metrics": limits})
        trial.case = replace(
            case, settings=case.settings.model_copy(update={"expect": expect}), unmeasurable=()
        )
        trial._is_further = True
        trial.restart()
        return trial

    def _is_of_a_launch(self, metric: str) -> bool:
        printed = any(metric in figures.launch_metrics(launch.reading) for launch in self.launches)
        return printed or any(metric == seen.name for seen in self.observation.metrics)

    def with_files(self, model: Path | None, files: tuple[Path, ...]) -> "Trial":
        """A further measurement of other files, on the timed input. Nothing is expected of them."""
        assert self.launcher
        settings = self.case.settings
        changes = {"files": files, "expect": type(settings.expect)()}
        case = replace(self.case, settings=settings.model_copy(update=changes), samples=self.case.samples[:1])
        trial = self.again(case)
        trial._reference = None
        with trial.own_faults():
            trial.launcher = Launcher(case, model, self.log.write, self.launcher.built)
        return trial

    def begin(self, station: Station) -> None:
        assert self.launcher
        self._started = self._started or datetime.now(UTC)
        station.status(self.case.id)
        self._board = recording.board_conditions(station)
        with self.own_faults():
            self.launcher.renew()
            if reference := self.case.settings.expect.reference:
                from farm.runner.reference import ReferenceJudge

                self._reference = ReferenceJudge(self.launcher, reference, self.context.host)

    def launch(self, station: Station) -> None:
        """Time the case once more, in a fresh process, and judge what it gave."""
        if self.stopped or not self.launcher:
            return
        with self.own_faults():
            launch = self.launcher.launch(station, self.case.samples)
            # Outputs can be large, so only those that the record needs outlive their launch.
            self.launches.append(replace(launch, reading=replace(launch.reading, answers=[])))
            self._enter(
                checks.placement_checks(self.case, self._placed(launch.reading.placement), self.context.kind)
            )
            self._answers = self._answers or Answers(self.case, self.launcher, self._reference)
            self._checklist = self._answers.judged(launch.reading.answers, self._checklist)

    def launch_all(self, station: Station) -> None:
        for _ in range(self.case.settings.runs):
            self.launch(station)

    def _placed(self, placement: Placement) -> Placement:
        return "cpu" if (self.case.backend, placement) == ("cpu", "unknown") else placement

    def observe(self, observation: Observation) -> None:
        self.observation = observation
        self._launched_all = bool(self.launches) and not self.stopped

    def examine(self, station: Station) -> None:
        """Take what needs launches of its own, the labelled set and the profile, and judge the figures."""
        if self.launcher and self._answers:
            with self.own_faults():
                self._inputs = self._answers.records(self.context.folder)
                if not (self.stopped or self._is_further):
                    self._score(self.launcher, station)
                    self._layers, self._warnings = case_layers(
                        self.launcher, station, self.launches[0].reading
                    )
        if not self.stopped:
            readings = [launch.reading for launch in self.launches]
            for metrics in figures.metrics_by_launch(readings, self._metrics()):
                found = checks.metric_checks(self._checklist.planned, metrics)
                self._checklist = self._checklist.entered(found)

    def _score(self, launcher: Launcher, station: Station) -> None:
        if not (wanted := self.case.settings.expect.accuracy):
            return
        from farm.runner.dataset import measure_dataset

        self._scores = measure_dataset(launcher, wanted, station, self.context.host, self.context.folder)
        self._enter(check.model_copy(update={"kind": "quality"}) for check in self._scores.checks)
        self._enter(checks.unscored(self._checklist, launcher.task_name))
        for placement in launcher.placements - {"unknown"}:
            self._enter(checks.placement_checks(self.case, placement, self.context.kind))

    def void(self, reason: str) -> None:
        """Set the attempt aside whole: even its answers do not count against the model."""
        self._checklist = self._checklist.excused(lambda check: True)
        self.stop("invalid", reason)

    def _metrics(self) -> dict[str, Metric]:
        others = [*self.observation.metrics, *figures.cpu_share(self._layers)]
        others += self._scores.metrics if self._scores else []
        printed = figures.pooled_metrics([launch.reading for launch in self.launches])
        return {metric.name: metric for metric in others} | printed

    def measurement(self) -> Measurement:
        seen, answers, launcher = self.observation, self._answers, self.launcher
        readings = [launch.reading for launch in self.launches] if self._launched_all else []
        placements = [self._placed(launch.reading.placement) for launch in self.launches]
        placements += launcher.placements - {"unknown"} if launcher and placements else []
        placement = checks.worst_placement(self.case, placements)
        warnings, notes = answers.remarks() if answers else ([], [])
        if self.case.backend == "cpu" and placement not in (None, "cpu"):
            warnings.append(checks.ran_elsewhere(placement))
        if made_up := [tensor.name for tensor in launcher.fed if tensor.made_up] if launcher else []:
            notes.append(f"zeros were made up for the inputs that no file feeds: {', '.join(made_up)}")
        stop = self._stop or (Stop("invalid", seen.spoiled) if seen.spoiled else None)
        measured = Measurement(
            case=self.case,
            checklist=self._judged(),
            stop=stop or (Stop("error", self.log.fault) if self.log.fault else None),
            conditions=recording.conditions_of(
                self.case, self._board, launcher, readings, (seen.before, seen.after)
            ),
            reproduce=self.context.reproduce(self.case.suite, self.case.id),
            started=self._started or datetime.now(UTC),
            readings=readings,
            placement=placement,
            metrics=self._metrics() if readings else {},
            task_name=launcher.task_name if launcher else self.case.settings.task or "classify",
            task=launcher.task if launcher else None,
            outcomes=answers.outcomes if answers else (),
            strays=[outcome for outcome, _ in answers.strays.values()] if answers else (),
            inputs=self._inputs,
            scores=self._scores,
            traces=seen.traces,
            warnings=[
                *self.case.warnings,
                *(launcher.built.warnings if launcher and launcher.built else ()),
                *seen.warnings,
                *(warning for reading in readings for warning in reading.warnings),
                *warnings,
                *self._warnings,
            ],
            notes=[
                *(note for reading in readings for note in reading.notes),
                *notes,
                *seen.notes,
                *self._notes,
            ],
            retries=list(self.retries),
            log=self.log.path,
            evidence=dict(self.log.evidence),
        )
        return with_layers(measured, self._layers, self.context.folder)
