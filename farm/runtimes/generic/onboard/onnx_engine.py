"""ONNX Runtime, with the providers of its build and those of plug-in packages."""

import json
import os
import pkgutil
import re
from collections import OrderedDict
from typing import Any, Dict, List, Optional, Tuple

from .engine import Engine, Input, Json, load

CPU = "CPUExecutionProvider"
_TYPES = {"float": "float32", "double": "float64"}
_PLUG_IN_PACKAGE = re.compile(r"onnxruntime_(qnn|ep_\w+)$")
_KERNEL = "_kernel_time"


def profiled_nodes(events: List[Json], warmup: int) -> List[Json]:
    """Each node of a profile, with the median of its time in the runs after the warm-up."""
    runs: List[List[Json]] = [[]]
    for event in events:
        if event.get("name") == "model_run":
            runs.append([])
        elif event.get("cat") == "Node" and event["name"].endswith(_KERNEL):
            runs[-1].append(event)
    whole = runs[:-1] or runs
    whole = whole[warmup:] or whole[-1:]
    times: Dict[Tuple[str, str, str], List[float]] = OrderedDict()
    for position, run in enumerate(whole):
        for event, duration in _own_times(run):
            key = (event["name"][: -len(_KERNEL)], event["args"]["op_name"], event["args"]["provider"])
            times.setdefault(key, [0] * len(whole))[position] += duration
    return [
        {"name": name, "op": op, "by": provider, "ms": sorted(each)[(len(each) - 1) // 2] / 1000}
        for (name, op, provider), each in times.items()
    ]


def _own_times(run: List[Json]) -> List[Tuple[Json, float]]:
    """Each node's time, less that of the nodes within it if it is a branch or a loop."""
    timed: List[Tuple[Json, float]] = []
    for event in run:
        within = 0.0
        if event["args"]["op_name"] in ("If", "Loop", "Scan"):
            for inner, duration in reversed(timed):
                if inner["ts"] < event["ts"]:
                    break
                within += duration
        timed.append((event, max(event["dur"] - within, 0)))
    return timed


class OnnxEngine(Engine):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self.library = load("onnxruntime")
        self.version = self.library.__version__
        self.defaults: Dict[str, Json] = {}
        self.plug_ins = self.register() if request["providers"] or request["accelerated"] else {}

    def open(self) -> None:
        request, plug_ins = self.request, self.plug_ins
        available = list(OrderedDict.fromkeys([*plug_ins, *self.library.get_available_providers()]))
        wanted = request["providers"]
        if not wanted and request["accelerated"]:
            wanted = [name for name in available if name not in request["cpu_only"]]
            wanted = [name for name in wanted if name in (request["only"] or wanted)]
        self.notes += ["this build has no " + name for name in wanted if name not in available]
        providers = [name for name in wanted if name in available and name != CPU]
        options = self.library.SessionOptions()
        options.intra_op_num_threads = request["threads"]
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(request["output"], "profile")
        listed: Any = [*((name, request["provider_options"]) for name in providers), CPU]
        if set(providers) & set(plug_ins):
            # A plug-in that is only listed by name is passed over in silence.
            listed = None
            for name in providers:
                settings = dict(self.defaults.get(name, {}), **request["provider_options"])
                if name in plug_ins:
                    options.add_provider_for_devices(plug_ins[name], settings)
                else:
                    options.add_provider(name, settings)
        self.session = self.library.InferenceSession(request["model"], options, providers=listed)
        self.session.disable_fallback()
        for item in self.session.get_inputs():
            shape = [side if isinstance(side, int) and side > 0 else None for side in item.shape]
            dtype = item.type[len("tensor(") : -1]
            self.inputs.append(Input(item.name, shape, _TYPES.get(dtype, dtype)))

    def register(self) -> Dict[str, List[Any]]:
        """Register each plug-in provider, and give its devices: its NPUs, if it has any."""
        if not hasattr(self.library, "register_execution_provider_library"):
            return {}
        libraries = dict(self.request["plugins"])
        for _, name, _ in pkgutil.iter_modules():
            if _PLUG_IN_PACKAGE.match(name) and hasattr(load(name), "get_library_path"):
                package = load(name)
                libraries.setdefault(package.get_ep_name(), package.get_library_path())
                if (
                    hasattr(package, "get_qnn_htp_path")
                    and "backend_type" not in self.request["provider_options"]
                ):
                    self.defaults[package.get_ep_name()] = {"backend_path": package.get_qnn_htp_path()}
        found = {}
        for name, path in libraries.items():
            try:
                self.library.register_execution_provider_library(name, os.path.abspath(path))
            except Exception as error:  # its errors share no narrower class
                self.notes.append("{} did not load: {}".format(name, error))
                continue
            devices = [device for device in self.library.get_ep_devices() if device.ep_name == name]
            if devices:
                found[name] = [device for device in devices if _kind(device) == "npu"] or devices[:1]
                self.devices[name] = [_kind(device) for device in found[name]]
        return found

    def feed(self, arrays: List[Any]) -> None:
        self.feeds = {item.name: arrays[at] for at, item in enumerate(self.inputs)}

    def invoke(self) -> None:
        self.results = self.session.run(None, self.feeds)

    def nodes(self, warmup: int) -> Optional[List[Json]]:
        """This ends profiling, so later inferences carry none of its cost."""
        openvino = getattr(self.library.capi._pybind_state, "get_available_openvino_device_ids", None)
        if openvino and "OpenVINOExecutionProvider" in self.session.get_providers():
            self.devices.setdefault("OpenVINOExecutionProvider", [name[:3].lower() for name in openvino()])
        path = self.session.end_profiling()
        try:
            with open(path, encoding="utf-8", errors="replace") as profile:
                # Names are written unescaped, so a model's own may spoil the file.
                nodes = profiled_nodes(json.load(profile, strict=False), warmup)
            os.remove(path)
        except (OSError, ValueError, KeyError):
            return None if self.session.get_providers() != [CPU] or self.request["profile"] else []
        return nodes

    def outputs(self) -> List[Tuple[Json, Any]]:
        return [({"name": item.name}, self.results[at]) for at, item in enumerate(self.session.get_outputs())]


def _kind(device: Any) -> str:
    return str(device.device.type.name).lower()
