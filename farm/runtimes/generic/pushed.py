"""A runtime that is a Python library, driven on the board by the pushed package `onboard`."""

import io
import json
import posixpath
import shlex
import sys
import zipfile
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any, ClassVar

from farm.errors import CaseFailure, LabError
from farm.results import Layer, Metric, Placement
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.accelerators import placement_of, unknown_note
from farm.runtimes.common.blame import first_cause, output_of, require_success
from farm.runtimes.common.invoke import made_up_named, model_path
from farm.runtimes.generic.onboard.engine import MISSING_LIBRARY, Json
from farm.runtimes.generic.onboard.measure import REPORT_NAME
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_SCRIPT, _REQUEST = "farm_onboard.pyz", "farm_request.json"
_MOST_PROFILED = 20  # inferences; a profile holds every node of each


class PythonRuntime(Runtime):
    profiles = True
    takes_feeds = True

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

    def run(self, job: Job) -> Reading:
        samples = [job.feeds(sample) for sample in job.samples] or [job.feeds()]
        with made_up_named(samples[0]):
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
            "backend": job.backend,
            "threads": job.threads,
            "shapes": job.case.settings.shapes,
            "samples": described,
        }
        job.deploy(files | {_REQUEST: json.dumps(request).encode()})
        # What differs between a case's launches is not in a file, so that they push nothing.
        launch = {
            "warmup": max(job.warmup, 1),
            "repeat": repeat if job.timed else 0,
            "profile": job.profile,
            "answers": bool(job.samples) and not job.profile,
            "output": posixpath.relpath(job.output_folder, job.folder),
        }
        on_host = job.case.board.link == "local"
        python = job.tool(sys.executable) if on_host else job.tool("python3", "python")
        # Through a variable, so that a report that is passed around names nobody's home folder.
        env = {**self.env, "FARM_PYTHON": shlex.split(python)[0]}
        done = job.run(f'"$FARM_PYTHON" {_SCRIPT} {_REQUEST} {shlex.quote(json.dumps(launch))}', env=env)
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
        on_cpu = sum(count for name, count in counts.items() if units[name] == "cpu")
        reading.facts["nodes on the accelerator"] = sum(counts.values()) - on_cpu
        if counts:
            reading.facts |= {"nodes on the CPU": on_cpu, "executed by": ", ".join(sorted(counts))}
        for name, unit in units.items():
            if unit == "unknown":
                reading.notes.append(unknown_note(name))
            elif unit != "npu" and name in devices:
                reading.notes.append(
                    f"{name} ran on the {unit.upper()}, and its devices are: {', '.join(devices[name])}"
                )
        if job.backend == "npu" and reading.placement == "cpu" and (cause := first_cause(log)):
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
