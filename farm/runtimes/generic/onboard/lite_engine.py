"""LiteRT, or the TensorFlow Lite interpreter that came before it."""

import sys
from typing import Any, Dict, List, Optional, Sequence, Tuple

from .engine import Engine, Input, Json, load

CPU = "CPU"
_DELEGATE = "DELEGATE"


def needed_ops(ops: List[Json], outputs: Sequence[int]) -> List[Json]:
    """The operators that the outputs depend on. A delegate's nodes stand in for those that they replaced."""
    producers = {}
    for op in sorted(ops, key=lambda op: op["op_name"] == _DELEGATE):
        producers.update({int(tensor): op for tensor in op["outputs"]})
    reached: Dict[int, Json] = {}
    pending = list(outputs)
    while pending:
        producer = producers.get(int(pending.pop()))
        if producer and producer["index"] not in reached:
            reached[producer["index"]] = producer
            pending.extend(producer["inputs"])
    return [reached[index] for index in sorted(reached)]


class LiteEngine(Engine):
    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self.library = load(
            "ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite.python.interpreter"
        )
        self.version = getattr(sys.modules[self.library.__name__.split(".")[0]], "__version__", "")
        self.delegates: List[Any] = []
        self.allocated = False

    def open(self) -> None:
        request = self.request
        if request["accelerated"]:
            try:
                self.delegates = [
                    self.library.load_delegate(request["delegate"], request["delegate_options"])
                ]
            except (OSError, ValueError) as error:
                self.notes.append("the delegate did not load: " + str(error).strip())
                print(" ".join(self.notes[-1].split()))
        self.interpreter = self.library.Interpreter(
            request["model"], experimental_delegates=self.delegates, num_threads=request["threads"]
        )
        # Listed before allocating, which applies XNNPACK: that is a delegate too, but it is the CPU.
        wanted = (self.delegates or request["profile"]) and hasattr(self.interpreter, "_get_ops_details")
        self.ops = self.interpreter._get_ops_details() if wanted else None
        self.details = self.interpreter.get_input_details()
        for item in self.details:
            sides = item["shape_signature"] if len(item.get("shape_signature", ())) else item["shape"]
            shape = [int(side) if side >= 0 else None for side in sides]
            self.inputs.append(Input(item["name"], shape, item["dtype"]))

    def fit(self, arrays: List[Any]) -> None:
        for at, item in enumerate(self.interpreter.get_input_details()):
            if tuple(item["shape"]) != arrays[at].shape:
                self.interpreter.resize_tensor_input(item["index"], arrays[at].shape)
                self.allocated = False
        if not self.allocated:
            self.interpreter.allocate_tensors()
            self.allocated = True

    def feed(self, arrays: List[Any]) -> None:
        for at, item in enumerate(self.details):
            self.interpreter.set_tensor(item["index"], arrays[at])

    def invoke(self) -> None:
        self.interpreter.invoke()

    def nodes(self, warmup: int) -> Optional[List[Json]]:
        """The model's own operators, each under the name of its output. The interpreter times none."""
        if self.ops is None:
            return None if self.delegates or self.request["profile"] else []
        outputs = [item["index"] for item in self.interpreter.get_output_details()]
        left = {op["index"] for op in needed_ops(self.ops, outputs)}
        names = {item["index"]: item["name"] for item in self.interpreter.get_tensor_details()}
        return [
            {
                "name": names.get(int(op["outputs"][0])) or "node {}".format(op["index"]),
                "op": op["op_name"],
                "by": CPU if op["index"] in left else self.request["delegate"],
                "ms": None,
            }
            for op in needed_ops([op for op in self.ops if op["op_name"] != _DELEGATE], outputs)
        ]

    def outputs(self) -> List[Tuple[Json, Any]]:
        found = []
        for item in self.interpreter.get_output_details():
            scale, zero_point = item["quantization"]
            facts = {"name": item["name"], "scale": float(scale) or None, "zero_point": int(zero_point)}
            found.append((facts, self.interpreter.get_tensor(item["index"])))
        return found
