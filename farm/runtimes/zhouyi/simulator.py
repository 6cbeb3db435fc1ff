"""Zhouyi's simulator: aipubuild in run mode. It starts from the source model, and cannot load an aipu.bin."""

import math
import re
from collections.abc import Iterator
from configparser import ConfigParser
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.config.build import Build
from farm.config.case import Case
from farm.config.fields import LocalPath
from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import require_success
from farm.runtimes.common.launches import output_tensor
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.simulator import OUT, Simulator, SimulatorOptions, saved_answers, simulated
from farm.runtimes.job import Job
from farm.tensors.raw import Tensor
from farm.toolchains.aipubuild import Aipubuild, ini_bytes, output_scales, read_log
from farm.toolchains.stage import BadBuild, Stage

_NO_CONFIG = (
    "aipu_sim cannot load a compiled model; name aipubuild's INI file with options.config, or give build:"
)


class AipuOptions(SimulatorOptions):
    config: LocalPath | None = None
    simulator: str | None = None


class AipuSim(Simulator):
    needs_model = False
    Options = AipuOptions
    program = "aipubuild"
    toolchain = "aipubuild"

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from super().check(case)
        if not (case.settings.options.get("config") or self.own_build(case) or _is_ini(case.settings.model)):
            yield "options", _NO_CONFIG

    def run(self, job: Job) -> Reading:
        build = self._build(job)
        stage = Stage(build)
        try:
            ini = Aipubuild(build).staged_config(stage)
        except BadBuild as error:
            raise CaseFailure(str(error)) from None
        names = [name.strip() for name in ini["Parser"].get("output", "output").split(",")]
        ini["Common"]["mode"] = "run"
        simulator = job.options.simulator or ini["GBuilder"].get("simulator") or "aipu_simulator_z1"
        ini["GBuilder"]["simulator"] = simulator
        files, numbers = dict(stage.files), range(len(job.samples))
        for number, sample in enumerate(job.samples):
            feed = {f"input{number}-{index}.bin": data for index, data in enumerate(_feed(job, sample, ini))}
            ini["GBuilder"]["inputs"] = ",".join(feed)
            ini["GBuilder"]["outputs"] = ",".join(
                f"{OUT}/{number}-{index}.bin" for index in range(len(names))
            )
            files |= {**feed, f"run{number}.cfg": ini_bytes(ini)}
        done = self.launch(job, files, [[f"run{number}.cfg"] for number in numbers])
        log = clean_log(done.stdout + done.stderr)
        require_success(done, "aipubuild")
        reading = self.parse(log)
        if not reading.failure:
            wanted = [_output(job, name, output_scales(log)) for name in names]
            reading.answers = saved_answers(job, wanted, partial(_saved, job))
        return reading

    def _build(self, job: Job) -> Build:
        """The INI file is the option, else the case's own build, else the model itself."""
        if config := job.options.config:
            is_source = job.info is not None and job.info.format in ("onnx", "tflite")
            keys = {"config": config, "source": job.model if is_source else None}
        elif build := self.own_build(job.case):
            return build
        elif _is_ini(job.model):
            keys = {"config": job.model}
        else:
            raise CaseFailure(_NO_CONFIG)
        keys |= {"toolchain": "aipubuild", "prefix": job.options.prefix}
        return Build.model_validate(keys, context={"folder": job.case.suite.parent})

    def parse(self, log: str) -> Reading:
        """`TOTAL TIME` is the simulator's wall time, and is not read."""
        text = clean_log(log)
        findings = read_log(text)
        if findings.failure:
            return simulated(failure=f"aipubuild reported: {findings.failure[:300]}")
        reading = simulated(failure=None if "Simulator finished" in text else "the simulator did not finish")
        reading.facts = findings.facts
        reading.versions = {"aipubuild": findings.version} if findings.version else {}
        return reading


def _is_ini(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".cfg", ".ini")


def _feed(job: Job, sample: Sample, ini: ConfigParser) -> list[bytes]:
    from farm.tensors.feeds import feeds

    settings = job.case.settings
    recipe = settings.preprocess
    inputs = _inputs(ini, recipe.dtype or "int8")
    # The board's demo program subtracts 127 from each pixel.
    plain = inputs[0].dtype == "int8" and not (recipe.mean or recipe.std or recipe.scale)
    return [tensor.data for tensor in feeds(sample, settings, inputs, {"zero_point": -127} if plain else {})]


def _inputs(ini: ConfigParser, dtype: str) -> list[TensorInfo]:
    """The NPU takes NHWC bytes, whatever the source model's type and layout, so the INI file rules."""
    parser = ini["Parser"]
    names = [name.strip() for name in parser.get("input", "input").split(",")]
    shapes = re.findall(r"\[([\d\s,]{1,200})\]", parser.get("input_shape", ""))
    if len(shapes) != len(names):
        raise CaseFailure("give the INI file an input_shape for each input, such as [1, 224, 224, 3]")
    inputs = []
    for name, written in zip(names, shapes, strict=True):
        shape = [int(side) for side in re.findall(r"\d+", written)]
        if len(shape) == 4 and parser.get("input_data_format", "").upper() == "NCHW":
            shape.append(shape.pop(1))
        inputs.append(TensorInfo(name, tuple(shape), dtype))
    return inputs


def _saved(job: Job, data: bytes | None, wanted: TensorInfo) -> Tensor:
    """An output, in the source model's shape. One of four dimensions stays flat: it may be reordered."""
    tensor = output_tensor(data, wanted)
    declared = next(
        (one.shape for one in (job.info.outputs if job.info else ()) if one.name == wanted.name), ()
    )
    shape = tuple(side or 1 for side in declared or ())
    return (
        replace(tensor, shape=shape)
        if 0 < len(shape) < 4 and math.prod(shape) == tensor.raw().size
        else tensor
    )


def _output(job: Job, name: str, scales: dict[str, float]) -> TensorInfo:
    """The file has no header. Logits are int8 and a softmax is uint8; `output.dtype` overrides the guess."""
    scale = scales.get(name) or scales.get(f"{name}_0")
    dtype = job.case.settings.output.dtype or ("uint8" if "softmax" in name.lower() else "int8")
    return TensorInfo(name, None, dtype, 1 / scale if scale else None, 0)
