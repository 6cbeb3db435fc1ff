"""TensorFlow Lite's `benchmark_model`, which exits 0 even when the CPU ran it all."""

import itertools
import math
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess

from farm.backends import BACKENDS
from farm.config.case import Case
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.launches import (
    help_text,
    joined,
    launch_each,
    model_path,
    naming_synthetic_inputs,
    output_tensor,
    require_result,
    synthetic_warnings,
)
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.photos import check_photos
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.benchmark_log import read_log
from farm.runtimes.tflite.delegation import Asked
from farm.runtimes.tflite.label_image import LabelImage
from farm.tasks.base import Answer
from farm.tasks.registry import task_name
from farm.tensors.raw import Tensor

_TOOL = "benchmark_model"

# Makes the tool list every tensor's shape after the last inference.
_STATE_FLAG = "print_postinvoke_state"

Shape = tuple[int | None, ...]


class BenchmarkModel(Runtime):
    backends = tuple(BACKENDS)
    formats = ("tflite",)
    streams = "summary"
    metrics = ("peak_memory",)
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
    looks = bool(samples) or not (job.info and job.info.is_all_integer)
    known = help_text(job, f"{tool} --help") if looks else ""
    saves = "output_filepath" in known and not job.profile
    warmup, notes = delegates.warmup_runs(job)
    first = samples[0] if samples else job.feeds()
    command = _command(job, tool, warmup, _timed_flags(job)) + _input_flags(
        job, first, known if samples else ""
    )
    with naming_synthetic_inputs(first if samples else ()):
        timed = job.run(f"each=0; {command}{_output_flags(job, known)} 2>&1", env=delegates.NPU_NOT_GPU)
        reading = _read(job, timed)
    reading.notes += notes
    if saves and not samples:
        reading.warnings += synthetic_warnings(job, lambda: _saved_answers(job, [first], [timed.stdout]))
    elif saves:
        logs = [timed.stdout, *_launch_others(job, tool, samples, known, reading)]
        reading.answers = _saved_answers(job, samples, logs)
    elif samples and not job.profile:
        if "input_layer_value_files" not in known:
            reading.notes.append("this benchmark_model takes no input, so it timed random data")
        _classify_with_label_image(job, tool, files, reading)
    return reading


def _read(job: Job, done: CompletedProcess[str]) -> Reading:
    return require_result(read_log(done.stdout, delegates.asked(job)), done, _TOOL)


def _command(job: Job, tool: str, warmup: int, extent: Sequence[str]) -> str:
    flags = [f"--graph={delegates.MODEL}", f"--num_threads={job.threads}"]
    flags += [f"--warmup_runs={warmup}", "--warmup_min_secs=0", *extent]
    flags += ["--enable_op_profiling=true"] if job.profile else []
    flags += delegates.delegate_flags(job, ["--use_nnapi=true"], job.options.args)
    return f"{delegates.cache_setup(job)}{tool} {shlex.join(flags)}"


def _exactly(runs: int) -> list[str]:
    """Left alone, the tool runs for a minimum time, and stops after 150 seconds."""
    return [f"--num_runs={runs}", "--min_secs=0", "--max_secs=86400"]


def _timed_flags(job: Job) -> list[str]:
    if not (stream := job.stream):
        return _exactly(job.repeat)
    pace = [f"--run_frequency={stream.fps:g}"] if stream.fps else []
    return ["--num_runs=1", f"--min_secs={stream.seconds:g}", f"--max_secs={stream.seconds:g}", *pace]


def _input_file(position: str, order: int) -> str:
    return f"{position}-{order}.bin" if order else f"{position}.bin"


def _input_flags(job: Job, feeds: Sequence[Tensor], known: str) -> str:
    """`known` is the tool's help. Without files it makes up random data, of the shapes that it is given."""
    escapes = "output_filepath" in known
    takes_files = escapes or "input_layer_value_files" in known
    if not feeds or not (takes_files or job.case.settings.shapes or delegates.has_dynamic_dimensions(job)):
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
        f" --{_STATE_FLAG}=true"
        if _STATE_FLAG in known and job.info and _needs_state(job.info.outputs)
        else ""
    )
    return f" --output_filepath={shlex.quote(job.output_folder)}/$each.bin{state}"


