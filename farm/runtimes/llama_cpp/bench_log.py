"""Reads `llama-bench`'s tests, from JSON, CSV or Markdown, and where its loader put the weights."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel, Field, ValidationError

from farm.results import Placement
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.logs import COUNT, NUMBER

# The tool's objects are flat, and its other output may lie between them.
_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*+")*+\}')
_TEST_NAME = re.compile(rf"(?:pp ?({COUNT}))?\+?(?:tg ?({COUNT}))?(?: @ d({COUNT}))?")

# Buffers and back ends, by how their names begin.
_DEVICES: dict[Placement, tuple[str, ...]] = {
    "cpu": ("cpu", "blas", "openblas", "amx", "accelerate", "zendnn"),
    "gpu": (
        "cuda",
        "rocm",
        "hip",
        "vulkan",
        "metal",
        "mtl",
        "opencl",
        "gpuopencl",
        "sycl",
        "musa",
        "webgpu",
        "kompute",
    ),
    "npu": ("htp", "hexagon", "cann", "rknpu"),
}
_BUFFER = re.compile(rf"(?<!\S)(\S{{1,80}}) model buffer size = *({NUMBER}) MiB")
# The table of token embeddings always stays on the CPU, and is up to half of a small model.
_LEAST_SHARE_FOR_WHOLE = 0.5
# An NPU that refuses a model's quantisation still takes the few weights of its norms.
_LEAST_SHARE_FOR_ANY = 0.01


class Rate(BaseModel):
    """One test: a prompt, a generation or both, after `n_depth` tokens of context."""

    n_prompt: int
    n_gen: int
    n_depth: int = 0
    avg_ts: float = Field(allow_inf_nan=False)
    resolution: float = 1e-6
    backends: str = ""
    n_gpu_layers: int | None = None
    build_commit: str = ""
    model_type: str = ""

    @property
    def name(self) -> str:
        parts = [f"{word}{count}" for word, count in (("pp", self.n_prompt), ("tg", self.n_gen)) if count]
        return "+".join(parts) + (f" @ d{self.n_depth}" if self.n_depth else "")


@dataclass
class Results:
    rates: list[Rate]
    unreadable: int


def read_results(text: str) -> Results:
    found = _from_json(text) or _from_csv(text) or _from_markdown(text)
    rates = [rate for rate in found if rate]
    return Results(rates, len(found) - len(rates))


def _from_json(text: str) -> list[Rate | None]:
    starts = len(re.findall(r'\{\s*"build_commit"', text))
    rates = [_from_object(found) for found in _OBJECT.findall(text) if '"avg_ts"' in found]
    return rates + [None] * (starts - len(rates))


def _from_object(text: str) -> Rate | None:
    try:
        return Rate.model_validate(json.loads(text))
    except ValueError:
        return None


def _from_csv(text: str) -> list[Rate | None]:
    """The tool quotes every value, and no title."""
    if not (header := re.search(r"^build_commit,.*", text, re.MULTILINE)):
        return []
    lines = re.findall(r'^".*', text[header.end() :], re.MULTILINE)
    return [_from_csv_row(header[0].split(","), line) for line in lines]


def _from_csv_row(titles: list[str], line: str) -> Rate | None:
    try:
        return Rate.model_validate(dict(zip(titles, next(csv.reader([line], strict=True)), strict=True)))
    except (ValueError, csv.Error):
        return None


def _from_markdown(text: str) -> list[Rate | None]:
    """The columns depend on the options, so they are found by their titles."""
    build = re.search(r"^build: (\w+) \(", text, re.MULTILINE)
    titles: list[str] = []
    rates = []
    if "|" not in text:  # copied from a web page that showed the table
        text = re.sub(r"(?m)^.*\t.*", lambda row: row[0].replace("\t", "|") + "|", text)
    for line in re.findall(r"^[^|\n]*\|.*", text, re.MULTILINE):
        cells = [cell.strip() for cell in line.removeprefix("|").split("|")[:-1]]
        if "test" in cells and "t/s" in cells:
            titles = cells
        elif titles and not re.fullmatch(r"[-|: ]+", line):
            row = dict(zip(titles, cells, strict=True)) if len(cells) == len(titles) else {}
            rates.append(_from_row(row, build[1] if build else ""))
    return rates


def _from_row(row: dict[str, str], commit: str) -> Rate | None:
    # A console that is not UTF-8 garbles the ± after the figure.
    figure = re.match(rf"({NUMBER})(?: |$)", row.get("t/s", ""))
    test = _TEST_NAME.fullmatch(row.get("test", ""))
    if not (figure and test and (test[1] or test[2])):
        return None
    try:
        return Rate.model_validate(
            {
                "n_prompt": test[1] or 0,
                "n_gen": test[2] or 0,
                "n_depth": test[3] or 0,
                "avg_ts": figure[1],
                "resolution": 0.01,
                "backends": row.get("backend", ""),
                "n_gpu_layers": row.get("ngl"),
                "build_commit": commit,
                "model_type": row.get("model", ""),
            }
        )
    except ValidationError:
        return None


def offload_placement(text: str, backends: str, accelerators: Sequence[str] = ()) -> Placement:
    buffers = _model_buffers(text, accelerators)
    if not buffers:
        built_with = {device_kind(name, accelerators) for name in backends.split(",")}
        return "cpu" if built_with == {"cpu"} else "unknown"
    total, on_npu = sum(buffers.values()), buffers.get("npu", 0)
    splits = graph_splits(text)
    if splits == 1 and "cpu" in buffers:  # the CPU looks up the embeddings, so one split means it did all
        return "cpu"
    if on_npu < max(_LEAST_SHARE_FOR_ANY * total, buffers.get("gpu", 0)):
        return placement_of(set(buffers) - {"npu"})
    # The loader counts a layer as offloaded even when the device refused its weights, so both must agree.
    counts = re.findall(rf"offloaded ({COUNT})/({COUNT}) layers", text)
    every_layer = bool(counts) and all(done == layers for done, layers in counts)
    mostly = on_npu >= _LEAST_SHARE_FOR_WHOLE * total and set(buffers) <= {"npu", "cpu"}
    # A whole graph has a split for each device and at most two for the CPU, at its start and its end.
    devices = {name.partition("-")[0] for name, _ in _BUFFER.findall(text) if not name.startswith("CPU")}
    unbroken = (splits or 0) <= len(devices) + 2
    return "npu" if every_layer and mostly and unbroken else "partial"


def graph_splits(text: str) -> int | None:
    """How many stretches the graph falls into, each on one device: the larger of a prompt's and a token's."""
    pairs = re.findall(rf"graph splits *= ({COUNT})(?: \(with bs=\d+\), ({COUNT}))?[ \n]", text)
    return max((int(count) for pair in pairs for count in pair if count), default=None)


def _model_buffers(text: str, accelerators: Sequence[str]) -> dict[Placement, float]:
    """MiB of weights on each kind of device that holds any. A model in parts has a buffer for each part."""
    sizes: dict[Placement, float] = {}
    for name, size in _BUFFER.findall(text):
        if float(size):
            device = device_kind(name, accelerators)
            sizes[device] = sizes.get(device, 0) + float(size)
    return sizes


def device_kind(name: str, accelerators: Sequence[str]) -> Placement:
    name = name.strip().lower()
    if name.endswith("_host"):  # pinned memory of the CPU's
        return "cpu"
    if name.startswith(tuple(known.lower() for known in accelerators)):
        return "npu"
    return next((device for device, names in _DEVICES.items() if name.startswith(names)), "unknown")
