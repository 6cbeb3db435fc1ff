"""Any program, started by the suite's `command` and read with its `parse` patterns."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from farm.backends import BACKENDS
from farm.config.case import Case
from farm.config.inputs import Sample, is_photo, is_wav
from farm.config.parse import Parse
from farm.errors import CaseFailure
from farm.runtimes.base import Reading, Runtime, StreamKind
from farm.runtimes.common.failures import output_of, require_success
from farm.runtimes.common.launches import joined
from farm.runtimes.common.patterns import SUMMARY_KEYS, read_with_patterns
from farm.runtimes.common.photos import on_the_photo
from farm.runtimes.common.streams import PatternSieve
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import COMPRESSED_SUFFIXES, Tensor

_PLACEHOLDER = re.compile(r"(?<!\$)\{(model|input|output|warmup|repeat|threads|backend|fps|seconds)\}")
_NO_STREAM = {"fps": 0, "seconds": 0}


@dataclass(frozen=True)
class _BoardInput:
    """One input on the board: what `{input}` becomes, and the files that it names."""

    path: str = ""
    files: dict[str, Path | bytes] = field(default_factory=dict)
    photo: Path | None = None

    def on_the_photo(self, job: Job, answer: Answer, fractions: bool) -> Answer:
        """The boxes that the program found in what it was given, in the pixels of the user's photo."""
        if self.photo:
            fitted = self.photo not in self.files.values()
            return on_the_photo(job, self.photo, answer, fractions=fractions, fitted=fitted)
        if fractions:
            raise CaseFailure("parse.box_unit is fractions, but the input is no photo")
        return answer


class Command(Runtime):
    backends = tuple(BACKENDS)
    needs_model = False

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        settings = case.settings
        if not settings.command:
            yield "command", "is required; write the line that starts the program"
            return
        used = set(_PLACEHOLDER.findall(settings.command))
        if "model" in used and not (settings.model or settings.build):
            yield "command", "uses {model}, but the target names no model; add one"
        if "input" in used and not case.inputs:
            yield "command", "uses {input}, but the benchmark has no inputs; add them"
        if "input" not in used and (len(case.inputs) > 1 or settings.expect.accuracy):
            yield "command", "must use {input}, or every input would get the same answer"
        parse = settings.parse or Parse()
        timing = parse.sample or any(getattr(parse, key) for key in SUMMARY_KEYS)
        if not (timing or parse.topk or parse.box or parse.metrics or "output" in used):
            yield "parse", "is required; give a pattern for the timing (sample or mean), topk, box or metrics"
        if parse.box_unit == "fractions" and not (case.inputs or settings.expect.accuracy):
            yield "parse.box_unit", "fractions need a photo to be fractions of; add inputs"

    def stream_kind(self, case: Case) -> StreamKind | None:
        parse = case.settings.parse or Parse()
        return "each" if parse.sample else "summary" if parse.mean or parse.median else None

    def run(self, job: Job) -> Reading:
        inputs = [_board_input(job, position, sample) for position, sample in enumerate(job.samples)] or [
            _BoardInput()
        ]
        files = job.model_files | {name: file for item in inputs for name, file in item.files.items()}
        job.deploy(files)
        reading = _launch(job, 0, inputs[0], timed=job.timed)
        for position, item in enumerate(inputs[1:], 1):
            if reading.failure:
                break
            job.deploy(files)  # removes what the last launch wrote, which this one might pass off as its own
            other = _launch(job, position, item, timed=False)
            reading.failure = other.failure and f"{job.samples[position].name}: {other.failure}"
            joined(job, reading, [other])
        if not reading.failure and "output" in _PLACEHOLDER.findall(job.case.settings.command or ""):
            _attach_outputs(job, reading, len(inputs))
        return reading

    def parse(self, log: str) -> Reading:
        return Reading(
            failure="`command` has no patterns of its own; name a benchmark that has some with --case"
        )


