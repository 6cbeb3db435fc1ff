"""Rockchip's `rknn_benchmark`: one launch for the timing, and a logged one that shows where layers ran."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, WithJsonSchema

from farm.config.case import Case
from farm.config.fields import Section
from farm.errors import CaseFailure
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.launches import (
    deployed_from_outputs,
    launch_each,
    model_path,
    outside_cache,
    repeated,
    require_result,
    synthetic_warnings,
)
from farm.runtimes.job import Job
from farm.runtimes.rockchip.benchmark_log import output_names, read_benchmark_log
from farm.runtimes.rockchip.feeds import normalisation_notes, npy_files, saved_output
from farm.tasks.base import Answer

_TOOL = "rknn_benchmark"
_MODEL = "model.rknn"
_OWN_WARMUP = 5
_PROFILED_RUNS = 5
_LOGGED = "RKNN_LOG_LEVEL=4 "
_CORES = {"rk3588": 3, "rk3576": 2, "rk3568": 1, "rk3566": 1}

# On Android the runtime writes to logcat. This prints a launch's lines as the runtime does on Linux.
_THEN_LOGCAT = (
    " & pid=$!; wait $pid; status=$?; "
    r"logcat -d -v tag --pid=$pid 2>/dev/null | sed -n 's,^\(.\)/RKNN *: ,\1 RKNN: ,p'; exit $status"
)


def _mask(value: object) -> object:
    text = str(value).lower()
    if text == "auto":
        return 0
    return int(text, 0) if re.fullmatch(r"0b[01]+|0x\d|\d", text) else value


class RknnOptions(Section):
    core_mask: Annotated[
        Literal[0, 1, 2, 3, 4, 7], BeforeValidator(_mask), WithJsonSchema({"type": ["integer", "string"]})
    ] = 1


class RknnBenchmark(Runtime):
    backends = ("npu",)
    formats = ("rknn",)
    profiles = True
    metrics = ("npu_memory",)
    Options = RknnOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        """The tool ignores a mask that the chip refuses, and would time one core under its name."""
        mask, chip = self.options_of(case).core_mask, case.board.chip or ""
        if chip in _CORES and mask >= 2 ** _CORES[chip]:
            most = 2 ** _CORES[chip] - 1
            yield "options.core_mask", f"the {chip} has no such NPU core; use a mask of at most {most}"

    def run(self, job: Job) -> Reading:
        feeds = [npy_files(job, sample) for sample in job.samples]
        files: dict[str, Path | bytes] = {_MODEL: model_path(job)}
        for number, arrays in enumerate(feeds):
            files |= {f"inputs/{number}-{position}.npy": data for position, data in enumerate(arrays)}
        job.deploy(files)
        launcher = _Launcher(job, len(feeds[0]) if feeds else 0)
        timed = [launcher.timed()] if job.timed and not job.profile else []
        # Logging slows each inference, so the launch that shows the layers is never the timed one.
        (logged,) = launcher.launch("logged", [0], _PROFILED_RUNS if job.profile else 1, _LOGGED)
        others = launcher.launch("other", range(1, len(feeds)), 1)
        reading = timed[0].reading if timed else logged.reading
        if timed:
            reading.warnings += logged.reading.warnings
        reading.answers = _answers(job, [*timed, logged], others) if feeds else []
        reading.warnings += synthetic_warnings(job, lambda: [logged.answer(job.outputs())])
        reading.placement = logged.reading.placement
        reading.layers = logged.reading.layers if job.profile else []
        reading.facts["core_mask"] = job.options.core_mask
        reading.notes += [*normalisation_notes(job), *_placement_notes(logged.reading)]
        return reading

    def parse(self, log: str) -> Reading:
        return read_benchmark_log(log)


@dataclass
class _Launch:
    folder: str
    reading: Reading
    output_names: list[str]

    def answer(self, saved: Mapping[str, bytes]) -> Answer:
        if not self.output_names:
            raise CaseFailure(f"{_TOOL} listed no output tensors; see the log")
        return Answer(
            [
                saved_output(saved.get(f"{self.folder}/rt_output{position}.npy"), name)
                for position, name in enumerate(self.output_names)
            ]
        )


class _Launcher:
    """The tool saves its outputs where it is started, so each launch gets a folder of its own."""

    def __init__(self, job: Job, inputs: int) -> None:
        self.job = job
        self.tool = job.tool(_TOOL, f"*/{_TOOL}")
        cache = deployed_from_outputs(job)
        files = "#".join(f"{cache}/inputs/$each-{position}.npy" for position in range(inputs))
        self.files = f"{cache}/{_MODEL} {files or shlex.quote('')}"

    def launch(self, kind: str, samples: Iterable[int], loops: int, variables: str = "") -> list[_Launch]:
        job, numbers = self.job, [str(number) for number in samples]
        arguments = f"{self.files} {loops} {job.options.core_mask}"
        if job.has_program("logcat"):
            variables, arguments = f"{{ logcat -c 2>/dev/null; {variables}", f"{arguments}{_THEN_LOGCAT}; }}"
        command = outside_cache(job, f"{kind}$each", self.tool, arguments, variables)
        return [
            _Launch(
                kind + number,
                require_result(read_benchmark_log(done.stdout), done, _TOOL),
                output_names(done.stdout),
            )
            for number, done in zip(numbers, launch_each(job, command, numbers), strict=True)
        ]

    def timed(self) -> _Launch:
        """A longer warm-up than the tool's own is made of timed runs that are dropped."""
        job = self.job
        extra = max(job.warmup - _OWN_WARMUP, 0)
        (launch,) = self.launch("timed", [0], extra + job.repeat)
        reading = launch.reading
        if len(reading.samples_ms) != extra + job.repeat:
            raise CaseFailure(f"{_TOOL} printed {len(reading.samples_ms)} of its {extra + job.repeat} times")
        reading.samples_ms = reading.samples_ms[extra:]
        reading.warmup_done = (reading.warmup_done or 0) + extra
        if reading.warmup_done != job.warmup:
            reading.notes.append(f"{_TOOL} ran {reading.warmup_done} warm-ups of its own, not {job.warmup}")
        if reading.layers:
            reading.warnings.append(
                "RKNN_LOG_LEVEL is set on the board, which slows the timed runs; unset it"
            )
        return launch


def _answers(job: Job, of_first_sample: list[_Launch], of_others: list[_Launch]) -> list[Answer]:
    saved = job.outputs()
    first = repeated([launch.answer(saved) for launch in of_first_sample])
    return [first, *(launch.answer(saved) for launch in of_others)]


def _placement_notes(logged: Reading) -> Iterator[str]:
    if not logged.layers:
        yield "the runtime logged no table of layers, so the run does not show where they ran"
    elif left := Counter(layer.op for layer in logged.layers if layer.on != "npu"):
        yield "not on the NPU: " + ", ".join(f"{count} {operator}" for operator, count in left.most_common())
