"""What all of Paddle Lite's tools share: the library's devices, its log and its table of layers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.formats.inspect import inspect_model
from farm.results import Layer, Placement
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.logs import COUNT, END, first_match
from farm.runtimes.job import Job

_KINDS: dict[Placement, str] = {
    "npu": r"\w+_(?:npu|apu|nna|mlu)|verisilicon_timvx|kunlunxin_xtcl|qualcomm_qnn|android_nnapi|xpu",
    "gpu": r"opencl|metal|nvidia_tensorrt",
    "cpu": r"cpu|builtin_device|fake_device|google_xnnpack|intel_openvino",
}
_LIBRARY_LINE = r"\[[IWF\d] +\d+/ *\d+ [\d: .]+[^\]\n]*\]"
_RAN_ON_DEVICE = r"eeasytech Build\.|input_info\.size|Create program for \w+|Process cost \d+ us"

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
_PROFILED_RUNS = 10

_TITLE = re.compile(r"^.*===== Detailed Dispatch Profiler Summary.*", re.MULTILINE)
_FIGURE = r"\d{1,9}\.\d{1,9}"
# A remark may be blank or hold spaces, so the shapes are counted back from the figures.
_ROW = re.compile(
    rf"(?P<op>\S+) +(?P<target>\w+)/\S+ .* (?P<input>\S+) +\S+ +(?P<output>\S+)"
    rf" +(?P<ms>{_FIGURE})(?: +{_FIGURE}){{3}} +(?P<percent>{_FIGURE})% "
)
_TARGETS: dict[str, Placement] = {
    **dict.fromkeys(("arm", "x86", "host"), "cpu"),
    **dict.fromkeys(("opencl", "metal", "cuda"), "gpu"),
}


def check_backend(case: Case) -> Iterator[tuple[str, str]]:
    """Refuse an NPU's .nb for a cpu case: `opt` has fixed each operator's kernel."""
    model = case.settings.model
    if case.unit.is_accelerator or not model:
        return
    with suppress(CaseFailure):  # a folder is optimised on the board, and a damaged file fails its own case
        if inspect_model(model).facts.get("subgraph"):
            yield "model", f"{model.name} was optimised for the NPU; give the cpu a .nb built for arm alone"


def device_kind(names: str, accelerators: Sequence[str] = ()) -> Placement:
    """The placement for a list of devices. An NPU among others is `partial`: the log does not say more."""
    return placement_of(_kind(name.strip(), accelerators) for name in names.split(","))


def _kind(name: str, accelerators: Sequence[str]) -> Placement:
    if name.lower() in map(str.lower, accelerators):
        return "npu"
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), "unknown")


def logged_device(text: str) -> Placement:
    """For a saved log, which names the device only at a high GLOG_v. The demo's usual one is an NPU."""
    name = first_match(r"Create program for (\w+)", text)
    return device_kind(name) if name else "npu"


def logged_placement(text: str, device: Placement) -> Placement:
    """Only the optimiser's drawing of the graph can show that no operator was left to the CPU."""
    clusters = [int(count) for count in re.findall(rf"subgraph clusters: ({COUNT}){END}", text)]
    if not (any(clusters) or re.search(_RAN_ON_DEVICE, text)):
        if device in ("cpu", "gpu"):
            return device
        return "cpu" if clusters or re.search(_LIBRARY_LINE, text) else "unknown"
    if device != "npu":
        return device
    on_cpu = re.findall(r'label="(?!feed|fetch)[^"\n]*" shape="box".*fillcolor="white"', text)
    return "npu" if any(clusters) and "} // end G" in text and not on_cpu else "partial"


def read_layers(text: str, device: Placement = "unknown") -> tuple[list[Layer], list[str]]:
    """The layers and any warning. Each table averages all runs so far, so the last whole one counts.

    `device` is where a subgraph ran.
    """
    warnings: list[str] = []
    for table in reversed(_TITLE.split(text)[1:]):
        lines = table.partition("=====")[0].split("\n")
        rows = [row for line in lines if len(line) < 1000 and (row := _ROW.match(line))]
        # Each share is rounded to a hundredth of a percent.
        if rows and abs(sum(float(row["percent"]) for row in rows) - 100) <= 0.01 * (len(rows) + 1):
            return _layers(rows, device), warnings
        warnings = ["a table of layers is cut short or damaged, and was left out"]
    return [], warnings


def _layers(rows: list[re.Match[str]], device: Placement) -> list[Layer]:
    """The table has no names. One made of the type and shapes survives a layer added before it."""
    seen: Counter[str] = Counter()
    layers = []
    for row in rows:
        name = row["op"] if row["input"] == "N/A" else f"{row['op']} {row['input']} to {row['output']}"
        seen[name] += 1
        layers.append(
            Layer(
                name=name if seen[name] == 1 else f"{name} #{seen[name]}",
                op=row["op"],
                ms=float(row["ms"]),
                on=_TARGETS.get(row["target"], device),
            )
        )
    return layers


def profile_warnings(job: Job, reading: Reading) -> list[str]:
    if job.profile and not reading.layers:
        return ["no profile: Paddle Lite times layers only when it is built with --with_profile=ON"]
    if job.timed and not job.profile and reading.layers:
        return ["this Paddle Lite was built with --with_profile=ON, which slows the timed runs"]
    return []


def normalisation(job: Job) -> dict[str, tuple[float, ...]]:
    """The suite's mean and std, or else the vendor's."""
    written = job.case.settings.preprocess
    if written.mean or written.std:
        return {"mean": written.mean or (0,), "std": written.std or (1,)}
    return {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}


def timed_runs(job: Job) -> int:
    return max(job.repeat, _PROFILED_RUNS) if job.profile else job.repeat
