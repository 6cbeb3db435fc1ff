"""Where Paddle Lite can run a model, and where it did. Its adapter drives CPUs and GPUs as well as NPUs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.formats.inspect import inspect_model
from farm.results import Placement
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.numbers import COUNT, END, first_match

_KINDS: dict[Placement, str] = {
    "npu": r"\w+_(?:npu|apu|nna|mlu)|verisilicon_timvx|kunlunxin_xtcl|qualcomm_qnn|android_nnapi|xpu",
    "gpu": r"opencl|metal|nvidia_tensorrt",
    "cpu": r"cpu|builtin_device|fake_device|google_xnnpack|intel_openvino",
}
_LIBRARY_LINE = r"\[[IWF\d] +\d+/ *\d+ [\d: .]+[^\]\n]*\]"
_RAN_ON_DEVICE = r"eeasytech Build\.|input_info\.size|Create program for \w+|Process cost \d+ us"


def check_backend(case: Case) -> Iterator[tuple[str, str]]:
    """`opt` fixes each operator's kernel, so the CPU cannot take over a subgraph."""
    model = case.settings.model
    if case.backend != "cpu" or not model:
        return
    with suppress(CaseFailure):  # a folder is optimised on the board, and a damaged file fails its own case
        if inspect_model(model).facts.get("subgraph"):
            yield "model", f"{model.name} was optimised for the NPU; give the cpu a .nb built for arm alone"


def device_kind(names: str, accelerators: Sequence[str] = ()) -> Placement:
    """Of a list of devices. With an NPU and another, the log does not say which took a subgraph."""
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
