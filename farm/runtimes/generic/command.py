"""Any program, read with the suite's patterns."""

import io
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from farm.config.case import Case
from farm.config.inputs import is_photo
from farm.config.parse import Parse
from farm.errors import CaseFailure
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.patterns import read_with_patterns
from farm.runtimes.job import Job, require_success
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_PLACEHOLDER = re.compile(r"(?<!\$)\{(model|input|output|warmup|repeat|threads|backend)\}")
_NO_TIMING = dict.fromkeys(("sample", "mean", "min", "max"))


class Command(Runtime):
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
        if not (parse.sample or parse.mean or parse.min or parse.max or parse.topk or "output" in used):
            yield "parse", "is required; give a pattern for the timing (sample or mean) or for topk"

    def run(self, job: Job) -> Reading:
        inputs = dict(_input_file(job, position, path) for position, path in enumerate(job.inputs))
        job.deploy({**job.model_files, **inputs})
        names = list(inputs) or [""]
        reading = _launch(job, 0, names[0], timed=job.timed)
        for position, name in enumerate(names[1:], 1):
            if reading.failure:
                break
            other = _launch(job, position, name, timed=False)
            reading.failure = other.failure and f"{job.inputs[position].name}: {other.failure}"
            reading.answers += other.answers
            if other.placement == "cpu":
                reading.placement = "cpu"
        if not reading.failure and "output" in _PLACEHOLDER.findall(job.case.settings.command or ""):
            _attach_outputs(job, reading, len(names))
        return reading

    def parse(self, log: str) -> Reading:
        return Reading(failure="`command` is read with a suite's own patterns; run the suite instead")


def _input_file(job: Job, position: int, path: Path) -> tuple[str, Path | bytes]:
    """A photo stays a photo unless the suite says how to preprocess it."""
    folder = f"input{position}/" if position else ""
    if is_photo(path) and not job.case.settings.preprocess.model_fields_set:
        return folder + path.name, path
    if is_photo(path) or path.suffix.lower() == ".npy":
        return f"{folder}{path.name}.bin", job.tensor(path).data
    if job.info and job.info.inputs:
        job.tensor(path)  # refuses a file of the wrong size
    return folder + path.name, path


def _launch(job: Job, position: int, input_name: str, *, timed: bool) -> Reading:
    settings = job.case.settings
    template = settings.command or ""
    warmup, repeat = (job.warmup, job.repeat) if timed else (0, 1)
    values = {
        "model": job.model.name if job.model else "",
        "input": input_name,
        "warmup": warmup,
        "repeat": repeat,
        "threads": settings.threads,
        "backend": job.backend,
    }
    if "{output}" in template:
        values["output"] = f"{job.output_folder}/{position}"
    command = _PLACEHOLDER.sub(lambda match: _argument(str(values[match[1]])), template)
    if "{output}/" in template:
        command = f"mkdir {shlex.quote(str(values['output']))} || exit\n{command}"
    done = job.run(command)
    require_success(done, "the command")
    parse = settings.parse or Parse()
    return read_with_patterns(
        f"{done.stdout}\n{done.stderr}",
        parse if timed else parse.model_copy(update=_NO_TIMING),
        warmup=warmup,
        repeat=repeat,
        backend=job.backend,
    )


def _argument(value: str) -> str:
    return shlex.quote(f"./{value}" if value.startswith("-") else value)


def _attach_outputs(job: Job, reading: Reading, count: int) -> None:
    files = sorted(job.outputs().items())
    reading.answers = reading.answers or [Answer() for _ in range(count)]
    for position, answer in enumerate(reading.answers):
        own = [(name, data) for name, data in files if name.split("/")[0] == str(position) and data]
        if not own and not answer.topk:
            raise CaseFailure("the command wrote no result to {output}")
        # A program that prints its classes may use {output} for anything, such as a drawn image.
        if not answer.topk or job.case.settings.output.dtype or job.case.settings.expect.reference:
            answer.outputs = [_output_tensor(job, order, *file) for order, file in enumerate(own)]


def _output_tensor(job: Job, order: int, path: str, data: bytes) -> Tensor:
    name = Path(path.partition("/")[2]).stem
    if data.startswith(b"\x93NUMPY"):
        import numpy as np

        try:
            return Tensor.from_array(np.load(io.BytesIO(data), allow_pickle=False), name)
        except (ValueError, EOFError, MemoryError) as error:
            raise CaseFailure(f"the command wrote a damaged .npy file: {error}") from None
    tensor = Tensor(data, "float32", name=name)
    declared = job.info.outputs if job.info else ()
    info = next((item for item in declared if item.name == name), None)
    if info := info or (declared[order] if order < len(declared) else None):
        return replace(tensor, dtype=info.dtype or "float32", scale=info.scale, zero_point=info.zero_point)
    return tensor
