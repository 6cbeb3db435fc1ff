"""Runs on the board: times a model with ONNX Runtime or LiteRT, and saves its raw outputs.

Needs Python 3.6, numpy and the runtime, and nothing of npu-farm. Its one argument is a JSON request.
"""

import gc
import importlib
import json
import os
import sys
import time
from typing import Any, Dict, List, Sequence, Tuple

MISSING_LIBRARY = 97
REPORT_NAME = "report.json"

Json = Dict[str, Any]

# Providers that compute on the processor's own cores, or not on this machine at all.
CPU_PROVIDERS = ("CPU", "Xnnpack", "Dnnl", "ACL", "ArmNN", "Azure")


def load(*names: str) -> Any:
    problems = []
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError as error:
            problems.append(str(error))
    print("; ".join(problems), file=sys.stderr)
    sys.exit(MISSING_LIBRARY)


def is_accelerator(provider: str) -> bool:
    return provider.replace("ExecutionProvider", "") not in CPU_PROVIDERS


def count_provider_nodes(events: List[Json]) -> Dict[str, int]:
    """Which provider ran each node, from ONNX Runtime's own profile of one inference."""
    nodes = {
        event["name"]: event["args"]["provider"]
        for event in events
        if event.get("cat") == "Node"
        and event.get("args", {}).get("provider")
        and not event["args"].get("op_name", "").startswith("Memcpy")
    }
    return {provider: list(nodes.values()).count(provider) for provider in set(nodes.values())}


def count_delegate_nodes(ops: List[Json], outputs: Sequence[int]) -> Tuple[int, int]:
    """Delegate and CPU nodes that the outputs depend on. The list still holds the nodes replaced."""
    producers = {}
    for op in sorted(ops, key=lambda op: op["op_name"] == "DELEGATE"):
        producers.update({int(tensor): op for tensor in op["outputs"]})
    reached = {}  # type: Dict[int, bool]
    pending = list(outputs)
    while pending:
        producer = producers.get(int(pending.pop()))
        if producer and producer["index"] not in reached:
            reached[producer["index"]] = producer["op_name"] == "DELEGATE"
            pending.extend(producer["inputs"])
    delegated = sum(reached.values())
    return delegated, len(reached) - delegated


class OnnxEngine:
    TYPES = (("float", "float32"), ("double", "float64"))

    def __init__(self, request: Json) -> None:
        self.library = load("onnxruntime")
        self.version = self.library.__version__
        self.request = request
        self.notes = []  # type: List[str]

    def open(self) -> None:
        available = self.library.get_available_providers()
        providers = self.request["providers"]
        if not providers and self.request["backend"] == "npu":
            providers = [name for name in available if is_accelerator(name)]
        self.notes += ["this build has no " + name for name in providers if name not in available]
        providers = [name for name in providers if name in available and name != "CPUExecutionProvider"]
        options = self.library.SessionOptions()
        options.intra_op_num_threads = self.request["threads"]
        options.enable_profiling = True
        options.profile_file_prefix = os.path.join(self.request["output"], "profile")
        settings = [(name, self.request["provider_options"]) for name in providers]
        self.session = self.library.InferenceSession(
            self.request["model"], options, providers=[*settings, "CPUExecutionProvider"]
        )
        self.session.disable_fallback()
        self.inputs = [
            ([side if isinstance(side, int) and side > 0 else 1 for side in item.shape], self.dtype(item))
            for item in self.session.get_inputs()
        ]

    def dtype(self, item: Any) -> str:
        name = str(item.type[len("tensor(") : -1])
        return dict(self.TYPES).get(name, name)

    def feed(self, arrays: List[Any]) -> None:
        self.feeds = {item.name: arrays[at] for at, item in enumerate(self.session.get_inputs())}

    def invoke(self) -> None:
        self.results = self.session.run(None, self.feeds)

    def placement(self) -> Json:
        """Called after the first inference; it ends profiling, so the samples carry none of its cost."""
        path = self.session.end_profiling()
        with open(path) as profile:
            counts = count_provider_nodes(json.load(profile))
        os.remove(path)
        accelerated = sum(count for name, count in counts.items() if is_accelerator(name))
        return {"accelerated": accelerated, "cpu": sum(counts.values()) - accelerated, "by": sorted(counts)}

    def outputs(self) -> List[Tuple[Json, Any]]:
        return [({"name": item.name}, self.results[at]) for at, item in enumerate(self.session.get_outputs())]


