"""TensorFlow Lite's `benchmark_model`: summaries in microseconds, and exit 0 even when the CPU ran it all."""

import math
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.results import Latency, Placement
from farm.runtimes.base import Reading, Runtime, clean_log
from farm.runtimes.common.invoke import (
    help_text,
    launch_each,
    model_path,
    output_tensor,
    require_result,
    sole_input,
)
from farm.runtimes.common.numbers import COUNT, END, NUMBER, first_match, from_microseconds, no_result
from farm.runtimes.common.photos import check_photos
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.label_image import LabelImage
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_TOOL = "benchmark_model"
# Left alone, the tool runs each phase for a minimum time and stops it after 150 seconds.
_EXACT_COUNTS = ["--warmup_min_secs=0", "--min_secs=0", "--max_secs=86400"]

_PHASE = re.compile(rf"\bcount=({COUNT})\b(.*)\n")
_AVERAGE = rf", (?:Inference \(avg\)|Inference|no stats): ({NUMBER}){END}"
_DELEGATED = re.compile(r"[Aa]pplied (\w+) delegate, and the model graph will be (completely|partially) exec")
_FATAL = (
    r"Failed to verify graph",
    r"Disallowed CPU fallback detected\.",
    r"Node number \d+ .*failed to \w+",
    r"Failed to (?:apply|allocate|load|mmap|initialize) .*(?=\n(?s:.*)Benchmarking failed)",
    r"^ERROR: (.*)(?=\n(?:ERROR: )?Benchmarking failed)",
    r"Benchmarking failed\.",
)


class BenchmarkModel(Runtime):
    formats = ("tflite",)
    Options = delegates.DelegateOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return delegates.check_delegate(case)

    def run(self, job: Job) -> Reading:
        tensors = [job.tensor(source) for source in job.inputs]
        files: dict[str, Path | bytes] = {delegates.MODEL: model_path(job)}
        files |= {f"{position}.bin": tensor.data for position, tensor in enumerate(tensors)}
        job.deploy(files)
        tool = job.tool(_TOOL)
        known = help_text(job, f"{tool} --help") if tensors else ""
        saves = "output_filepath" in known
        feed = _feed_flags(job, tensors[0], saves) if saves or "input_layer_value_files" in known else ""
        if saves:
            feed += f" --output_filepath={shlex.quote(job.output_folder)}/$each.bin"
        warmup, notes = delegates.warmup_runs(job)
        timed = f"each=0; {_command(job, tool, warmup, job.repeat)}{feed} 2>&1"
        done = job.run(timed, env=delegates.NPU_NOT_GPU)
        reading = require_result(self.parse(done.stdout), done, _TOOL)
        reading.notes += notes
        if saves:
            reading.answers = self._saved_answers(job, _command(job, tool, 1, 1) + feed, tensors[0].dtype)
        elif tensors:
            reading.notes += [] if feed else ["this benchmark_model takes no input, so it timed random data"]
            _classify_with_label_image(job, tool, files, reading)
        return reading

    def _saved_answers(self, job: Job, command: str, input_dtype: str) -> list[Answer]:
        positions = [str(position) for position in range(len(job.inputs))]
        for done in launch_each(job, command, positions[1:], delegates.NPU_NOT_GPU):
            require_result(self.parse(done.stdout), done, _TOOL)
        saved = job.outputs()
        if not all(saved.get(f"{position}.bin") for position in positions):
            raise CaseFailure(f"{_TOOL} exited with status 0 but wrote no output file")
        return [Answer(_split(job, saved[f"{position}.bin"], input_dtype)) for position in positions]

    def parse(self, log: str) -> Reading:
        text = _first_launch(clean_log(log))
        if failure := next(filter(None, (first_match(pattern, text) for pattern in _FATAL)), None):
            return Reading(failure=failure)
        trouble = first_match(delegates.DELEGATE_TROUBLE, text)
        phases = [_phase(count, figures) for count, figures in _PHASE.findall(text)]
        latency = _measurement(phases, first_match(_AVERAGE, text))
        if latency is None:
            return Reading(failure=trouble) if trouble else no_result("the measured runs have no summary")
        reading = Reading(latency=latency, resolution_ms=0.001, placement=_placement(text))
        reading.warmup_done = phases[0].n if len(phases) > 1 else None
        reading.notes = list(
            filter(None, [trouble, first_match(r"Unconsumed cmdline flags: .*(?=\n)", text)])
        )
        _read_conditions(text, reading)
        return reading


