"""Starts a case's tool on a board, and turns what it gave into tensors and classes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.config.inputs import Sample
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo
from farm.formats.inspect import vet_model
from farm.results import Attempt, Prediction
from farm.runner.workspace import runtime_options
from farm.runtimes.base import Reading
from farm.runtimes.job import Bench, Job
from farm.runtimes.registry import find_runtime
from farm.tasks.base import Answer
from farm.tasks.classification.ranking import Ranking
from farm.tasks.labels import Labels, read_labels
from farm.tasks.registry import find_task
from farm.tensors.raw import Tensor
from farm.text import did_you_mean, file_name

if TYPE_CHECKING:
    from farm.toolchains.build import Built


@dataclass(frozen=True)
class Outcome:
    """One input's result. `scores` is the output that holds the classes, where there are tensors."""

    source: Path | None
    outputs: list[Tensor]
    scores: Tensor | None
    ranking: Ranking


@dataclass
class Launcher:
    case: Case
    model: Path | None
    log: Callable[[str], None]
    built: "Built | None" = None
    retries: list[Attempt] = field(default_factory=list)
    info: ModelInfo | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        """Refuses a model that cannot work, before any board is touched."""
        board = self.case.board
        if self.model:
            formats = find_runtime(self.case.runtime).formats
            self.info = vet_model(
                self.model, chip=board.chip, formats=formats, max_size=board.limits.model_size
            )

    @property
    def labels(self) -> Labels | None:
        path = self.case.settings.labels
        try:
            return read_labels(path) if path else None
        except UsageError as error:
            raise CaseFailure(str(error)) from None

    def job(self, bench: Bench, inputs: Sequence[Path], *, timed: bool = True) -> Job:
        case, settings = self.case, self.case.settings
        return Job(
            case=case,
            bench=bench,
            model=self.model,
            info=self.info,
            samples=[Sample.of(path) for path in inputs],
            feed=find_task("classify")(case, self.info).feed,
            options=runtime_options(case.runtime, settings.options, case.suite),
            warmup=settings.warmup if timed else 0,
            repeat=settings.repeat if timed else 1,
            slot=file_name(f"{case.benchmark} {case.backend} {settings.name or ''}"),
            log=self.log,
            timed=timed,
            retries=self.retries,
        )

    def launch(self, bench: Bench, inputs: Sequence[Path], *, timed: bool = True) -> Reading:
        """One fresh process. Raises CaseFailure unless it gave a timing or an answer."""
        runtime = find_runtime(self.case.runtime)()
        bench.raise_if_cancelled()
        reading = runtime.run(self.job(bench, inputs, timed=timed))
        if reading.failure:
            raise CaseFailure(reading.failure)
        if runtime.simulator:
            reading.samples_ms, reading.latency = [], None
        figures = reading.samples_ms or list(reading.latency.model_dump().values() if reading.latency else ())
        if any(figure is not None and not 0 <= figure < math.inf for figure in figures):
            raise CaseFailure("the tool gave a time that is negative or not a number")
        if not (figures or any(answer.outputs or answer.topk for answer in reading.answers)):
            raise CaseFailure("the tool printed no result")
        if reading.placement == "unknown" and self.built and self.built.placement:
            reading.placement = self.built.placement
            reading.notes.append("placement comes from the compiler's log, not from the run")
        return reading

    def outcomes(self, reading: Reading, inputs: Sequence[Path]) -> list[Outcome]:
        sources: Sequence[Path | None] = inputs or [None]
        return [
            self._outcome(source, answer, answer.quantised)
            for source, answer in zip(sources, reading.answers, strict=False)
            if answer.outputs or answer.topk
        ]

    def answers_for(self, bench: Bench, inputs: Sequence[Path]) -> list[Outcome]:
        outcomes = self.outcomes(self.launch(bench, inputs, timed=False), inputs)
        if len(outcomes) != len(inputs):
            raise CaseFailure(f"{self.case.runtime} gave {len(outcomes)} answers for {len(inputs)} inputs")
        return outcomes

    def _outcome(self, source: Path | None, answer: Answer, raw_scores: bool) -> Outcome:
        settings = self.case.settings
        outputs, scores = list(answer.outputs), None
        if outputs:
            position = self._class_output(outputs)
            scores = outputs[position] = self._as_described(outputs[position])
        if scores and scores.data:
            ranking = Ranking.of_tensor(
                scores, offset=settings.label_offset, softmax=settings.softmax, labels=self.labels
            )
        else:
            printed = [self._dequantised(item) for item in answer.topk] if raw_scores else answer.topk
            ranking = Ranking.of_printed(
                printed, offset=settings.label_offset, classes=self._class_count(), labels=self.labels
            )
        return Outcome(source, outputs, scores, ranking)

    def _class_output(self, outputs: list[Tensor]) -> int:
        wanted = self.case.settings.output.tensor
        names = [tensor.name for tensor in outputs]
        if wanted is None or wanted in names:
            return names.index(wanted) if wanted else 0
        if wanted.isdecimal() and int(wanted) < len(outputs):
            return int(wanted)
        raise CaseFailure(f"output.tensor: the model has no output '{wanted}'; {did_you_mean(wanted, names)}")

    def _as_described(self, tensor: Tensor) -> Tensor:
        """Apply the suite's `output` settings, and a scale that only the compiler's log knows."""
        output = self.case.settings.output
        if output.dtype and output.dtype != tensor.dtype:
            tensor = replace(tensor, dtype=output.dtype, shape=None)
        from_build = self.built.output_scale if self.built and "int" in tensor.dtype else None
        return replace(
            tensor,
            scale=output.scale or tensor.scale or from_build,
            zero_point=tensor.zero_point if output.zero_point is None else output.zero_point,
        )

    def _dequantised(self, item: Prediction) -> Prediction:
        if item.score is None:
            return item
        described = self._as_described(Tensor(b"", "int8"))
        score = (item.score - (described.zero_point or 0)) * (described.scale or 1)
        return item.model_copy(update={"score": score})

    def _class_count(self) -> int | None:
        shape = self.info.outputs[0].shape if self.info and len(self.info.outputs) == 1 else None
        return math.prod(side or 1 for side in shape) if shape else None
