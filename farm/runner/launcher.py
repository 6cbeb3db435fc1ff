"""Starts a case's tool on a board, and hands what it gave to the case's task."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from farm.config.case import Case
from farm.config.inputs import NO_INPUT, Sample
from farm.errors import CaseFailure, LabError
from farm.results import Attempt, Layer, Placement
from farm.results.stream import StreamResult
from farm.runner.files import Files, runtime_options
from farm.runner.metrics import fifths_of, possible
from farm.runtimes import Job, Reading
from farm.runtimes.base import run_job
from farm.runtimes.job import BoardAccess
from farm.runtimes.registry import find_runtime
from farm.tasks.base import Answer, Outcome, Task
from farm.tasks.registry import find_task
from farm.tasks.registry import task_name as name_of_task
from farm.tensors.raw import Tensor
from farm.text import file_name


@dataclass(frozen=True)
class Launch:
    """One process of the tool, or one whole stream."""

    reading: Reading
    spans: Sequence[tuple[float, float]] = ()  # the start and end of each command, by `time.monotonic`
    fifths_ms: Sequence[float] = ()  # the median of each fifth of its samples
    stream: StreamResult | None = None

    @property
    def seconds(self) -> float:
        return self.spans[-1][1] - self.spans[0][0] if self.spans else 0


class Launcher:
    """Serves one attempt. Where the suite names no task, the tool's first answer settles it."""

    def __init__(
        self,
        case: Case,
        files: Files,
        log: Callable[[str], None],
        retries: list[Attempt] | None = None,
        task_name: str | None = None,
    ) -> None:
        self.case, self.files, self.log = case, files, log
        self.model, self.info, self.built = files.model, files.info, files.built
        self.retries = [] if retries is None else retries
        self.fed: list[Tensor] = []  # the timed input's, without their data
        self.placements: set[Placement] = set()  # of the untimed launches
        self._is_settled = task_name is not None
        self._take_task(task_name or name_of_task(case.settings, self.info))

    def _take_task(self, name: str) -> None:
        self.task_name = name
        scale = self.built.output_scale if self.built else None
        self.task: Task[Any] = find_task(name)(self.case, self.info, scale)

    def job(
        self, bench: BoardAccess, samples: Sequence[Sample], *, timed: bool = True, profile: bool = False
    ) -> Job:
        case, settings = self.task.case, self.task.settings  # with the task's own defaults
        return Job(
            case=case,
            board=cast("BoardAccess", _CheckedBench(bench, self._check_files)),
            model=self.model,
            info=self.info,
            samples=samples,
            feed=self._feed,
            options=runtime_options(case),
            warmup=settings.warmup if timed else 0,
            repeat=settings.repeat if timed else 1,
            slot=file_name(f"{case.benchmark} {case.backend} {settings.name or ''}"),
            log=self.log,
            timed=timed,
            profile=profile,
            retries=self.retries,
        )

    def _feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        tensors = self.task.feed(sample, **defaults)
        if sample.name == next(iter(self.case.samples), NO_INPUT).name:
            self.fed = [replace(tensor, data=b"") for tensor in tensors]
        return tensors

    def _check_files(self) -> None:
        """Before and after each push, so that the record names the bytes that ran."""
        if changed := self.files.changed(self.case):
            raise LabError(f"{', '.join(changed)} changed on this computer while the case ran; run it again")

    def _run(self, job: Job) -> Reading:
        job.board.raise_if_cancelled()
        self._check_files()
        return run_job(find_runtime(self.case.runtime)(), job)

    def launch(self, bench: BoardAccess, samples: Sequence[Sample], *, timed: bool = True) -> Launch:
        """One fresh process. Raises CaseFailure unless it gave a timing, a metric or an answer."""
        job = self.job(bench, samples, timed=timed)
        reading = possible(self.read(job))
        return Launch(reading, job.spans, fifths_of(reading.samples_ms))

    def read(self, job: Job) -> Reading:
        reading = self._run(job)
        if find_runtime(self.case.runtime).simulator:
            reading = replace(reading, samples_ms=[], latency=None)
        if reading.placement == "unknown" and self.built and self.built.placement:
            notes = [*reading.notes, "placement comes from the compiler's log, not from the run"]
            reading = replace(reading, placement=self.built.placement, notes=notes)
        return reading

    def outcomes(self, answers: Sequence[Answer], samples: Sequence[Sample]) -> list[Outcome[Any]]:
        given = [pair for pair in zip(samples or [NO_INPUT], answers, strict=False) if not pair[1].is_empty]
        if given and not self._is_settled:
            self._take_task(name_of_task(self.case.settings, self.info, given[0][1]))
            self._is_settled = True
        return [self.task.outcome(sample, answer) for sample, answer in given]

    def answers_for(self, bench: BoardAccess, samples: Sequence[Sample]) -> list[Outcome[Any]]:
        reading = self.launch(bench, samples, timed=False).reading
        self.placements.add(reading.placement)
        outcomes = self.outcomes(reading.answers, samples)
        if len(outcomes) != len(samples):
            raise CaseFailure(f"{self.case.runtime} gave {len(outcomes)} answers for {len(samples)} inputs")
        return outcomes

    def profile(self, bench: BoardAccess) -> tuple[list[Layer], list[str]]:
        """The layers, from a launch of their own, and the warnings that say why there are none."""
        if not find_runtime(self.case.runtime).profiles:
            return [], [f"{self.case.runtime} cannot profile, so no layer was timed"]
        try:
            reading = self._run(self.job(bench, self.case.samples[:1], profile=True))
        except CaseFailure as failure:
            return [], [f"no profile: {failure}"]
        layers = [layer for layer in reading.layers if 0 <= (layer.ms or 0) < math.inf]
        return layers, reading.warnings or ([] if layers else ["no profile: the tool printed no layers"])


class _CheckedBench:
    """The board, with a check after each push."""

    def __init__(self, bench: BoardAccess, check: Callable[[], None]) -> None:
        self._bench, self._check = bench, check

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bench, name)

    def deploy(self, slot: str, files: Mapping[str, Path | bytes]) -> str:
        folder = self._bench.deploy(slot, files)
        self._check()
        return folder
