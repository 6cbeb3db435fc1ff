"""TensorFlow Lite's `benchmark_model`, which exits 0 even when the CPU ran it all."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.invoke import (
    absorb,
    help_text,
    launch_each,
    made_up_named,
    model_path,
    require_result,
)
from farm.runtimes.common.photos import check_photos
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.benchmark_log import read_log
from farm.runtimes.tflite.delegation import Asked
from farm.runtimes.tflite.label_image import LabelImage
from farm.runtimes.tflite.saved_outputs import STATE_FLAG, needs_state, split_outputs
from farm.tasks.base import Answer
from farm.tasks.registry import task_name
from farm.tensors.raw import Tensor

_TOOL = "benchmark_model"
# Left alone, the tool runs each phase for a minimum time and stops it after 150 seconds.
_EXACT_COUNTS = ["--warmup_min_secs=0", "--min_secs=0", "--max_secs=86400"]


class BenchmarkModel(Runtime):
    formats = ("tflite",)
    profiles = True
    takes_feeds = True
    Options = delegates.DelegateOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return delegates.check_delegate(case)

    def run(self, job: Job) -> Reading:
        return delegates.blaming_the_npu(job, _measure)

    def parse(self, log: str) -> Reading:
        return read_log(log, Asked())


def _measure(job: Job) -> Reading:
    samples = [job.feeds(sample) for sample in job.samples]
    files: dict[str, Path | bytes] = {delegates.MODEL: model_path(job)}
    for position, feeds in enumerate(samples):
        files |= {_input_file(str(position), order): tensor.data for order, tensor in enumerate(feeds)}
    job.deploy(files)
    tool = job.tool(_TOOL)
    known = help_text(job, f"{tool} --help") if samples else ""
    saves = "output_filepath" in known and not job.profile
    warmup, notes = delegates.warmup_runs(job)
    first = samples[0] if samples else job.feeds()
    command = _command(job, tool, warmup, job.repeat) + _input_flags(job, first, known)
    with made_up_named(first if samples else ()):
        timed = job.run(f"each=0; {command}{_output_flags(job, known)} 2>&1", env=delegates.NPU_NOT_GPU)
        reading = _read(job, timed)
    reading.notes += notes
    if saves:
        logs = [timed.stdout, *_launch_others(job, tool, samples, known, reading)]
        reading.answers = _saved_answers(job, samples, logs)
    elif samples and not job.profile:
        if "input_layer_value_files" not in known:
            reading.notes.append("this benchmark_model takes no input, so it timed random data")
        _classify_with_label_image(job, tool, files, reading)
    return reading


def _read(job: Job, done: CompletedProcess[str]) -> Reading:
    return require_result(read_log(done.stdout, delegates.asked(job)), done, _TOOL)


def _command(job: Job, tool: str, warmup: int, repeat: int) -> str:
    flags = [f"--graph={delegates.MODEL}", f"--num_threads={job.threads}"]
    flags += [f"--warmup_runs={warmup}", f"--num_runs={repeat}", *_EXACT_COUNTS]
    flags += ["--enable_op_profiling=true"] if job.profile else []
    flags += delegates.delegate_flags(job, ["--use_nnapi=true"], job.options.args)
    return f"{tool} {shlex.join(flags)}"


def _input_file(position: str, order: int) -> str:
    return f"{position}-{order}.bin" if order else f"{position}.bin"


def _input_flags(job: Job, feeds: Sequence[Tensor], known: str) -> str:
    """`known` is the tool's help. Without files it makes up random data, of the shapes that it is given."""
    escapes = "output_filepath" in known
    takes_files = escapes or "input_layer_value_files" in known
    if not feeds or not (takes_files or job.case.settings.shapes or delegates.has_open_sides(job)):
        return ""
    # The tool goes by position and only warns of a wrong name, so one that it cannot read is changed.
    names = [re.sub("," if escapes else "[,:]", "_", tensor.name) or "input" for tensor in feeds]
    shapes = [(tensor.raw().size,) if tensor.shape is None else tensor.shape for tensor in feeds]
    sides = ":".join(",".join(map(str, shape)) for shape in shapes)
    flags = " " + shlex.join([f"--input_layer={','.join(names)}", f"--input_layer_shape={sides}"])
    pairs = [
        shlex.quote(name.replace(":", "::")) + ":" + _input_file("${each}", order)
        for order, name in enumerate(names)
    ]
    return flags + (f" --input_layer_value_files={','.join(pairs)}" if takes_files else "")


def _output_flags(job: Job, known: str) -> str:
    if "output_filepath" not in known or job.profile:
        return ""
    state = (
        f" --{STATE_FLAG}=true" if STATE_FLAG in known and job.info and needs_state(job.info.outputs) else ""
    )
    return f" --output_filepath={shlex.quote(job.output_folder)}/$each.bin{state}"


def _launch_others(
    job: Job, tool: str, samples: Sequence[Sequence[Tensor]], known: str, reading: Reading
) -> Iterator[str]:
    """The log of each input after the first. Those of one shape share a loop on the board."""
    command = _command(job, tool, 1, 1)
    for flags, alike in itertools.groupby(
        range(1, len(samples)), lambda at: _input_flags(job, samples[at], known)
    ):
        line = command + flags + _output_flags(job, known)
        for done in launch_each(job, line, list(map(str, alike)), delegates.NPU_NOT_GPU):
            absorb(reading, _read(job, done))
            yield done.stdout


def _saved_answers(job: Job, samples: Sequence[Sequence[Tensor]], logs: Sequence[str]) -> list[Answer]:
    saved = job.outputs()
    answers = []
    for position, (feeds, log) in enumerate(zip(samples, logs, strict=True)):
        if not (data := saved.get(f"{position}.bin")):
            raise CaseFailure(f"{_TOOL} exited with status 0 but wrote no output file")
        dtype = job.case.settings.output.dtype or feeds[0].dtype
        answers.append(Answer(split_outputs(job.info.outputs if job.info else (), data, dtype, log)))
    return answers


def _classify_with_label_image(
    job: Job, tool: str, files: Mapping[str, Path | bytes], reading: Reading
) -> None:
    if any(check_photos(job.case)):
        reading.notes.append("no answers: this benchmark_model saves no output, and label_image needs photos")
        return
    if task_name(job.case.settings) not in LabelImage.tasks:
        reading.notes.append(
            "no answers: this benchmark_model saves no output, and label_image only classifies"
        )
        return
    fallback = LabelImage()
    job.deploy({**files, **fallback.files(job)})
    beside = shlex.quote(posixpath.join(posixpath.dirname(shlex.split(tool)[0]) or ".", "label_image"))
    if job.run(f"[ -x {beside} ]").returncode:
        beside = job.tool("label_image", name="label_image")
    reading.answers = [other.answers[0] for other in fallback.readings(job, beside)]
    reading.notes += ["this benchmark_model saves no output, so label_image gave top-k", *fallback.notes(job)]
