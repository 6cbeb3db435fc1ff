"""Any program, read with the suite's patterns."""

import re
import shlex
from collections.abc import Iterator

from farm.config.case import Case
from farm.config.parse import Parse
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.blame import output_of, require_success
from farm.runtimes.common.invoke import absorb
from farm.runtimes.common.patterns import read_with_patterns
from farm.runtimes.generic.command_files import Given, attach_outputs, given
from farm.runtimes.job import Job

_PLACEHOLDER = re.compile(r"(?<!\$)\{(model|input|output|warmup|repeat|threads|backend)\}")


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
        timing = parse.sample or parse.mean or parse.min or parse.max
        if not (timing or parse.topk or parse.box or parse.metrics or "output" in used):
            yield "parse", "is required; give a pattern for the timing (sample or mean), topk, box or metrics"
        if parse.box_unit == "fractions" and not (case.inputs or settings.expect.accuracy):
            yield "parse.box_unit", "fractions need a photo to be fractions of; add inputs"

    def run(self, job: Job) -> Reading:
        inputs = [given(job, position, sample) for position, sample in enumerate(job.samples)] or [Given()]
        job.deploy(job.model_files | {name: file for item in inputs for name, file in item.files.items()})
        reading = _launch(job, 0, inputs[0], timed=job.timed)
        for position, item in enumerate(inputs[1:], 1):
            if reading.failure:
                break
            other = _launch(job, position, item, timed=False)
            reading.failure = other.failure and f"{job.samples[position].name}: {other.failure}"
            absorb(reading, other)
        if not reading.failure and "output" in _PLACEHOLDER.findall(job.case.settings.command or ""):
            attach_outputs(job, reading, len(inputs))
        return reading

    def parse(self, log: str) -> Reading:
        return Reading(failure="`command` is read with a suite's own patterns; run the suite instead")


def _launch(job: Job, position: int, item: Given, *, timed: bool) -> Reading:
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
    if "{output}" in template:
        values["output"] = f"{job.output_folder}/{position}"
    command = _PLACEHOLDER.sub(lambda match: _argument(str(values[match[1]])), template)
    if "{output}/" in template:
        command = f"mkdir {shlex.quote(str(values['output']))} || exit\n{command}"
    done = job.run(command)
    require_success(done, "the command")
    parse = settings.parse or Parse()
    reading = read_with_patterns(
        output_of(done), parse, warmup=warmup, repeat=repeat, backend=job.backend, timed=timed
    )
    if parse.box and reading.answers:
        reading.answers = [item.on_the_photo(job, reading.answers[0], parse.box_unit == "fractions")]
    return reading


def _argument(value: str) -> str:
    return shlex.quote(f"./{value}" if value.startswith("-") else value)
