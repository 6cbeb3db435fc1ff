"""Reads the output of `rknn_benchmark`. It exits 0 after many failures, so its closing mean is required."""

import math
import re
import statistics
from dataclasses import dataclass, field

from farm.results import Latency, Layer, Placement, Prediction
from farm.runtimes.base import Reading, memory_metric, no_result
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.failures import first_cause
from farm.runtimes.common.logs import COUNT, END, NUMBER, SCORE, clean_log, first_match, from_microseconds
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

_PREFIX = re.compile(r"^[DIWE] RKNN: (?:\[[\d:.]+\] *)?", re.MULTILINE)
_HEADER = re.compile(r"^(ID +OpType +DataType +Target\b.*)\n", re.MULTILINE)
_ROW = re.compile(rf"{COUNT} +\S+ +\S+ +(?:CPU|NPU|GPU) ")
_TARGETS: dict[str, Placement] = {"CPU": "cpu", "NPU": "npu", "GPU": "gpu"}
# Every model has these, and the table always lays them to the CPU.
_COPIES = ("InputOperator", "OutputOperator")


def read_benchmark_log(log: str) -> Reading:
    """Read one launch. Placement comes from the table of layers, as the runtime uses the CPU too."""
    text = clean_log(log)
    if failure := _failure(text):
        return Reading(failure=failure)
    mean = _MEAN.search(text)
    if not mean:
        return no_result("there is no `Avg Time` line")
    before, began, timed = text[: mean.start()].rpartition("Begin perf")
    profile = _read_layers(text)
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
        cause = re.sub(_PREFIX, "", first_cause(text) or "")
        return said if cause in said else f"{cause} ({said})"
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
        reading.metrics.append(memory_metric("npu_memory", used))


@dataclass
class LayerTable:
    layers: list[Layer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def placement(self) -> Placement:
        return placement_of(layer.on for layer in self.layers)


def _read_layers(text: str) -> LayerTable:
    """A table may come for each inference, so a layer's time is its median over the whole ones."""
    _, *pieces = _HEADER.split(_PREFIX.sub("", text))
    tables = [_read_table(*pair) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
    whole = [table for table in tables if table]
    warnings = ["a table of layers is cut short or damaged, and was left out"] if whole != tables else []
    if not whole:
        return LayerTable(warnings=warnings)
    alike = [table for table in whole if _outline(table) == _outline(whole[-1])]
    return LayerTable([_typical(runs) for runs in zip(*alike, strict=True)], warnings)


def _read_table(header: str, body: str) -> list[Layer] | None:
    """None unless its rows are numbered without a gap, and a rule closes it."""
    # Old releases have titles of two words, such as `NPU Cycles`. No cell before the time is ever blank.
    titles = re.sub(r" (Cycles|Number)(?= )", r"\1", header).split()
    rows = [line.split() for line in body.split("\n")[:-1] if _ROW.match(line)]
    numbers = [int(row[0]) for row in rows]
    if not rows or numbers != list(range(numbers[0], numbers[0] + len(rows))) or numbers[0] > 1:
        return None
    closed = re.search(r"^(?:-{20}|Total Operator)", body[body.rfind(f" {rows[-1][1]} ") :], re.MULTILINE)
    if not closed:
        return None
    column = titles.index("Time(us)") if "Time(us)" in titles else None
    times = ["".join(row[column : column + 1]) if column else "" for row in rows]
    if column and not all(re.fullmatch(NUMBER, time) for time in times):
        return None
    return [
        Layer(name=_name(row), op=row[1], ms=from_microseconds(time) if time else None, on=_TARGETS[row[3]])
        for row, time in zip(rows, times, strict=True)
        if row[1] not in _COPIES
    ]


def _name(row: list[str]) -> str:
    """`Conv:/stem/conv` less its type. An operator that the compiler added has no name."""
    kind, _, name = row[-1].partition(":")
    return name if name and kind[:1].isalpha() else f"{row[1]} {row[0]}"


def _outline(table: list[Layer]) -> list[tuple[str, Placement, bool]]:
    return [(layer.name, layer.on, layer.ms is None) for layer in table]


def _typical(runs: tuple[Layer, ...]) -> Layer:
    times = [layer.ms for layer in runs if layer.ms is not None]
    return runs[-1].model_copy(update={"ms": statistics.median_low(times) if times else None})
