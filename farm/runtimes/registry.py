"""Finds a runtime by name, importing only that one."""

from functools import cache
from importlib import import_module

from farm.errors import UsageError
from farm.runtimes.base import Runtime
from farm.text import did_you_mean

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
    from importlib.metadata import entry_points

    installed = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        raise UsageError(f"unknown runtime '{name}'; {did_you_mean(name, [*_BUILT_IN, *installed])}")
    source = installed[name].value
    try:
        loaded = installed[name].load()
    except Exception as error:
        raise UsageError(f"runtime '{name}' ({source}) does not load: {error}; reinstall it") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Runtime)):
        raise UsageError(f"runtime '{name}' ({source}) must be a subclass of farm.runtimes.Runtime")
    return loaded
