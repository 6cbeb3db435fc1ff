"""What a runtime is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from farm.backends import NPU
from farm.config.case import Case
from farm.config.fields import Section
from farm.config.parse import Parse
from farm.errors import CaseFailure, CommandTimeout, FarmError, LabError
from farm.formats.vet import float_hint
from farm.results import Fact, Latency, Layer, Metric, Placement
from farm.runtimes.common.failures import (
    NO_RESULT,
    complaints,
    known_cause,
    last_lines,
    output_of,
    require_started,
    with_cause,
)
from farm.runtimes.common.logs import Transcript, line_of
from farm.runtimes.common.parse_metrics import read_metrics
from farm.runtimes.job import Job
from farm.tasks.base import Answer

# Frames that we paced and timed from when each was due; the time of each; or only a summary of the times.
StreamKind = Literal["paced", "each", "summary"]

_MIB = 1024**2


@dataclass
class Reading:
    """What a tool reported. What it did not print stays None.

    Give `samples_ms` (warm-up left out) or else `latency`, the tool's own summary.
    """

    failure: str | None = None
    samples_ms: list[float] = field(default_factory=list)
    latency: Latency | None = None
    answers: list[Answer] = field(default_factory=list)  # one for each of the job's inputs, or none
    placement: Placement = "unknown"
    warmup_done: int | None = None
    resolution_ms: float | None = None
    load_ms: float | None = None
    first_inference_ms: float | None = None
    threads: int | None = None  # set when the tool cannot use the number asked for
    versions: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Fact] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # such as a part of the log that could not be read
    metrics: list[Metric] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    timed_span: tuple[float, float] | None = None  # the timed inferences, in seconds of the board's uptime

    @property
    def summary(self) -> Latency | None:
        return Latency.of(self.samples_ms) if self.samples_ms else self.latency


def no_result(missing: str) -> Reading:
    return Reading(failure=f"{NO_RESULT}: {missing}")


def memory_metric(name: str, size_bytes: int) -> Metric:
    return Metric.built_in(name, size_bytes / _MIB, resolution=1 / _MIB)


class Runtime(ABC):
    """Drives one tool. An instance serves one case at a time.

    Keep heavy imports out of the module's top level: `farm check` loads it.
    """

    backends: ClassVar[tuple[str, ...]] = ("cpu", "npu")
    formats: ClassVar[tuple[str, ...]] = ()  # model formats that the tool loads; empty for any
    tasks: ClassVar[tuple[str, ...]] = ()  # the tasks that its answers can serve; empty for any
    metrics: ClassVar[tuple[str, ...]] = ()  # those that its tool gives, which `expect.metrics` may use
    profiles: ClassVar[bool] = False  # whether it gives `layers` when a job asks for a profile
    takes_feeds: ClassVar[bool] = False  # every input goes through `job.feeds`, so `farm check` can try them
    needs_model: ClassVar[bool] = True
    needs_shell: ClassVar[bool] = True
    streams: ClassVar[StreamKind | None] = "each"
    simulator: ClassVar[bool] = False
    Options: ClassVar[type[BaseModel]] = Section  # the keys allowed under a target's `options`

    def options_of(self, case: Case) -> Any:
        """The target's `options`, as an instance of `Options`."""
        return self.Options.model_validate(case.settings.options, context={"folder": case.suite.parent})

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        """Yield (key, message) for each setting that this tool cannot honour. Touches no board."""
        return iter(())

    def stream_kind(self, case: Case) -> StreamKind | None:
        """What it gives in a stream. None if it cannot serve one."""
        return None if self.simulator else self.streams

    @abstractmethod
    def run(self, job: Job) -> Reading:
        """Deploy, run and read one measurement in a fresh process."""

    def parse(self, log: str) -> Reading:
        """Read a saved log, for `farm parse`."""
        return Reading(failure="this runtime has no log format of its own")


def run_job(runtime: Runtime, job: Job) -> Reading:
    """Run a job. A failure is raised, with its cause from the log, as the case's or the lab's."""
    try:
        reading = runtime.run(job)
        if reading.failure:
            raise CaseFailure(with_cause(reading.failure, "".join(map(output_of, job.commands[-1:]))))
    except CommandTimeout:
        raise
    except CaseFailure as failure:
        _require_sound_lab(job)
        raise _explained(failure, job) from None
    _require_sound_lab(job)
    log = "\n".join(map(output_of, job.commands))
    if job.case.unit.fell_back(reading.placement):
        _require_usable_accelerator(job, log)
    reading.warnings += complaints(log)
    if job.case.unit is NPU and (hint := float_hint(job.info)):
        # Some NPUs are built for fp16, but those that TensorFlow Lite's delegates drive are for integers.
        is_suspect = reading.placement in ("cpu", "partial") or (job.info and job.info.format == "tflite")
        (reading.warnings if is_suspect else reading.notes).append(hint)
    if job.case.settings.parse and job.commands and job.timed and not job.profile:
        _add_parsed_metrics(reading, job.case.settings.parse, job)
    return reading


def _require_sound_lab(job: Job) -> None:
    """A suite's `parse.lab_error` holds under any runtime that starts a command, whatever its exit status."""
    if (parse := job.case.settings.parse) and parse.lab_error:
        for done in job.commands:
            if faults := Transcript(output_of(done)).find(parse.lab_error):
                raise LabError(f"the tool reported: {line_of(faults[0])}")


def _explained(failure: CaseFailure, job: Job) -> FarmError:
    """The failure with the blame and advice that its cause calls for, if that is a known one."""
    for done in job.commands[-1:]:
        require_started(done, job.case.runtime)
    log = "".join(map(output_of, job.commands[-1:])) or failure.what
    if not (known := known_cause(log)):
        shown = last_lines(failure.what, log) if job.commands else []
        return CaseFailure(failure.what, evidence=shown, advice=failure.advice) if shown else failure
    message = known[1]
    cited = [f"the model's file says: {job.info.made_with}"] if message.cites_model and job.info else []
    return message.error(with_cause(failure.what, log), job.case.board.name, [*failure.evidence, *cited])


def _require_usable_accelerator(job: Job, log: str) -> None:
    """A fallback is the lab's fault when the tool says that the device did not work."""
    said, message = known_cause(log) or ("", None)
    if message and message.blame == "lab" and not message.may_fall_back:
        raise message.error(f"the {job.case.unit.title} could not be used: {said}", job.case.board.name)


def _add_parsed_metrics(reading: Reading, parse: Parse, job: Job) -> None:
    """A suite's `parse.metrics` serve any runtime that starts a command."""
    given = {metric.name for metric in reading.metrics}
    if wanted := {name: metric for name, metric in parse.metrics.items() if name not in given}:
        metrics, warnings = read_metrics(wanted, [Transcript(output_of(done)) for done in job.commands])
        reading.metrics += metrics
        reading.warnings += [warning for warning in warnings if warning not in reading.warnings]