class LiteEngine:
    def __init__(self, request: Json) -> None:
        self.library = load(
            "ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite.python.interpreter"
        )
        self.version = getattr(sys.modules[self.library.__name__.split(".")[0]], "__version__", "")
        self.request = request
        self.notes = []  # type: List[str]

    def open(self) -> None:
        delegates = []
        if self.request["backend"] == "npu":
            try:
                path = self.request["delegate"]
                delegates.append(self.library.load_delegate(path, self.request["delegate_options"]))
            except (OSError, ValueError) as error:
                self.notes.append("the delegate did not load: " + str(error).strip())
        self.interpreter = self.library.Interpreter(
            self.request["model"], experimental_delegates=delegates, num_threads=self.request["threads"]
        )
        # Counted before allocating, which applies XNNPACK: that is a delegate too, but it is the CPU.
        self.nodes = {"accelerated": None if delegates else 0, "cpu": None, "by": []}  # type: Json
        if delegates and hasattr(self.interpreter, "_get_ops_details"):
            outputs = [item["index"] for item in self.interpreter.get_output_details()]
            accelerated, cpu = count_delegate_nodes(self.interpreter._get_ops_details(), outputs)
            self.nodes = {"accelerated": accelerated, "cpu": cpu, "by": [path]}
        self.interpreter.allocate_tensors()
        self.details = self.interpreter.get_input_details()
        self.inputs = [(list(item["shape"]), item["dtype"]) for item in self.details]

    def feed(self, arrays: List[Any]) -> None:
        for at, item in enumerate(self.details):
            self.interpreter.set_tensor(item["index"], arrays[at])

    def invoke(self) -> None:
        self.interpreter.invoke()

    def placement(self) -> Json:
        return self.nodes

    def outputs(self) -> List[Tuple[Json, Any]]:
        found = []
        for item in self.interpreter.get_output_details():
            scale, zero_point = item["quantization"]
            facts = {"name": item["name"], "scale": float(scale) or None, "zero_point": int(zero_point)}
            found.append((facts, self.interpreter.get_tensor(item["index"])))
        return found


def milliseconds(action: Any) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def measure(request: Json) -> Json:
    numpy = load("numpy")
    engine = {"onnxruntime": OnnxEngine, "litert": LiteEngine}[request["engine"]](request)  # type: Any
    report = {"version": engine.version, "load_ms": milliseconds(engine.open), "answers": []}  # type: Json
    arrays = [numpy.zeros(shape, dtype) for shape, dtype in engine.inputs]
    if len(arrays) > 1 and request["inputs"]:
        engine.notes.append("the model has several inputs; all but the first were zeros")

    def infer() -> float:
        engine.feed(arrays)  # each time, since an interpreter may reuse the input's memory
        return milliseconds(engine.invoke)

    for position, spec in enumerate(request["inputs"] or [None]):
        if spec:
            values = numpy.fromfile(spec["file"], spec["dtype"])
            arrays[0] = values.reshape(spec["shape"] or engine.inputs[0][0])
        elapsed = infer()
        if position == 0:
            report.update(first_ms=elapsed, nodes=engine.placement())
            gc.disable()
            times = [infer() for _ in range(request["warmup"] + request["repeat"])]
            gc.enable()
            report["samples_ms"] = times[request["warmup"] :]
        if spec:
            report["answers"].append(save_outputs(engine, request["output"], position))
    report["notes"] = engine.notes
    return report


def save_outputs(engine: Any, folder: str, position: int) -> List[Json]:
    saved = []
    for order, (facts, array) in enumerate(engine.outputs()):
        if hasattr(array, "dtype") and array.dtype.kind in "biuf":
            name = "{}-{}.bin".format(position, order)
            with open(os.path.join(folder, name), "wb") as file:
                file.write(array.tobytes())
            saved.append(dict(facts, file=name, dtype=array.dtype.name, shape=list(array.shape)))
    return saved


def main() -> None:
    request = json.loads(sys.argv[1])
    report = measure(request)
    with open(os.path.join(request["output"], REPORT_NAME), "w") as file:
        json.dump(report, file)
    print("{} {}".format(request["engine"], report["version"]))
    print("load {load_ms:.3f} ms, first inference {first_ms:.3f} ms, nodes {nodes}".format(**report))
    for number, sample in enumerate(report["samples_ms"], 1):
        print("iteration {} {:.3f} ms".format(number, sample))


if __name__ == "__main__":
    main()
