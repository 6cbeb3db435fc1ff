"""Finds a runtime by name, importing only that one."""

from functools import cache
from importlib import import_module

from farm.errors import UsageError
from farm.host.plugins import load_installed
from farm.runtimes.base import Runtime

ENTRY_POINT_GROUP = "farm.runtimes"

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
    "pulsar2_sim": "axera.simulator:Pulsar2Sim",
    "rknn_sim": "rockchip.simulator:RknnSim",
    "aipu_sim": "zhouyi.simulator:AipuSim",
    "thinker_sim": "mcu.thinker_sim:ThinkerSim",
}
BUILT_IN_RUNTIMES = tuple(_BUILT_IN)


@cache
def find_runtime(name: str) -> type[Runtime]:
    name = name.lower()
    if name in _BUILT_IN:
        module, class_name = _BUILT_IN[name].split(":")
        built_in: type[Runtime] = getattr(import_module(f"farm.runtimes.{module}"), class_name)
        return built_in
    return _find_installed(name)


def _find_installed(name: str) -> type[Runtime]:
    loaded, about = load_installed(ENTRY_POINT_GROUP, "runtime", name, _BUILT_IN)
    if not (isinstance(loaded, type) and issubclass(loaded, Runtime)):
        raise UsageError(f"{about} must be a subclass of farm.runtimes.Runtime")
    return loaded