def _command(job: Job, tool: str, warmup: int, repeat: int) -> str:
    flags = [f"--graph={delegates.MODEL}", f"--num_threads={job.threads}"]
    flags += [f"--warmup_runs={warmup}", f"--num_runs={repeat}", *_EXACT_COUNTS]
    flags += [*delegates.delegate_flags(job, ["--use_nnapi=true"]), *job.options.args]
    return f"{tool} {shlex.join(flags)}"


def _feed_flags(job: Job, tensor: Tensor, escapes: bool) -> str:
    """The tool goes by position and only warns of a wrong name, so one that it cannot read is changed."""
    layer = sole_input(job)
    name = re.sub("," if escapes else "[,:]", "_", layer.name) or "input"
    shape = ",".join(str(side or 1) for side in tensor.shape or layer.shape or (tensor.raw().size,))
    flags = [f"--input_layer={name}", f"--input_layer_shape={shape}"]
    flags.append(f"--input_layer_value_files={name.replace(':', '::')}:")
    return f" {shlex.join(flags)}$each.bin"


def _split(job: Job, data: bytes, input_dtype: str) -> list[Tensor]:
    """The tool writes all outputs into one file, end to end."""
    import numpy as np

    outputs = job.info.outputs if job.info and job.info.outputs else (TensorInfo(""),)
    dtype = job.case.settings.output.dtype or input_dtype
    if len(outputs) == 1:
        return [output_tensor(data, outputs[0], dtype)]
    tensors, start = [], 0
    for info in outputs:
        size = math.prod(side or 1 for side in info.shape or ()) * np.dtype(info.dtype or dtype).itemsize
        tensors.append(output_tensor(data[start : start + size], info, dtype))
        start += size
    if start != len(data):
        raise CaseFailure(f"{_TOOL} saved {len(data)} bytes, but the model's outputs take {start}")
    return tensors


def _classify_with_label_image(
    job: Job, tool: str, files: Mapping[str, Path | bytes], reading: Reading
) -> None:
    if any(check_photos(job.case)):
        reading.notes.append("no answers: this benchmark_model saves no output, and label_image needs photos")
        return
    fallback = LabelImage()
    job.deploy({**files, **fallback.files(job)})
    beside = shlex.quote(posixpath.join(posixpath.dirname(shlex.split(tool)[0]) or ".", "label_image"))
    if job.run(f"[ -x {beside} ]").returncode:
        beside = job.tool("label_image", name="label_image")
    reading.answers = fallback.answers(job, beside)
    reading.notes += ["this benchmark_model saves no output, so label_image gave top-k", *fallback.notes(job)]


def _first_launch(text: str) -> str:
    """A case's log starts with the tool's help, and goes on to other inputs after the timed launch."""
    launches = text.split("STARTING!")
    return next((launch for launch in launches if "count=" in launch), launches[-1])


def _phase(count: str, figures: str) -> Latency:
    """A phase whose runs all took one time prints only `curr`."""
    printed = {name: from_microseconds(number) for name, number in re.findall(rf"(\w+)=({NUMBER})", figures)}
    if "std" in printed:
        return Latency.model_validate({**printed, "n": int(count), "mean": printed.get("avg")})
    only = printed.get("curr") if count == "1" or "(all same)" in figures else None
    return Latency(n=int(count), min=only, max=only, mean=only)


def _measurement(phases: list[Latency], average: str | None) -> Latency | None:
    """A lone summary is the warm-up's, unless the closing line gives the same mean."""
    if len(phases) > 1:
        return phases[1] if phases[1].n and phases[1].mean is not None else None
    if average is None:
        return None
    mean = from_microseconds(average)
    return phases[0] if phases and phases[0].mean == mean else Latency(mean=mean)


def _placement(text: str) -> Placement:
    shares = {share for name, share in _DELEGATED.findall(text) if name not in delegates.NOT_AN_NPU}
    # NNAPI's reference device is the CPU.
    if not shares or "NNAPI accelerators available: [nnapi-reference]" in text:
        return "cpu"
    return "partial" if "partially" in shares else "npu"


def _read_conditions(text: str, reading: Reading) -> None:
    if init := first_match(rf"Init: ({NUMBER}),", text):
        reading.load_ms = from_microseconds(init)
    if first := first_match(rf"First inference: ({NUMBER}),", text):
        reading.first_inference_ms = from_microseconds(first)
    if version := first_match(r"Tensorflow Version : (.+)\n", text):
        reading.versions["tool"] = version
    if names := [name for name, _ in _DELEGATED.findall(text)]:
        reading.facts["delegate"] = names[0]
    if partitions := first_match(rf"w/ ({COUNT}) delegate kernels", text):
        reading.facts["partitions"] = int(partitions)
    reading.facts["xnnpack"] = "XNNPACK" in names or "XNNPACK delegate for CPU" in text
