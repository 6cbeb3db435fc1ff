"""Where llama.cpp put a model's weights, from the log of its loader. A request to offload proves nothing."""

import re
from collections.abc import Sequence

from farm.results import Placement
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.numbers import COUNT, NUMBER

# Buffers and back ends, by how their names begin.
_DEVICES: dict[Placement, tuple[str, ...]] = {
    "cpu": ("cpu", "blas", "openblas", "amx", "accelerate", "zendnn"),
    "gpu": ("cuda", "rocm", "hip", "vulkan", "metal", "mtl", "opencl", "sycl", "musa", "webgpu", "kompute"),
    "npu": ("htp", "hexagon", "cann", "rknpu"),
}
# The table of token embeddings always stays on the CPU, and is up to half of a small model.
_LEAST_SHARE_FOR_WHOLE = 0.5
# An NPU that refuses a model's quantisation still takes the few weights of its norms.
_LEAST_SHARE_FOR_ANY = 0.01


def offload_placement(text: str, backends: str, accelerators: Sequence[str] = ()) -> Placement:
    buffers = _model_buffers(text, accelerators)
    if not buffers:
        built_with = {_device(name, accelerators) for name in backends.split(",")}
        return "cpu" if built_with == {"cpu"} else "unknown"
    total = sum(buffers.values())
    if buffers.get("npu", 0) < _LEAST_SHARE_FOR_ANY * total:
        return placement_of(set(buffers) - {"npu"})
    # The loader counts a layer as offloaded even when the device refused its weights, so both must agree.
    counts = re.findall(rf"offloaded ({COUNT})/({COUNT}) layers", text)
    every_layer = bool(counts) and all(done == layers for done, layers in counts)
    mostly = buffers["npu"] >= _LEAST_SHARE_FOR_WHOLE * total
    return "npu" if every_layer and mostly and set(buffers) <= {"npu", "cpu"} else "partial"


def _model_buffers(text: str, accelerators: Sequence[str]) -> dict[Placement, float]:
    """MiB of weights on each kind of device that holds any."""
    by_name = dict(re.findall(rf"(\S+) model buffer size = *({NUMBER}) MiB", text))
    sizes: dict[Placement, float] = {}
    for name, size in by_name.items():
        if float(size):
            device = _device(name, accelerators)
            sizes[device] = sizes.get(device, 0) + float(size)
    return sizes


def _device(name: str, accelerators: Sequence[str]) -> Placement:
    name = name.strip().lower()
    if name.endswith("_host"):  # pinned memory of the CPU's
        return "cpu"
    if name.startswith(tuple(known.lower() for known in accelerators)):
        return "npu"
    return next((device for device, names in _DEVICES.items() if name.startswith(names)), "unknown")
