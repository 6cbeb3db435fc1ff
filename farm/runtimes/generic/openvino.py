"""OpenVINO, through the pushed script. `benchmark_app` gives no answers, so only its logs are read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from farm.config.fields import AnyCase, Section, Text
from farm.results import Layer, Placement
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import runs_on
from farm.runtimes.described.tool import read_described
from farm.runtimes.generic.launch_log import read_launch
from farm.runtimes.generic.onboard.engine import Json
from farm.runtimes.generic.python import PythonRuntime
from farm.runtimes.job import Job


class OpenVinoOptions(Section):
    device: Text | None = None  # for an accelerator, such as GPU.1 or AUTO:NPU,CPU
    precision: Annotated[Literal["f32", "f16", "bf16"], AnyCase] | None = None
    config: dict[str, Text] = Field(default_factory=dict)


class OpenVino(PythonRuntime):
    engine = extra = "openvino"
    formats = ("onnx", "tflite", "openvino")
    Options = OpenVinoOptions

    def settings(self, job: Job) -> Json:
        device = (job.accelerated and job.options.device) or job.backend
        names = [item.name for item in (*job.info.inputs, *job.info.outputs)] if job.info else []
        return {**job.options.model_dump(), "device": device.upper(), "names": names}

    def run(self, job: Job) -> Reading:
        reading = super().run(job)
        reading.facts = {key: fact for key, fact in reading.facts.items() if not key.startswith("nodes")}
        # OpenVINO returns a quantised output as it is, and forgets its scale.
        declared = {item.name: item for item in (job.info.outputs if job.info else ())}
        for answer in reading.answers:
            answer.outputs = [
                replace(tensor, scale=info.scale, zero_point=info.zero_point)
                if (info := declared.get(tensor.name)) and info.dtype == tensor.dtype
                else tensor
                for tensor in answer.outputs
            ]
        return reading

    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        return "cpu" if name == "CPU" else runs_on(name)

    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]:
        return [
            Layer(name=node["name"], op=node["op"], ms=node["ms"], on=units[node["by"]]) for node in nodes
        ]

    def parse(self, log: str) -> Reading:
        return read_launch(log) or read_described("openvino", log)
