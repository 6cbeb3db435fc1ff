"""AXera's `ax_run_model`: one launch for the timing, and one in its feed mode for the outputs."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from farm.config.fields import AnyCase, Many, Section, Text
from farm.config.inputs import NO_INPUT, Sample
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.results import Fact, Latency, Metric
from farm.runtimes.base import Reading, Runtime, memory_metric, no_result
from farm.runtimes.common.launches import model_path, output_tensor, require_result, synthetic_warnings
from farm.runtimes.common.logs import COUNT, NUMBER, clean_log, first_match
from farm.runtimes.job import Job
from farm.tasks.base import Answer

_TOOL = "ax_run_model"
_MODEL = "model.axmodel"
_VNPU_MODES = ("disable", "std", "biglittle")

_TIMING = re.compile(
    rf"min = *(?P<min>{NUMBER}) ms +max = *(?P<max>{NUMBER}) ms +avg = *(?P<mean>{NUMBER}) ms"
    rf"(?: +median = *(?P<median>{NUMBER}) ms)?"
)
_VERSIONS = {"tool": "tool ver", "engine": "(?:engine|axclrt) ver", "compiler": "pulsar2 ver"}


def _mode_name(value: object) -> object:
    return dict(zip("012", _VNPU_MODES, strict=True)).get(str(value), value)


def _mask(value: object) -> object:
    return int(value, 0) if isinstance(value, str) and re.fullmatch(r"0b[01]+|0x\d", value) else value


class AxOptions(Section):
    vnpu: Annotated[Literal["disable", "std", "biglittle"], AnyCase, BeforeValidator(_mode_name)] | None = (
        None
    )
    affinity: Annotated[int, Field(ge=1, le=7), BeforeValidator(_mask)] | None = None
    input_name: Text | None = None  # for a model file whose header cannot be read
    args: Many[Text] = ()


class AxRunModel(Runtime):
    backends = ("npu",)
    formats = ("axmodel",)
    streams = "summary"
    metrics = ("npu_memory", "throughput")
    takes_feeds = True
    Options = AxOptions

    def run(self, job: Job) -> Reading:
        # The tool saves no output while it times. To see one, a case with no inputs is fed zeros.
        fed = job.samples or ([NO_INPUT] if _has_fixed_inputs(job) else [])
        job.deploy({_MODEL: model_path(job), **_feed_files(job, fed)})
        command = f"{job.tool(_TOOL)} {shlex.join(_flags(job.options))}"
        reading = Reading(placement="npu")
        if job.timed or not job.samples:
            done = job.run(f"{command} -w {job.warmup} -r {job.repeat}")
            reading = require_result(self.parse(done.stdout + done.stderr), done, _TOOL)
        if job.samples:
            reading.answers = _feed(job, command, job.samples)
        elif fed:
            reading.warnings += synthetic_warnings(job, lambda: _feed(job, command, fed))
        return reading

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        if error := _error(text):
            return Reading(failure=error)
        timing = _TIMING.search(text)
        if not timing:
            return no_result("there is no `min max avg` line")
        header = text[: timing.start()]
        repeat, warmup = (first_match(rf"\b{key}: ({COUNT}) *\n", header) for key in ("repeat", "warmup"))
        # The percentiles are left out: one release prints them in descending order.
        reading = Reading(
            latency=Latency.model_validate({**timing.groupdict(), "n": repeat}), placement="npu"
        )
        reading.warmup_done = int(warmup) if warmup else None
        reading.resolution_ms = 0.001
        _read_header(header, reading)
        reading.metrics = _metrics(reading.facts, float(timing["mean"]))
        if _TIMING.search(text, timing.end()):
            reading.warnings.append("the log holds several timings, and only the first was read")
        return reading


def _error(text: str) -> str | None:
    # Good runs print `ERROR,Func(...)` lines too, so only the bracketed form counts.
    return " ".join(re.findall(r"\[ERROR\] *(.*\S)", text))[:300] or None


def _read_header(header: str, reading: Reading) -> None:
    for name, key in _VERSIONS.items():
        if version := first_match(rf"{key}: (.+)", header):
            reading.versions[name] = version
    for name, key in {"model_type": "type", "vnpu": "vnpu", "affinity": "affinity"}.items():
        if value := first_match(rf"\b{key}: (.+)", header):
            reading.facts[name] = value
    for name, key in {"cmm_bytes": "cmm size: ", "batch": r"batch: (?:\{ auto: )?"}.items():
        if number := first_match(rf"{key}(\d{{1,15}})", header):
            reading.facts[name] = int(number)


def _metrics(facts: Mapping[str, Fact], mean_ms: float) -> list[Metric]:
    size, batch = (int(facts.get(name, 0)) for name in ("cmm_bytes", "batch"))
    metrics = [memory_metric("npu_memory", size)] if size else []
    # With a batch of one, a throughput would only be the latency again.
    if batch > 1 and mean_ms:
        metrics.append(Metric.built_in("throughput", 1000 * batch / mean_ms))
    return metrics


def _flags(options: AxOptions) -> list[str]:
    flags = ["-m", _MODEL]
    if options.vnpu:
        flags += ["-v", str(_VNPU_MODES.index(options.vnpu))]
    if options.affinity:
        flags += ["-a", str(options.affinity)]
    return [*flags, *options.args]


def _file_names(tensor: str) -> list[str]:
    """The documented spelling of a tensor's file, then the one in the PCIe tool's source if it differs."""
    folders, slash, last = tensor.rpartition("/")
    plain, plain_last = (re.sub(r"[^A-Za-z0-9_-]", "_", text) for text in (tensor, last))
    kept = f"{folders}/{plain_last}" if slash else tensor
    safe = all(part not in ("", ".", "..") and part.isprintable() for part in kept.split("/"))
    return [f"{name}.bin" for name in dict.fromkeys([plain, kept if safe else plain])]


def _feed_files(job: Job, samples: Sequence[Sample]) -> dict[str, Path | bytes]:
    if not samples:
        return {}
    files: dict[str, Path | bytes] = {}
    for position, sample in enumerate(samples):
        tensors = job.feeds(sample, layout="nhwc", dtype="uint8")
        names = [job.options.input_name or tensors[0].name or "input", *(other.name for other in tensors[1:])]
        own = [
            (file, each.data) for name, each in zip(names, tensors, strict=True) for file in _file_names(name)
        ]
        if len(dict(own)) < len(own):
            raise CaseFailure(f"two of the model's inputs would share one of {_TOOL}'s files; rename one")
        files |= {f"inputs/{position}/{file}": data for file, data in own}
    return files | {"list.txt": "".join(f"{position}\n" for position in range(len(samples))).encode()}


def _has_fixed_inputs(job: Job) -> bool:
    return bool(job.model_inputs) and all(item.shape and all(item.shape) for item in job.model_inputs)


def _feed(job: Job, command: str, samples: Sequence[Sample]) -> list[Answer]:
    out = shlex.quote(job.output_folder)
    done = job.run(
        f"while read -r each; do mkdir -p {out}/$each; done < list.txt; "
        f"{command} -w 0 -r 1 -i inputs -o {out} -l list.txt",
        launches=len(samples),
    )
    # With several inputs, only the last one's fate decides the exit status.
    require_result(Reading(failure=_error(clean_log(done.stdout + done.stderr))), done, _TOOL)
    saved: list[dict[str, bytes]] = [{} for _ in samples]
    by_folder = {str(position): files for position, files in enumerate(saved)}
    for path, data in sorted(job.outputs().items()):
        folder, _, name = path.partition("/")
        by_folder.get(folder, {})[name] = data
    return [_answer(job, sample, files) for sample, files in zip(samples, saved, strict=True)]


def _answer(job: Job, sample: Sample, files: dict[str, bytes]) -> Answer:
    """Outputs in the model's order, where its header gives one."""
    if len(files) < max(len(job.info.outputs) if job.info else 0, 1):
        saved = f"only {', '.join(files)}" if files else "no output"
        raise CaseFailure(f"{_TOOL} exited with status 0 but saved {saved} for {sample.name}")
    declared = {
        file: info for info in (job.info.outputs if job.info else ()) for file in _file_names(info.name)
    }
    names = [name for name in dict.fromkeys([*declared, *files]) if name in files]
    infos = [declared.get(name) or TensorInfo(name.removesuffix(".bin")) for name in names]
    return Answer([output_tensor(files[name], info) for name, info in zip(names, infos, strict=True)])
