"""ONNX Runtime and LiteRT, driven on the board by the pushed package `onboard`."""

import io
import json
import posixpath
import shlex
import sys
import zipfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, ClassVar

from pydantic import Field

from farm.backends import BACKENDS, GPU
from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.errors import CaseFailure, LabError
from farm.results import Layer, Metric, Placement
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.accelerators import (
    cpu_only,
    gpu_providers,
    placement_of,
    runs_on,
    shared_gpu_warnings,
    unknown_note,
)
from farm.runtimes.common.failures import first_cause, output_of, require_success
from farm.runtimes.common.launches import NOT_FINITE, model_path, naming_synthetic_inputs
from farm.runtimes.common.streams import FrameSieve
from farm.runtimes.generic.launch_log import read_launch
from farm.runtimes.generic.onboard.engine import MISSING_LIBRARY, Json
from farm.runtimes.generic.onboard.lite_engine import CPU
from farm.runtimes.generic.onboard.measure import FRAMES, REPORT_NAME
from farm.runtimes.generic.onnx_profile import model_nodes, onnx_layers, read_trace
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.delegation import with_reasons
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_SCRIPT, _REQUEST = "farm_onboard.pyz", "farm_request.json"
_MOST_PROFILED = 20  # inferences; a profile holds every node of each


class PythonRuntime(Runtime):
    profiles = True
    backends = tuple(BACKENDS)
    takes_feeds = True
    streams = "paced"
    metrics = ("peak_memory",)

    engine: ClassVar[str]
    extra: ClassVar[str]
    env: ClassVar[Mapping[str, str]] = {}

    @abstractmethod
    def settings(self, job: Job) -> Json:
        """The engine's own part of the request."""

    @abstractmethod
    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        """Where a provider or delegate that took nodes computes."""

    @abstractmethod
    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]: ...

    def setup(self, job: Job) -> str:
        """Shell text to put before the script."""
        return ""

    def run(self, job: Job) -> Reading:
        samples = [job.feeds(sample) for sample in job.samples] or [job.feeds()]
        with naming_synthetic_inputs(samples[0]):
            done = self._launch(job, samples)
        try:
            return self._reading(job, job.outputs(), output_of(done))
        except (KeyError, ValueError, TypeError):
            raise CaseFailure(f"{self.engine} exited 0 but left no result") from None

    def _launch(self, job: Job, samples: Sequence[Sequence[Tensor]]) -> CompletedProcess[str]:
        files: dict[str, Path | bytes] = {_SCRIPT: _script(), **job.model_files}
        described = [
            [
                _describe(tensor, f"farm_inputs/{position}-{order}.bin", files)
                for order, tensor in enumerate(feeds)
            ]
            for position, feeds in enumerate(samples)
        ]
        repeat = min(job.repeat, _MOST_PROFILED) if job.profile else job.repeat
        request = self.settings(job) | {
            "engine": self.engine,
            "model": model_path(job).name,
            "accelerated": job.accelerated,
            "threads": job.threads,
            "shapes": job.case.settings.shapes,
            "samples": described,
        }
        job.deploy(files | {_REQUEST: json.dumps(request).encode()})
        # What differs between a case's launches is not in a file, so that they push nothing.
        launch: Json = {
            "warmup": max(job.warmup, 1),
            "repeat": repeat if job.timed else 0,
            "profile": job.profile,
            "answers": bool(job.samples) and not job.profile,
            "output": posixpath.relpath(job.output_folder, job.folder),
        }
        if job.stream:
            launch["stream"] = {"fps": job.stream.fps, "seconds": job.stream.seconds}
        on_host = job.case.board.link == "local"
        python = job.tool(sys.executable) if on_host else job.tool("python3", "python")
        # Through a variable, so that a report that is passed around names nobody's home folder.
        env = {**self.env, "FARM_PYTHON": shlex.split(python)[0]}
        command = f'"$FARM_PYTHON" {_SCRIPT} {_REQUEST} {shlex.quote(json.dumps(launch))}'
        sieve = FrameSieve(job.stream, FRAMES) if job.stream else None
        done = job.run(self.setup(job) + command, env=env, sieve=sieve)
        if done.returncode == MISSING_LIBRARY:
            fix = f"install npu-farm with its `{self.extra}` extra" if on_host else "install it there"
            raise LabError(
                f"Python on {job.case.board.name} lacks a library ({done.stderr.strip()[-300:]}); "
                f"{fix}, or name another Python with tool:"
            )
        require_success(done, self.engine)
        return done

    def _reading(self, job: Job, files: dict[str, bytes], log: str) -> Reading:
        report = json.loads(files[REPORT_NAME])
        start, end = report["span"]
        reading = Reading(
            samples_ms=report["samples_ms"],
            answers=[Answer(outputs=[_tensor(item, files) for item in saved]) for saved in report["answers"]],
            warmup_done=max(job.warmup, 1),
            load_ms=report["load_ms"],
            first_inference_ms=report["first_ms"],
            timed_span=(start, end) if job.timed and start and end else None,
            versions={"tool": report["version"]},
            notes=report["notes"],
        )
        if job.timed and report["peak_kib"]:
            reading.metrics.append(Metric.built_in("peak_memory", report["peak_kib"] / 1024))
        if not (job.samples or job.model_inputs):  # where the inputs are known, the runner names them
            reading.notes.append("timed on an input of zeros")
        if report.get("always_nan"):
            raise CaseFailure(
                f"the output '{report['always_nan']}' is NaN, both for zeros and for random input",
                advice="check the model's weights and its precision, or add `inputs` if it needs real ones",
            )
        if report.get("not_finite"):
            reading.warnings.append(NOT_FINITE)
        if report["by"] is None:
            reading.warnings.append(f"{self.engine} did not say where the model's nodes ran")
        else:
            self._place(job, reading, report, log)
        return reading

    def _place(self, job: Job, reading: Reading, report: Json, log: str) -> None:
        counts: dict[str, int] = report["by"]
        devices = report["devices"]
        units = {name: self.unit(job, name, devices.get(name, ()), log) for name in counts}
        reading.placement = placement_of(units.values()) if counts else "cpu"
        reading.warnings += shared_gpu_warnings(units.values())
        on_cpu = sum(count for name, count in counts.items() if units[name] == "cpu")
        reading.facts["nodes on the accelerator"] = sum(counts.values()) - on_cpu
        if counts:
            reading.facts |= {"nodes on the CPU": on_cpu, "executed by": ", ".join(sorted(counts))}
        for name, unit in units.items():
            if unit == "unknown":
                reading.notes.append(unknown_note(name))
            elif not job.case.unit.is_proven(unit) and name in devices:
                reading.notes.append(
                    f"{name} ran on the {unit.upper()}, and its devices are: {', '.join(devices[name])}"
                )
        if job.accelerated and reading.placement == "cpu" and (cause := first_cause(log)):
            reading.notes += [] if any(cause in note for note in reading.notes) else [cause]
        if job.profile or reading.placement == "partial":
            # A timed launch profiles its first inference alone, which is no measure of the others.
            nodes = report["nodes"] if job.profile else [node | {"ms": None} for node in report["nodes"]]
            reading.layers = self.layers(job, nodes, units)


