"""Runs and reads a tool by its description."""

import shlex
from functools import cache
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from farm.config.fields import Many, Section
from farm.config.parse import Parse
from farm.results import Latency, Placement
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.failures import first_cause, output_of
from farm.runtimes.common.launches import model_path, require_result
from farm.runtimes.common.logs import Transcript
from farm.runtimes.common.parse_metrics import captured, read_metrics
from farm.runtimes.common.patterns import SUMMARY_KEYS, read_with_patterns
from farm.runtimes.job import Job


class Description(Section):
    """A pattern that matches nothing is left out, since releases and modes differ in what they print."""

    command: str = ""  # with {tool}, {model} and {repeat}
    backends: Many[str] = ()
    formats: Many[str] = ()
    gives: Many[str] = ()  # the metrics of a run; a saved log may hold more
    parse: Parse
    cpu: str | None = None  # proof that the CPU ran it
    status: str | None = None  # the name of an error, which is added to its cause
    count: str | None = None
    first_inference_ms: str | None = None
    load_ms: str | None = None
    versions: dict[str, str] = Field(default_factory=dict)
    facts: dict[str, str] = Field(default_factory=dict)
    counted_facts: dict[str, str] = Field(default_factory=dict)  # each is the number of its matches


@cache
def description(name: str) -> Description:
    from ruamel.yaml import YAML

    return Description.model_validate(YAML(typ="safe").load(Path(__file__).with_name(f"{name}.yaml")))


def read_described(name: str, log: str) -> Reading:
    tool, printed = description(name), Transcript(log)

    def last(pattern: str | None) -> str | None:
        return next((captured(match).strip() for match in printed.find(pattern)[-1:]), None)

    absent = {key: None for key in SUMMARY_KEYS if not printed.find(getattr(tool.parse, key))}
    parse = tool.parse.model_copy(update=absent | {"metrics": {}})
    reading = read_with_patterns(log, parse, warmup=None, repeat=None, backend="cpu")
    reading.metrics = read_metrics(tool.parse.metrics, [printed])[0]
    reading.facts = {key: value for key, pattern in tool.facts.items() if (value := last(pattern))}
    reading.facts |= {key: n for key, each in tool.counted_facts.items() if (n := len(printed.find(each)))}
    if reading.failure or not (reading.summary or reading.metrics or reading.facts):
        failure = first_cause(log) or reading.failure
        if failure and (status := last(tool.status)) and status not in failure:
            failure += f" ({status})"
        return Reading(failure=failure) if failure else no_result("there is no summary")
    proofs: dict[Placement, str | None] = {"npu": parse.npu, "gpu": parse.gpu, "cpu": tool.cpu}
    reading.placement = placement_of(unit for unit, proof in proofs.items() if printed.find(proof))
    reading.versions = {key: value for key, pattern in tool.versions.items() if (value := last(pattern))}
    if reading.latency and (count := last(tool.count)):
        reading.latency = Latency.model_validate(reading.latency.model_dump() | {"n": count})
    times = (last(tool.first_inference_ms), last(tool.load_ms))
    reading.first_inference_ms, reading.load_ms = (float(ms) if ms else None for ms in times)
    return reading


class DescribedTool(Runtime):
    """A tool that times a model on input of its own, and gives no answers."""

    streams = "summary"
    name: ClassVar[str]

    @classmethod
    def named(cls, name: str) -> type["DescribedTool"]:
        tool = description(name)
        declared = {"name": name, "backends": tool.backends, "formats": tool.formats, "metrics": tool.gives}
        return type(name.title(), (cls,), declared)

    def run(self, job: Job) -> Reading:
        job.deploy(job.model_files)
        model = shlex.quote(f"./{model_path(job).name}")
        done = job.run(
            description(self.name).command.format(tool=job.tool(self.name), model=model, repeat=job.repeat)
        )
        reading = require_result(self.parse(output_of(done)), done, self.name)
        if job.samples:
            reading.notes.append(f"{self.name} ran on input of its own, and gives no answers")
        return reading

    def parse(self, log: str) -> Reading:
        return read_described(self.name, log)
