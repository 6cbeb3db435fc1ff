"""Paddle Lite's `benchmark_bin`, for CPU runs: its list of allowed devices leaves out the EEASYTECH NPU."""

import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.errors import CaseFailure
from farm.results import Latency, Metric, Placement
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.launches import (
    help_text,
    launch_each,
    model_path,
    repeated,
    require_result,
    sole_feed,
    synthetic_warnings,
)
from farm.runtimes.common.logs import COUNT, END, NUMBER, SCORE, clean_log, first_match, first_of
from farm.runtimes.common.photos import USUAL_SIZE, input_size
from farm.runtimes.job import Job
from farm.runtimes.paddle.library import (
    check_backend,
    normalisation,
    profile_warnings,
    read_layers,
    timed_runs,
)
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_TOOL = "benchmark_bin"
_PRINTED_OUTPUT = re.compile(rf"^out\[0\]\[\d+\]:({SCORE}){END}", re.MULTILINE)


class PaddleBenchmarkOptions(Section):
    args: Many[Text] = ()


class PaddleBenchmark(Runtime):
    backends = ("cpu",)
    formats = ("paddle",)
    streams = "summary"
    metrics = ("peak_memory",)
    profiles = True
    Options = PaddleBenchmarkOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return check_backend(case)

    def run(self, job: Job) -> Reading:
        defaults = {"size": USUAL_SIZE, "layout": "nchw", "dtype": "float32", **normalisation(job)}
        tensors = [sole_feed(job, sample, **defaults) for sample in job.samples]
        model = model_path(job)
        files: dict[str, Path | bytes] = {"model" if model.is_dir() else "model.nb": model}
        job.deploy(files | {f"{position}.txt": _as_text(tensor) for position, tensor in enumerate(tensors)})
        shape = (tensors and tensors[0].shape) or (1, 3, *input_size(job))
        tool = job.tool(_TOOL, f"*/{_TOOL}")
        command = f"{tool} {shlex.join(_flags(job, shape))}"
        known = help_text(job, f"{tool} --help")
        saves = "output_data_path" in known
        logs: dict[str, str] = {}

        def launch(kind: str, positions: Iterable[int], flags: str) -> list[Reading]:
            if tensors:
                flags += " --input_data_path=$each.txt" + ("" if saves else " --show_output_elem=true")
            if saves:
                flags += f" --output_data_path={shlex.quote(job.output_folder)}/{kind}$each.txt"
            words, readings = [str(position) for position in positions], []
            for word, done in zip(words, launch_each(job, f"{command} {flags}", words), strict=True):
                readings.append(require_result(self.parse(done.stdout), done, _TOOL))
                logs[kind + word] = clean_log(done.stdout)
            return readings

        (reading,) = launch("timed", [0], f"--warmup={job.warmup} --repeats={timed_runs(job)}")
        # A thread polls the memory every 5 ms, so that is measured apart from the time.
        if job.timed and not job.profile and "enable_memory_profile" in known:
            (polled,) = launch("polled", [0], "--warmup=1 --repeats=1 --enable_memory_profile=true")
            reading.metrics = polled.metrics
        of_first_input = len(logs)
        launch("other", range(1, len(tensors)), "--warmup=0 --repeats=1")
        reading.warnings += profile_warnings(job, reading)
        if tensors:
            files_saved = job.outputs() if saves else None
            answers = [_answer(name, log, files_saved) for name, log in logs.items()]
            reading.answers = [repeated(answers[:of_first_input]), *answers[of_first_input:]]
            if int(first_match(rf"output tensor num: ({COUNT})", logs["timed0"]) or 1) > 1:
                reading.warnings.append(f"the model has several outputs, and {_TOOL} gives only the first")
        elif saves:
            reading.warnings += synthetic_warnings(
                job, lambda: [_answer("timed0", logs["timed0"], job.outputs())]
            )
        return reading

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        # The tool only warns of a missing input, and times whatever its buffer held.
        if failure := first_of((r"Open input image .* error\.", r"\[F .*?\] *(.+)"), text):
            return Reading(failure=failure)
        settings, _, results = text.partition("Perf Info")
        figures = {
            name: float(number)
            for name in ("init", "first", "min", "max", "avg")
            if (number := first_match(rf"^{name} *= *({NUMBER})\s", results.partition("Memory Usage")[0]))
        }
        if "avg" not in figures:
            return no_result("there is no whole `Perf Info` section")
        counts = {key: int(count) for key, count in re.findall(rf"(\w+): ({COUNT}){END}", settings)}
        version = first_match(r"benchmark_bin version: (.+)", settings)
        layers, warnings = read_layers(text)
        if missing := [name for name in ("min", "max") if name not in figures]:
            warnings.append(f"the `Perf Info` section has no {' and no '.join(missing)}")
        return Reading(
            latency=Latency(
                n=counts.get("repeats"), min=figures.get("min"), max=figures.get("max"), mean=figures["avg"]
            ),
            placement=_placement(text),
            warmup_done=counts.get("warmup"),
            resolution_ms=0.001,
            load_ms=figures.get("init"),
            first_inference_ms=figures.get("first"),
            versions={"tool": version} if version else {},
            metrics=_peak_memory(results),
            layers=layers,
            warnings=warnings,
        )


def _placement(text: str) -> Placement:
    backend = first_match(r"^backend: (.+)", text) or ""
    if backend in ("arm", "x86") or "ignore unsupport nnadapter device" in text:
        return "cpu"
    return "gpu" if "opencl" in backend or "metal" in backend else "unknown"


def _peak_memory(results: str) -> list[Metric]:
    """Its MB are MiB. Old builds print this section in kB, with no peak."""
    peak = first_match(rf"^peak *= *({NUMBER}){END}", results.partition("Memory Usage(unit: MB)")[2])
    if not (peak and float(peak)):
        return []
    return [Metric.built_in("peak_memory", float(peak), resolution=10.0 ** -len(peak.partition(".")[2]))]


def _flags(job: Job, shape: Iterable[int]) -> list[str]:
    model = ["--optimized_model_file=model.nb"]
    if model_path(job).is_dir():
        # A bare name, because the tool hands this path to `rm -rf` without quoting it.
        model = ["--uncombined_model_dir=model", "--optimized_model_file=optimised.nb"]
    flags = [f"--input_shape={','.join(map(str, shape))}", f"--threads={job.threads}"]
    return [*model, "--backend=arm", *flags, *job.options.args]


def _as_text(tensor: Tensor) -> bytes:
    return "".join(f"{value:.9g}\n" for value in tensor.raw().ravel().tolist()).encode()


def _answer(launch: str, log: str, saved: Mapping[str, bytes] | None) -> Answer:
    """The first output, from its file, or from the log where the tool cannot save one."""
    import numpy as np

    if saved is None:
        numbers = _PRINTED_OUTPUT.findall(log)
    else:
        numbers = re.findall(SCORE, saved.get(f"{launch}.txt", b"").decode(errors="replace"))
    if not numbers:
        raise CaseFailure(f"{_TOOL} exited with status 0 but gave no output tensor")
    sides = re.findall(COUNT, first_match(r"^output shape\(NCHW\): (.+)", log) or "")
    shape = [int(side) for side in sides] or [len(numbers)]
    if math.prod(shape) != len(numbers):
        raise CaseFailure(f"{_TOOL} gave {len(numbers)} values for an output of shape {shape}")
    return Answer([Tensor.from_array(np.array(numbers, dtype="float32").reshape(shape))])