def _launch_others(
    job: Job, tool: str, samples: Sequence[Sequence[Tensor]], known: str, reading: Reading
) -> Iterator[str]:
    """The log of each input after the first. Those of one shape share a loop on the board."""
    command = _command(job, tool, 1, _exactly(1))
    for flags, alike in itertools.groupby(
        range(1, len(samples)), lambda at: _input_flags(job, samples[at], known)
    ):
        line = command + flags + _output_flags(job, known)
        for done in launch_each(job, line, list(map(str, alike)), delegates.NPU_NOT_GPU):
            joined(job, reading, [_read(job, done)])
            yield done.stdout


def _saved_answers(job: Job, samples: Sequence[Sequence[Tensor]], logs: Sequence[str]) -> list[Answer]:
    saved = job.outputs()
    answers = []
    for position, (feeds, log) in enumerate(zip(samples, logs, strict=True)):
        if not (data := saved.get(f"{position}.bin")):
            raise CaseFailure(f"{_TOOL} exited with status 0 but wrote no output file")
        dtype = job.case.settings.output.dtype or (feeds[0].dtype if feeds else "float32")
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
    if job.prepare(f"[ -x {beside} ]").returncode:
        beside = job.tool("label_image", name="label_image")
    reading.answers = [other.answers[0] for other in fallback.readings(job, beside)]
    reading.notes += ["this benchmark_model saves no output, so label_image gave top-k", *fallback.notes(job)]


def _needs_state(outputs: Sequence[TensorInfo]) -> bool:
    """Whether an output's shape is known only after a run. An empty shape may mean that, or a scalar."""
    return any(not item.shape or None in item.shape for item in outputs)


def split_outputs(outputs: Sequence[TensorInfo], data: bytes, fallback_dtype: str, log: str) -> list[Tensor]:
    import numpy as np

    outputs = outputs or (TensorInfo(""),)
    widths = [np.dtype(np.sctypeDict.get(item.dtype or fallback_dtype, "u1")).itemsize for item in outputs]
    declared = [item.shape or () for item in outputs]
    for shapes in (_printed_shapes(log), _inferred(declared, widths, len(data))):
        sizes = [_count(shape) * width for shape, width in zip(shapes, widths, strict=False)]
        if len(shapes) == len(outputs) and sum(sizes) == len(data):
            break
    else:
        if len(outputs) == 1:
            return [output_tensor(data, outputs[0], fallback_dtype)]
        fix = (
            ", whose sizes only a build with --print_postinvoke_state tells" if _needs_state(outputs) else ""
        )
        raise CaseFailure(
            f"benchmark_model saved {len(data)} bytes, which do not fit the model's outputs{fix}"
        )
    tensors, start = [], 0
    for info, shape, size in zip(outputs, shapes, sizes, strict=True):
        empty = Tensor(b"", info.dtype or fallback_dtype, tuple(side or 0 for side in shape), info.name)
        part = data[start : start + size]
        tensors.append(output_tensor(part, replace(info, shape=shape), fallback_dtype) if size else empty)
        start += size
    return tensors


def _count(shape: Shape) -> int:
    return math.prod(1 if side is None else side for side in shape)


def _inferred(shapes: Sequence[Shape], widths: Sequence[int], total: int) -> list[Shape]:
    """Fix the dynamic dimensions: the batch is 1, and the size gives one more. Empty if more remain."""
    shapes = [(1, *shape[1:]) if len(shape) > 1 and shape[0] is None else shape for shape in shapes]
    opened = [at for at, shape in enumerate(shapes) for side in shape if side is None]
    if len(opened) != 1:
        return [] if opened else shapes
    sizes = [_count(shape) * width for shape, width in zip(shapes, widths, strict=True)]
    length = max((total - sum(sizes)) // (sizes[opened[0]] or 1) + 1, 0)
    return [tuple(length if side is None else side for side in shape) for shape in shapes]


def _printed_shapes(log: str) -> list[Shape]:
    graph = clean_log(log).rpartition("Subgraph-0 has")[2].partition("Subgraph-0 dump has completed")[0]
    if not (listed := re.search(r"^\d+ Outputs: \[([\d,-]+)\]", graph, re.MULTILINE)):
        return []
    rows = dict(re.findall(r"(?m)^Tensor +(\d+) .* / [\d.]+ (\[[\d,]+\]|\(null\))", graph))
    shapes: list[Shape] = []
    for first, last in re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", listed[1]):
        for index in map(str, range(int(first), int(last or first) + 1)):
            if index not in rows:
                return []
            shapes.append(tuple(map(int, re.findall(r"\d{1,9}", rows[index]))))
    return shapes