def _launch(job: Job, position: int, item: _BoardInput, *, timed: bool) -> Reading:
    settings = job.case.settings
    template = settings.command or ""
    warmup, repeat = (job.warmup, job.repeat) if timed else (0, 1)
    values = {
        "model": job.model.name if job.model else "",
        "input": item.path,
        "warmup": warmup,
        "repeat": repeat,
        "threads": settings.threads,
        "backend": job.backend,
    }
    stream = job.stream if timed else None
    if job.stream or settings.stream:  # a launch for an answer alone has no stream
        values |= {"fps": f"{stream.fps or 0:g}", "seconds": f"{stream.seconds:g}"} if stream else _NO_STREAM
    if "{output}" in template:
        values["output"] = f"{job.output_folder}/{position}"
    command = _PLACEHOLDER.sub(
        lambda match: _argument(str(values[match[1]])) if match[1] in values else match[0], template
    )
    if "{output}/" in template:
        command = f"mkdir {shlex.quote(str(values['output']))} || exit\n{command}"
    parse = settings.parse or Parse()
    # A program that is told only how often to run is read as usual, and launched again.
    sieve = None
    if stream and parse.sample and ("{seconds}" in template or "{repeat}" not in template):
        warmup = warmup if "{warmup}" in template else 0
        sieve = PatternSieve(stream, parse, warmup)
    done = job.run(f"exec 2>&1\n{command}", sieve=sieve) if sieve else job.run(command)
    require_success(done, "the command")
    reading = read_with_patterns(
        output_of(done),
        parse,
        warmup=warmup,
        repeat=None if sieve else repeat,
        backend=job.backend,
        timed=timed,
    )
    if sieve:
        worst = {
            metric.name: metric.worse(sieve.metrics.get(metric.name, metric)) for metric in reading.metrics
        }
        reading.samples_ms, reading.metrics = [], list(worst.values())
    if parse.box and reading.answers:
        reading.answers = [item.on_the_photo(job, reading.answers[0], parse.box_unit == "fractions")]
    return reading


def _argument(value: str) -> str:
    return shlex.quote(f"./{value}" if value.startswith("-") else value)


def _board_input(job: Job, position: int, sample: Sample) -> _BoardInput:
    """A file or, for several, a folder that holds each under its input's name."""
    path = (f"input{position}/" if position else "") + re.sub(r"[/\0]", "_", sample.name)
    alone = sample.files.get("")
    if not any(_is_converted(job, file) for file in sample.files.values()):
        if alone and job.model_inputs and not _describes_itself(alone):
            job.tensor(alone)  # refuses a file of the wrong size
        named = {f"{path}/{_file_name(name)}{file.suffix}": file for name, file in sample.files.items()}
        return _BoardInput(path, {path: alone} if alone else {**named}, sample.photo)
    lone_file = alone and not job.case.settings.preprocess.function
    tensors = [job.tensor(alone)] if alone and lone_file else job.feeds(sample)
    if alone and sum(not tensor.made_up for tensor in tensors) == 1:
        data = next(tensor.data for tensor in tensors if not tensor.made_up)
        return _BoardInput(f"{path}.bin", {f"{path}.bin": data}, sample.photo)
    aliases = {item.name: item.alias for item in job.model_inputs}
    names = [_file_name(aliases.get(tensor.name) or tensor.name) for tensor in tensors]
    return _BoardInput(
        path,
        {f"{path}/{name}.bin": item.data for name, item in zip(names, tensors, strict=True)},
        sample.photo,
    )


def _is_converted(job: Job, file: Path) -> bool:
    """A photo stays a photo unless the suite says how to preprocess it."""
    preprocess = job.case.settings.preprocess
    return bool(
        preprocess.function
        or file.suffix.lower() == ".npy"
        or (is_photo(file) and preprocess.model_fields_set)
    )


def _describes_itself(file: Path) -> bool:
    return is_photo(file) or is_wav(file) or file.suffix.lower() in (".npz", *COMPRESSED_SUFFIXES)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _attach_outputs(job: Job, reading: Reading, count: int) -> None:
    files = sorted(job.outputs().items(), key=lambda file: _in_counting_order(file[0]))
    settings = job.case.settings
    reading.answers = reading.answers or [Answer() for _ in range(count)]
    for position, answer in enumerate(reading.answers):
        own = [(name, data) for name, data in files if name.split("/")[0] == str(position) and data]
        if not own and answer.is_empty:
            raise CaseFailure("the command wrote no result to {output}")
        # A program that prints its answer may use {output} for anything, such as a drawn image.
        if answer.is_empty or settings.output.dtype or (settings.expect.reference and answer.boxes is None):
            answer.outputs = [_output(job, order, *file) for order, file in enumerate(own)]


def _in_counting_order(name: str) -> str:
    """So that out10.bin follows out9.bin."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _output(job: Job, order: int, path: str, data: bytes) -> Tensor:
    import numpy as np

    from farm.tensors.arrays import written_array

    name = Path(path.partition("/")[2]).stem
    declared = job.info.outputs if job.info else ()
    named = (item for item in declared if name and name in (_file_name(item.name), item.name, item.alias))
    info = next(named, declared[order] if order < len(declared) else None)
    if data.startswith(b"\x93NUMPY"):
        return Tensor.from_array(written_array(data, "what the command wrote"), name)
    if info is None:
        return Tensor(data, "float32", name=name)
    dtype, shape = info.dtype or "float32", tuple(side or 1 for side in info.shape or ())
    # The program may have written another type, which `output.dtype` then says.
    fits = shape and dtype in np.sctypeDict and len(data) == math.prod(shape) * np.dtype(dtype).itemsize
    return Tensor(data, dtype, shape if fits else None, name or info.name, info.scale, info.zero_point)
