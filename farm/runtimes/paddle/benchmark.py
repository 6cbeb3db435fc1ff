"""Paddle Lite's `benchmark_bin`, for CPU runs: its list of allowed devices leaves out the EEASYTECH NPU."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.errors import CaseFailure
from farm.results import Latency
from farm.runtimes.base import Reading, Runtime, clean_log
from farm.runtimes.common.invoke import help_text, launch_each, model_path, require_result
from farm.runtimes.common.numbers import COUNT, END, NUMBER, SCORE, first_match, no_result
from farm.runtimes.common.photos import USUAL_SIZE, photo_size
from farm.runtimes.job import Job
from farm.runtimes.paddle.demo import check_backend, normalisation
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_TOOL = "benchmark_bin"
_PRINTED_OUTPUT = re.compile(rf"^out\[0\]\[\d+\]:({SCORE}){END}", re.MULTILINE)


class PaddleBenchmarkOptions(Section):
    args: Many[Text] = ()


class PaddleBenchmark(Runtime):
    backends = ("cpu",)
    formats = ("paddle",)
    Options = PaddleBenchmarkOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return check_backend(case)

    def run(self, job: Job) -> Reading:
        defaults = {"size": USUAL_SIZE, "layout": "nchw", "dtype": "float32", **normalisation(job)}
        tensors = [job.tensor(source, **defaults) for source in job.inputs]
        model = model_path(job)
        files: dict[str, Path | bytes] = {"model" if model.is_dir() else "model.nb": model}
        job.deploy(files | {f"{position}.txt": _as_text(tensor) for position, tensor in enumerate(tensors)})
        shape = (tensors and tensors[0].shape) or (1, 3, *photo_size(job))
        tool = job.tool(_TOOL, f"*/{_TOOL}")
        command = f"{tool} {shlex.join(_flags(job, shape))}"
        saves = bool(tensors) and "output_data_path" in help_text(job, f"{tool} --help")
        if tensors:
            saved = f"--output_data_path={shlex.quote(job.output_folder)}/$each.txt"
            command += f" --input_data_path=$each.txt {saved if saves else '--show_output_elem=true'}"
        timed = job.run(f"each=0; {command} --warmup={job.warmup} --repeats={job.repeat} 2>&1")
        reading = require_result(self.parse(timed.stdout), timed, _TOOL)
        positions = [str(position) for position in range(len(tensors))]
        logs = [timed.stdout]
        for done in launch_each(job, f"{command} --warmup=0 --repeats=1", positions[1:]):
            require_result(self.parse(done.stdout), done, _TOOL)
            logs.append(done.stdout)
        if saves:
            outputs = job.outputs()
            texts = [outputs.get(f"{position}.txt", b"").decode(errors="replace") for position in positions]
            reading.answers = [_answer(re.findall(SCORE, text)) for text in texts]
        elif tensors:
            reading.answers = [_answer(_PRINTED_OUTPUT.findall(clean_log(log))) for log in logs]
        return reading

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        # The tool only warns of a missing input, and times whatever its buffer held.
        if failure := first_match(r"Open input image .* error\.", text) or first_match(
            r"\[F .*?\] *(.+)", text
        ):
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
        on_cpu = first_match(r"^backend: (.+)", settings) in ("arm", "x86")
        return Reading(
            latency=Latency(
                n=counts.get("repeats"), min=figures.get("min"), max=figures.get("max"), mean=figures["avg"]
            ),
            placement="cpu" if on_cpu or "ignore unsupport nnadapter device" in text else "unknown",
            warmup_done=counts.get("warmup"),
            resolution_ms=0.001,
            load_ms=figures.get("init"),
            first_inference_ms=figures.get("first"),
            versions={"tool": version} if version else {},
        )


def _flags(job: Job, shape: Iterable[int]) -> list[str]:
    model = ["--optimized_model_file=model.nb"]
    if model_path(job).is_dir():
        # A bare name, because the tool hands this path to `rm -rf` without quoting it.
        model = ["--uncombined_model_dir=model", "--optimized_model_file=optimised.nb"]
    flags = [f"--input_shape={','.join(map(str, shape))}", f"--threads={job.threads}"]
    return [*model, "--backend=arm", *flags, *job.options.args]


def _as_text(tensor: Tensor) -> bytes:
    return "".join(f"{value:.9g}\n" for value in tensor.raw().ravel().tolist()).encode()


def _answer(numbers: list[str]) -> Answer:
    import numpy as np

    if not numbers:
        raise CaseFailure(f"{_TOOL} exited with status 0 but gave no output tensor")
    return Answer([Tensor.from_array(np.array(numbers, dtype="float32"))])
