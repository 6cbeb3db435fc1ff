"""TensorRT's `trtexec`. It builds an engine on the board once, and each launch then loads that."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import Annotated, Any, Literal

from pydantic import Field

from farm.backends import NPU
from farm.config.case import Case
from farm.config.fields import AnyCase, Many, Seconds, Section, Text
from farm.digests import file_digest
from farm.errors import CaseFailure, CommandTimeout
from farm.results import Layer, Metric, Placement
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.failures import complaints, require_success
from farm.runtimes.common.launches import (
    help_text,
    launch_each,
    model_path,
    require_result,
    synthetic_warnings,
)
from farm.runtimes.common.logs import COUNT, NUMBER, clean_log, first_match
from farm.runtimes.described.tool import read_described
from farm.runtimes.job import Job
from farm.tasks.values import Answer
from farm.tensors.raw import Tensor

_TOOL = "trtexec"
_PLACED = re.compile(r"\[(Dla|Gpu)Layer\] (?:([A-Z][A-Z_\d]*): )?(.+)")
_UNITS: dict[str, Placement] = {"Dla": "npu", "Gpu": "gpu"}
# A row of the profile: the total, the mean, perhaps the median, and the share. From 8.6 the name is last.
_ROW = re.compile(rf"\[I\] +(\S.*?) +{NUMBER} +({NUMBER})(?: +{NUMBER}){{1,2}}")
_NAME_LAST_ROW = re.compile(rf"\[I\] +{NUMBER} +(?P<ms>{NUMBER}) +{NUMBER} +{NUMBER} +(?P<name>\S.*)")


class TrtexecOptions(Section):
    precision: Annotated[Literal["fp32", "fp16", "int8", "best"], AnyCase] | None = None
    dla_core: Annotated[int, Field(ge=0, le=7)] = 0
    gpu_fallback: bool = True
    build_args: Many[Text] = ()
    build_timeout: Seconds = 3600
    args: Many[Text] = ()


class Trtexec(Runtime):
    backends = ("gpu", "npu")
    formats = ("onnx",)  # a ready engine is in no format that we read, so it passes too
    metrics = ("throughput",)
    profiles = True
    takes_feeds = True
    Options = TrtexecOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        if case.unit is NPU and self.options_of(case).precision == "fp32":
            yield "options.precision", "the DLA cannot compute in fp32; write fp16 or int8"

    def run(self, job: Job) -> Reading:
        samples = [job.feeds(sample) for sample in job.samples]
        first = samples[0] if samples else job.feeds()
        _require_one_shape(job, samples)
        # The tool's release decides which form it is fed, and a pushed tool is there only after the deploy.
        job.deploy(job.model_files | _input_files(samples, narrow=False) | _input_files(samples, narrow=True))
        tool = job.tool(_TOOL, "/usr/src/tensorrt/bin/trtexec")
        release = first_match(rf"TensorRT v({COUNT})", help_text(job, f"{tool} --help")) or ""
        shared = [*_shape_flags(job, first), *_dla_flags(job)]
        engine, build_log = _engine(job, tool, release, shared)
        flags = [f"--loadEngine={engine}", "--warmUp=0", "--duration=0", *shared, *job.options.args]
        out = shlex.quote(job.output_folder)
        command = f"{tool} {shlex.join(flags)} --exportOutput={out}/$each.json"
        command += _input_flag(first, narrow=len(release) == 4) if samples else ""
        count = job.warmup + job.repeat
        extra = "--separateProfileRun --dumpProfile" if job.profile else f"--exportTimes={out}/times.json"
        done = job.run(f"nvpmodel -q 2>/dev/null; each=0; {command} --iterations={count} {extra} 2>&1")
        reading = _require_passed(done, build_log)
        for other in launch_each(
            job, f"{command} --iterations=1", [str(at) for at in range(1, len(samples))]
        ):
            _require_passed(other, build_log)
        if job.profile:
            return reading
        saved = job.outputs()
        _take_times(reading, _exported(saved.get("times.json"), "times"), job.warmup, job.repeat)
        reading.warmup_done, reading.layers = (
            job.warmup,
            reading.layers if reading.placement == "partial" else [],
        )
        reading.answers = [_answer(job, saved.get(f"{at}.json")) for at in range(len(samples))]
        reading.warnings += [
            *complaints(build_log),
            *synthetic_warnings(job, lambda: [_answer(job, saved.get("0.json"))]),
        ]
        if job.info:
            reading.facts["engine_precision"] = _precision(job)
        elif job.case.unit is NPU:
            reading.notes.append("only the build's log shows what the DLA took; name the .onnx as the model")
        return reading

    def parse(self, log: str) -> Reading:
        return _read(log)


def _read(log: str) -> Reading:
    reading = read_described(_TOOL, log)
    if not reading.failure:
        reading.layers = _layers(clean_log(log), reading.placement)
    return reading


def _layers(text: str, placement: Placement) -> list[Layer]:
    """The profile's rows if there is one, else the build's list. Only the build says where each runs."""
    placed = {
        name: Layer(name=name, op=op or None, on=_UNITS[unit]) for unit, op, name in _PLACED.findall(text)
    }
    rows = []
    for line in text.partition("=== Profile")[2].split("\n")[:-1]:
        line = line[line.find("[I]") :][:2000]
        if row := _NAME_LAST_ROW.fullmatch(line):
            rows.append((row["name"], row["ms"]))
        elif row := _ROW.fullmatch(line):
            rows.append((row[1], row[2]))
    # What the build did not list, such as a reformatting, is the GPU's work.
    other = Layer(name="", on="gpu" if placed or placement == "gpu" else "unknown")
    timed = [
        placed.get(name, other).model_copy(update={"name": name, "ms": float(ms)})
        for name, ms in rows
        if name != "Total"
    ]
    return timed or list(placed.values())


def _require_passed(done: CompletedProcess[str], build_log: str) -> Reading:
    reading = _read(f"{build_log}\n{done.stdout}")
    if not reading.failure and "&&&& PASSED" not in done.stdout:
        reading = no_result("it did not say PASSED")
    return require_result(reading, done, _TOOL)


def _precision(job: Job) -> str:
    """The DLA takes nothing wider than fp16."""
    own = job.info.activations if job.info else None
    usual = "int8" if own == "int8" else "fp16" if own == "fp16" or job.case.unit is NPU else "fp32"
    return job.options.precision or usual


def _dla_flags(job: Job) -> list[str]:
    return [f"--useDLACore={job.options.dla_core}"] if job.case.unit is NPU else []


def _shape_flags(job: Job, feeds: Sequence[Tensor]) -> list[str]:
    dynamic = {item.name for item in job.model_inputs if None in (item.shape or ())}
    shapes = [f"'{one.name}':{'x'.join(map(str, one.shape or ()))}" for one in feeds if one.name in dynamic]
    return [f"--shapes={','.join(shapes)}"] if shapes else []


def _engine(job: Job, tool: str, release: str, shared: Sequence[str]) -> tuple[str, str]:
    """The engine's path, and the lines of its build's log that say where layers run or what went wrong."""
    from farm.transports.files.cache import KEPT

    model = f"./{model_path(job).name}"
    if not job.info:
        return model, ""
    options: TrtexecOptions = job.options
    flags = [f"--onnx={model}", *shared, *([] if _precision(job) == "fp32" else [f"--{_precision(job)}"])]
    flags += ["--allowGPUFallback"] if job.case.unit is NPU and options.gpu_fallback else []
    knows_skip = "--skipInference" in help_text(job, f"{tool} --help")
    flags += ["--skipInference" if knows_skip else "--buildOnly", *options.build_args]
    # An engine is tied to its TensorRT and its GPU, and the card that holds the cache may move to another.
    module = job.once(
        "jetson", lambda: repr(job.board.run("cat /etc/nv_tegra_release /proc/device-tree/model").stdout)
    )
    sources = [*job.model_files.values(), *(file for file in job.case.settings.files if file.is_file())]
    key = hashlib.sha256(
        repr((list(map(file_digest, sources)), flags, release, module)).encode()
    ).hexdigest()[:16]
    engine, log = f"{KEPT}/{key}.engine", f"{KEPT}/{key}.log"
    # The two newest are kept, for the two sides of an A/B test. A build that is cut off leaves no engine.
    script = (
        f"if [ ! -s {engine} ]; then mkdir -p {KEPT}; "
        f"ls -t {KEPT}/*.engine 2>/dev/null | sed 1d | "
        'while read -r old; do rm -f "${old%.engine}".*; done; '
        f"{tool} {shlex.join(flags)} --saveEngine=built.engine >{log} 2>&1 "
        f"&& grep -q '&&&& PASSED' {log} && mv built.engine {engine} "
        f"|| {{ status=$?; cat {log}; rm -f {log}; exit $status; }}; fi; "
        f"grep -e 'Layer\\] ' -e '\\[E\\]' {log}; true"
    )
    try:
        done = job.prepare(script, timeout=options.build_timeout)
    except CommandTimeout as late:
        raise CaseFailure(f"the engine's build {late}", advice="raise options.build_timeout") from None
    require_success(done, "the engine's build")
    return engine, done.stdout


def _require_one_shape(job: Job, samples: Sequence[Sequence[Tensor]]) -> None:
    if len({tuple(tensor.shape for tensor in feeds) for feeds in samples}) > 1:
        raise CaseFailure("the inputs differ in shape, and an engine is built for one", advice="set `shapes`")
    if not all(tensor.name for feeds in samples for tensor in feeds):
        raise CaseFailure(
            f"{_TOOL} feeds inputs by name", advice="name the .onnx as the model, or feed by name"
        )


def _input_file(position: object, order: int, tensor: Tensor, narrow: bool) -> str:
    """Before release 10, TensorRT takes int64 as int32, and reads a file that is too long without a word."""
    return f"inputs/{position}-{order}.{'int32' if narrow and tensor.dtype == 'int64' else 'bin'}"


def _input_files(samples: Sequence[Sequence[Tensor]], narrow: bool) -> dict[str, Path | bytes]:
    return {
        _input_file(position, order, tensor, narrow): (
            tensor.raw().astype("int32").tobytes() if narrow and tensor.dtype == "int64" else tensor.data
        )
        for position, feeds in enumerate(samples)
        for order, tensor in enumerate(feeds)
    }


def _input_flag(feeds: Sequence[Tensor], narrow: bool) -> str:
    pairs = [
        shlex.quote(f"'{tensor.name}'") + ":" + _input_file("${each}", order, tensor, narrow)
        for order, tensor in enumerate(feeds)
    ]
    return f" --loadInputs={','.join(pairs)}"


def _exported(data: bytes | None, what: str) -> list[dict[str, Any]]:
    """The tool writes numbers as C++ does, so its JSON may hold `nan` and `inf`."""
    text = re.sub(r"(?<=[ ,\[])-?nan(?=[ ,\]])", "NaN", (data or b"").decode(errors="replace"))
    try:
        items = json.loads(re.sub(r"(?<=[ ,\[-])inf(?=[ ,\]])", "Infinity", text))
    except ValueError:
        items = None
    if not (items and isinstance(items, list)):
        raise CaseFailure(f"{_TOOL} said PASSED but saved no whole file of {what}")
    return items


def _take_times(reading: Reading, runs: Sequence[Mapping[str, Any]], warmup: int, repeat: int) -> None:
    """The tool's own warm-up is a time, not a count. So it is given none, and its summary holds ours."""
    timed = [run for run in runs if "latencyMs" in run][warmup:]
    if len(timed) < repeat:
        raise CaseFailure(f"{_TOOL} saved {len(timed)} of its {repeat} times")
    reading.samples_ms, reading.latency = [float(run["latencyMs"]) for run in timed], None
    span_ms = timed[-1].get("endD2hMs", 0) - timed[0].get("startH2dMs", 0)
    reading.metrics = [Metric.built_in("throughput", 1000 * len(timed) / span_ms)] if span_ms > 0 else []


def _answer(job: Job, data: bytes | None) -> Answer:
    """The outputs in the model's order. The tool lists them in that of a hash table."""
    import numpy as np

    declared = {item.name: item for item in (job.info.outputs if job.info else ())}
    found = {}
    try:
        for item in _exported(data, "outputs"):
            dtype = (info.dtype or "") if (info := declared.get(item["name"])) else ""
            shape = [int(size) for size in re.findall(r"\d+", item["dimensions"])]
            values = np.array(item["values"], dtype if "int" in dtype else "float32").reshape(shape)
            found[item["name"]] = Tensor.from_array(values, item["name"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise CaseFailure(f"the outputs that {_TOOL} saved do not fit their shapes") from None
    if missing := [name for name in declared if name not in found]:
        raise CaseFailure(f"{_TOOL} saved no output '{missing[0]}'")
    return Answer([found[name] for name in declared or sorted(found)])