@cache
def _script() -> bytes:
    """The package as one file that Python runs. It is the same every time, so it is pushed once."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as package:
        package.writestr(zipfile.ZipInfo("__main__.py"), "from onboard.measure import main\n\nmain()\n")
        for path in sorted(Path(__file__).with_name("onboard").glob("*.py")):
            package.writestr(zipfile.ZipInfo(f"onboard/{path.name}"), path.read_bytes())
    return archive.getvalue()


def _describe(tensor: Tensor, file: str, files: dict[str, Path | bytes]) -> Json:
    """Adds the tensor's file to `files`. Made-up zeros need none."""
    if not (tensor.made_up and tensor.shape is not None and tensor.data.count(0) == len(tensor.data)):
        files[file] = tensor.data
    return {"name": tensor.name, "dtype": tensor.dtype, "shape": tensor.shape, "file": file in files and file}


def _tensor(item: dict[str, Any], files: dict[str, bytes]) -> Tensor:
    quantisation = item.get("scale"), item.get("zero_point")
    return Tensor(files[item["file"]], item["dtype"], tuple(item["shape"]), item["name"], *quantisation)


class OnnxRuntimeOptions(Section):
    providers: Many[str] = ()
    provider_options: dict[str, Text] = Field(default_factory=dict)
    plugins: dict[str, str] = Field(default_factory=dict)  # a provider's name, and its library on the board


class OnnxRuntime(PythonRuntime):
    engine = "onnxruntime"
    extra = "demo"
    formats = ("onnx",)
    Options = OnnxRuntimeOptions

    def settings(self, job: Job) -> Json:
        only = gpu_providers() if job.case.unit is GPU else None
        return {**job.options.model_dump(), "cpu_only": cpu_only(), "only": only}

    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        vouched = job.case.board.accelerators
        return runs_on(name, job.options.provider_options, vouched=vouched, devices=devices, log=log)

    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]:
        return onnx_layers(nodes, units, model_nodes(job.model) if job.model and job.info else [])

    def parse(self, log: str) -> Reading:
        return read_launch(log) or read_trace(log)


class LiteRTOptions(Section):
    delegate: str | None = None
    delegate_options: dict[str, Text] = Field(default_factory=dict)


class LiteRT(PythonRuntime):
    engine = "litert"
    extra = "litert"
    env = delegates.NPU_NOT_GPU
    formats = ("tflite",)
    Options = LiteRTOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return delegates.check_delegate(case)

    def parse(self, log: str) -> Reading:
        return read_launch(log) or Reading(failure="this is no log of a litert case; `farm bundle` packs one")

    def run(self, job: Job) -> Reading:
        reading = delegates.blaming_the_npu(job, super().run)
        if job.case.settings.profile:
            reading.notes.append("litert cannot time its layers; benchmark_model can")
        return reading

    def setup(self, job: Job) -> str:
        return delegates.cache_setup(job)

    def settings(self, job: Job) -> Json:
        library = delegates.library(job)
        return {
            "delegate": "libtensorflowlite_gpu_delegate.so" if library == "gpu" else library,
            "delegate_options": delegates.library_options(job),
        }

    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        if name == CPU:
            return "cpu"
        return runs_on(name, job.options.delegate_options, vouched=job.case.board.accelerators, log=log)

    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]:
        layers = [Layer(name=node["name"], op=node["op"], on=units[node["by"]]) for node in nodes]
        return with_reasons(layers, output_of(job.commands[-1]))
