"""Finds a runtime by name, importing only that one. An installed runtime wins over a built-in one."""

from functools import cache
from pkgutil import resolve_name

from farm.errors import UsageError
from farm.host.plugins import load_by_name
from farm.runtimes.base import Runtime

ENTRY_POINT_GROUP = "farm.runtimes"

_DESCRIBED = "described.tool:DescribedTool"  # by described/NAME.yaml
_BUILT_IN = {
    "onnxruntime": "generic.python:OnnxRuntime",
    "litert": "generic.python:LiteRT",
    "command": "generic.command:Command",
    "benchmark_model": "tflite.benchmark_model:BenchmarkModel",
    "label_image": "tflite.label_image:LabelImage",
    "paddle_demo": "paddle.demo:PaddleDemo",
    "paddle_benchmark": "paddle.benchmark:PaddleBenchmark",
    "ax_run_model": "axera.run_model:AxRunModel",
    "ax_sample": "axera.sample:AxSample",
    "zhouyi": "zhouyi.demo:Zhouyi",
    "console": "mcu.console:ConsoleFirmware",
    "mlperf_tiny": "mcu.mlperf_tiny:MlperfTiny",
    "rknn_benchmark": "rockchip.benchmark:RknnBenchmark",
    "llama_bench": "llama_cpp.bench:LlamaBench",
    "trtexec": "nvidia.trtexec:Trtexec",
    "openvino": "generic.openvino:OpenVino",
    "hailortcli": _DESCRIBED,
    "pulsar2_sim": "axera.simulator:Pulsar2Sim",
    "rknn_sim": "rockchip.simulator:RknnSim",
    "aipu_sim": "zhouyi.simulator:AipuSim",
    "thinker_sim": "mcu.thinker_sim:ThinkerSim",
}
BUILT_IN_RUNTIMES = tuple(_BUILT_IN)


@cache
def find_runtime(name: str) -> type[Runtime]:
    loaded, about = load_by_name(ENTRY_POINT_GROUP, "runtime", name.lower(), _BUILT_IN, _built_in)
    if not (isinstance(loaded, type) and issubclass(loaded, Runtime)):
        raise UsageError(f"{about} must be a subclass of farm.runtimes.Runtime")
    return loaded


def _built_in(name: str) -> object:
    found = resolve_name(f"farm.runtimes.{_BUILT_IN[name]}")
    return found.named(name) if _BUILT_IN[name] == _DESCRIBED else found
