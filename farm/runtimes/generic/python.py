"""ONNX Runtime and LiteRT, driven on the board by the pushed script `onboard.py`."""

import json
import posixpath
import shlex
import sys
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from farm.config.fields import Many, Section, Text
from farm.errors import CaseFailure, LabError
from farm.results import Placement
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.generic import onboard
from farm.runtimes.job import Job, require_success
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

_SCRIPT = "farm_onboard.py"


class PythonRuntime(Runtime):
    engine: ClassVar[str]
    extra: ClassVar[str]

    def run(self, job: Job) -> Reading:
        assert job.model
        tensors = {f"farm_inputs/{at}.bin": job.tensor(path) for at, path in enumerate(job.inputs)}
        inputs = {name: tensor.data for name, tensor in tensors.items()}
        job.deploy({_SCRIPT: Path(onboard.__file__), **job.model_files, **inputs})
        request = job.options.model_dump() | {
            "engine": self.engine,
            "model": job.model.name,
            "backend": job.backend,
            "threads": job.threads,
            # The first inference is always set apart, and counts as warm-up.
            "warmup": max(job.warmup - 1, 0),
            "repeat": job.repeat if job.timed else 0,
            "output": posixpath.relpath(job.output_folder, job.folder),
            "inputs": [{"file": name, "dtype": t.dtype, "shape": t.shape} for name, t in tensors.items()],
        }
        on_host = job.case.board.link == "local"
        python = job.tool(sys.executable) if on_host else job.tool("python3", "python")
        # Through a variable, so that a report that is passed around names nobody's home folder.
        env = {"FARM_PYTHON": shlex.split(python)[0]}
        done = job.run(f'"$FARM_PYTHON" {_SCRIPT} {shlex.quote(json.dumps(request))}', env=env)
        if done.returncode == onboard.MISSING_LIBRARY:
            fix = f"install npu-farm with its `{self.extra}` extra" if on_host else "install it there"
            raise LabError(
                f"Python on {job.case.board.name} lacks a library ({done.stderr.strip()[-300:]}); "
                f"{fix}, or name another Python with tool:"
            )
        require_success(done, self.engine)
        try:
            return _reading(job, job.outputs())
        except (KeyError, ValueError, TypeError):
            raise CaseFailure(f"{self.engine} exited 0 but left no result") from None


def _reading(job: Job, files: dict[str, bytes]) -> Reading:
    report = json.loads(files[onboard.REPORT_NAME])
    nodes = report["nodes"]
    facts = {"nodes on the accelerator": nodes["accelerated"], "nodes on the CPU": nodes["cpu"]}
    facts["executed by"] = ", ".join(nodes["by"]) or None
    reading = Reading(
        samples_ms=report["samples_ms"],
        answers=[Answer(outputs=[_tensor(item, files) for item in saved]) for saved in report["answers"]],
        placement=_placement(nodes["accelerated"], nodes["cpu"]),
        warmup_done=max(job.warmup, 1),
        load_ms=report["load_ms"],
        first_inference_ms=report["first_ms"],
        versions={"tool": report["version"]},
        facts={name: value for name, value in facts.items() if value is not None},
        notes=report["notes"],
    )
    if not job.inputs:
        reading.notes.append("timed on an input of zeros")
    return reading


def _tensor(item: dict[str, Any], files: dict[str, bytes]) -> Tensor:
    quantisation = item.get("scale"), item.get("zero_point")
    return Tensor(files[item["file"]], item["dtype"], tuple(item["shape"]), item["name"], *quantisation)


def _placement(accelerated: int | None, on_cpu: int | None) -> Placement:
    if accelerated is None:
        return "unknown"
    if not accelerated:
        return "cpu"
    return "partial" if on_cpu else "npu"


class OnnxRuntimeOptions(Section):
    providers: Many[str] = ()
    provider_options: dict[str, Text] = Field(default_factory=dict)


class OnnxRuntime(PythonRuntime):
    engine = "onnxruntime"
    extra = "demo"
    formats = ("onnx",)
    Options = OnnxRuntimeOptions


class LiteRTOptions(Section):
    delegate: str = "/usr/lib/libvx_delegate.so"
    delegate_options: dict[str, Text] = Field(default_factory=dict)


class LiteRT(PythonRuntime):
    engine = "litert"
    extra = "litert"
    formats = ("tflite",)
    Options = LiteRTOptions
