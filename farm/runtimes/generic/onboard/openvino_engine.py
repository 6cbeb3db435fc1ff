"""OpenVINO, on a CPU, a GPU or an NPU."""

import sys
from typing import Any, Dict, List, Optional, Tuple

from .engine import Engine, Input, Json, load


class OpenVinoEngine(Engine):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        # Importing OpenVINO sends an event, unless it finds this package missing.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        self.library = load("openvino")
        self.version = self.library.get_version().split("-")[0]
        self.core = self.library.Core()
        self.shapes: Optional[List[Tuple[int, ...]]] = None
        self.profiles: List[Any] = []

    def open(self) -> None:
        device = self.request["device"]
        present = (
            sorted({name.split(".")[0] for name in self.core.available_devices}) if device != "CPU" else []
        )
        if device.split(".")[0] in {"GPU", "NPU"} - set(present):
            sys.exit("error: OpenVINO finds no {} device, only {}".format(device, ", ".join(present)))
        self.model = self.core.read_model(self.request["model"])
        for port in self.model.inputs:
            shape = [size.get_length() if size.is_static else None for size in port.partial_shape]
            self.inputs.append(Input(self.name_of(port), shape, port.element_type.to_dtype()))

    def name_of(self, port: Any) -> str:
        """A tensor may have several names. The one that the model's file gives wins."""
        names = sorted(port.names)
        return next((name for name in names if name in self.request["names"]), names[0] if names else "")

    def fit(self, arrays: List[Any]) -> None:
        """An NPU takes only fixed shapes, so the model is compiled for those that it is fed."""
        shapes = [array.shape for array in arrays]
        if shapes == self.shapes:
            return
        model, self.shapes = self.model.clone(), shapes
        if any(None in item.shape for item in self.inputs):
            model.reshape({at: self.library.PartialShape(list(shape)) for at, shape in enumerate(shapes)})
        self.compiled = self.core.compile_model(model, self.request["device"], self.config())
        self.infer_request = self.compiled.create_infer_request()

    def config(self) -> Json:
        request, device = self.request, self.request["device"]
        config: Json = {"PERFORMANCE_HINT": "LATENCY"}
        if device == "CPU":
            config["INFERENCE_NUM_THREADS"] = request["threads"]
        if device.startswith("AUTO"):
            config["ENABLE_STARTUP_FALLBACK"] = False  # or the CPU runs it until the device is ready
        if request["precision"]:
            config["INFERENCE_PRECISION_HINT"] = request["precision"]
        if request["profile"]:
            config["PERF_COUNT"] = True
        return dict(config, **request["config"])

    def feed(self, arrays: List[Any]) -> None:
        for at, array in enumerate(arrays):
            self.infer_request.get_input_tensor(at).data[...] = array

    def invoke(self) -> None:
        self.infer_request.infer(share_outputs=True)
        if self.request["profile"]:
            self.profiles.append(self.infer_request.profiling_info)

    def nodes(self, warmup: int) -> Optional[List[Json]]:
        """Without a profile, each device that ran stands for its nodes."""
        ran = self.compiled.get_property("EXECUTION_DEVICES")
        devices = [name.strip("()").split(".")[0] for name in ([ran] if isinstance(ran, str) else ran)]
        if not self.profiles or len(devices) > 1:
            return [{"name": name, "op": "device", "by": name, "ms": None} for name in devices] or None
        times: Dict[Tuple[str, str], List[float]] = {}
        for profile in self.profiles[warmup:] or self.profiles:
            for node in profile:
                if node.status.name == "EXECUTED":  # the others were fused into these
                    ms = node.real_time.total_seconds() * 1000
                    times.setdefault((node.node_name, node.node_type), []).append(ms)
        return [
            {"name": name, "op": op, "by": devices[0], "ms": sorted(each)[(len(each) - 1) // 2]}
            for (name, op), each in times.items()
        ]

    def outputs(self) -> List[Tuple[Json, Any]]:
        return [
            ({"name": self.name_of(port)}, self.infer_request.get_output_tensor(at).data)
            for at, port in enumerate(self.compiled.outputs)
        ]
