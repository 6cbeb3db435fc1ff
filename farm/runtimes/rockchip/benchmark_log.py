"""Reads the output of `rknn_benchmark`. It exits 0 after many failures, so its closing mean is required."""

import math
import re

from farm.results import Latency, Prediction
from farm.runtimes.base import Reading
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.memory import from_bytes
from farm.runtimes.common.numbers import COUNT, END, NUMBER, SCORE, first_match, no_result
from farm.runtimes.rockchip.layers import read_profile
from farm.tasks.base import Answer

_SAMPLE = re.compile(rf"^({COUNT}): Elapse Time = ({NUMBER})ms,", re.MULTILINE)
_MEAN = re.compile(rf"Avg Time ({NUMBER})ms,")
_OUTPUT = re.compile(r"^index=\d+, name=(.*?), n_dims=\d+, dims=\[([\d, ]{0,200})\]", re.MULTILINE)
_CLASS = re.compile(rf"^({SCORE}) - ({COUNT}){END}", re.MULTILINE)
_FAILURE = (
    r"^(?:rknn_\w+ (?:fail|error)!|rknn run error|input missing!|npy shape match failed!"
    r"|meet unsupported layout|\w+ image failed!).*"
)
# The runtime may report a failed job and still return success, with a stale output.
_FAILED_JOB = r"^E RKNN: (?:\[[\d:.]+\] *)?(.*(?:failed to submit|[Uu]nsupport.* op\b).*)"
_RUNTIME_ERROR = r"^E RKNN: (?:\[[\d:.]+\] *)?(.+)"


def read_benchmark_log(log: str) -> Reading:
    """A finished run proves no placement, since the runtime runs CPU operators too. Its table does."""
    text = clean_log(log)
    if failure := _failure(text):
        return Reading(failure=failure)
    mean = _MEAN.search(text)
    if not mean:
        return no_result("there is no `Avg Time` line")
    before, began, timed = text[: mean.start()].rpartition("Begin perf")
    profile = read_profile(text)
    reading = Reading(
        answers=_printed_classes(text),
        placement=profile.placement,
        resolution_ms=0.01,
        layers=profile.layers,
        warnings=profile.warnings,
    )
    samples = _SAMPLE.findall(timed) if began else []
    times = [float(ms) for _, ms in samples]
    numbered = [int(number) for number, _ in samples] == list(range(len(samples)))
    if times and numbered and abs(sum(times) / len(times) - float(mean[1])) <= 0.011:
        reading.samples_ms = times
    else:
        reading.latency = Latency(mean=float(mean[1]))
        reading.warnings.append("some `Elapse Time` lines are missing, so only the tool's own mean is given")
    if warmups := _SAMPLE.findall(before.rpartition("Warmup")[2]):
        reading.warmup_done, reading.first_inference_ms = len(warmups), float(warmups[0][1])
    if len(_MEAN.findall(text)) > 1:
        reading.warnings.append("the log holds several runs, and only the first was read")
    _read_header(before, reading)
    return reading


def output_names(log: str) -> list[str]:
    return [name for name, _ in _outputs(clean_log(log))]


def _outputs(text: str) -> list[tuple[str, tuple[int, ...]]]:
    listed = text.partition("output tensors:")[2].partition("custom string")[0]
    return [
        (name, tuple(int(side) for side in re.findall(COUNT, sides) if int(side)))
        for name, sides in _OUTPUT.findall(listed)
    ]


def _failure(text: str) -> str | None:
    if said := first_match(_FAILURE, text):
        cause = first_match(_RUNTIME_ERROR, text)
        return f"{cause} ({said})" if cause else said
    return first_match(_FAILED_JOB, text)


def _printed_classes(text: str) -> list[Answer]:
    """The tool ranks every output, though only a lone vector can be classes."""
    _, *blocks = re.split(r"---- Top\d ----\n", text)
    vectors = [math.prod(shape) == max(shape, default=1) for _, shape in _outputs(text)]
    if len(blocks) != 1 or len(vectors) > 1 or not all(vectors):
        return []
    topk = [Prediction(index=int(index), score=float(score)) for score, index in _CLASS.findall(blocks[0])]
    return [Answer(topk=topk)] if topk else []


def _read_header(header: str, reading: Reading) -> None:
    versions = {"runtime": r"rknnrt version: ([^\s,]+)", "driver": r", driver version: (\S+)"}
    for name, pattern in versions.items():
        if version := first_match(pattern, header):
            reading.versions[name] = version
    for name, key in {"weight_bytes": "weight", "internal_bytes": "internal"}.items():
        if size := first_match(rf"total {key} size: (\d{{1,15}})", header):
            reading.facts[name] = int(size)
    if used := int(first_match(r"total dma used size: (\d{1,15})", header) or 0):
        reading.metrics.append(from_bytes("npu_memory", used))
