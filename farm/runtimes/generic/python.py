"""ONNX Runtime and LiteRT."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.results import Layer, Placement
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import cpu_only, runs_on
from farm.runtimes.common.blame import output_of
from farm.runtimes.generic.onboard.engine import Json
from farm.runtimes.generic.onboard.lite_engine import CPU
from farm.runtimes.generic.onnx_profile import model_nodes, onnx_layers, read_trace
from farm.runtimes.generic.pushed import PythonRuntime
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.refusals import with_reasons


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
        return {**job.options.model_dump(), "cpu_only": cpu_only()}

    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        vouched = job.case.board.accelerators
        return runs_on(name, job.options.provider_options, vouched=vouched, devices=devices, log=log)

    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]:
        return onnx_layers(nodes, units, model_nodes(job.model) if job.model and job.info else [])

    def parse(self, log: str) -> Reading:
        return read_trace(log)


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

    def run(self, job: Job) -> Reading:
        reading = delegates.blaming_the_npu(job, super().run)
        if job.case.settings.profile:
            reading.notes.append("litert cannot time its layers; benchmark_model can")
        return reading

    def settings(self, job: Job) -> Json:
        return {"delegate": delegates.library(job), "delegate_options": delegates.library_options(job)}

    def unit(self, job: Job, name: str, devices: Sequence[str], log: str) -> Placement:
        if name == CPU:
            return "cpu"
        return runs_on(name, job.options.delegate_options, vouched=job.case.board.accelerators, log=log)

    def layers(self, job: Job, nodes: Sequence[Json], units: Mapping[str, Placement]) -> list[Layer]:
        layers = [Layer(name=node["name"], op=node["op"], on=units[node["by"]]) for node in nodes]
        return with_reasons(layers, output_of(job.commands[-1]))
