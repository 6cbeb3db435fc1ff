"""Several inputs and dynamic shapes under `benchmark_model`, whose stand-in runs the real interpreter."""

import sys

import numpy as np
import pytest

from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.runtimes.tflite.benchmark_model import split_outputs
from tests.support import samples, shared_file

TOOL = f"""#!{sys.executable}
import sys
if "--help" in sys.argv:
    sys.exit("--input_layer_value_files --output_filepath")
import numpy as np
from ai_edge_litert.interpreter import Interpreter
flags = dict(argument[2:].split("=", 1) for argument in sys.argv[1:])
model = Interpreter(flags["graph"])
for item, sides in zip(model.get_input_details(), flags["input_layer_shape"].split(":"), strict=True):
    model.resize_tensor_input(item["index"], [int(side) for side in sides.split(",")])
model.allocate_tensors()
files = dict(pair.rsplit(":", 1) for pair in flags["input_layer_value_files"].split(","))
for item, name in zip(model.get_input_details(), flags["input_layer"].split(","), strict=True):
    values = np.fromfile(files[name.replace(":", "::")], item["dtype"])
    model.set_tensor(item["index"], values.reshape(item["shape"]))
model.invoke()
with open(flags["output_filepath"], "wb") as saved:
    saved.writelines(model.get_tensor(item["index"]).tobytes() for item in model.get_output_details())
print("count=1 curr=1000\\ncount=1 curr=1000")
"""


def run(ws, **target):
    ws.write("suites/benchmark_model", TOOL)
    ws.suite(
        m={"targets": [{"board": "b", "runtime": "benchmark_model", "files": "benchmark_model", **target}]}
    )
    case = ws.run().only
    assert case["status"] == "passed", case["reason"]
    return case


def test_each_input_is_fed_by_name_at_its_own_shape(ws):
    ws.write("suites/pair.tflite", "").write_bytes(samples.tflite_with_signature())
    for length in (5, 2):
        np.savez(
            ws.root / f"suites/{length}.npz",
            left=np.ones((1, length), "f"),
            right=np.full((1, length), length, "f"),
        )
    case = run(ws, model="pair.tflite", inputs=["5.npz", "2.npz"])
    assert [(each["outputs"][0]["shape"], each["outputs"][0]["mean"]) for each in case["inputs"]] == [
        ([1, 5], 6),
        ([1, 2], 3),
    ]


def test_a_real_ssd_gives_its_boxes(ws):
    model, photo = (shared_file(f"models/detect/{name}") for name in ("ssd_mobilenet_v1.tflite", "bus.jpg"))
    bus = {"objects": [{"label": 5, "box": [87, 132, 549, 439]}]}
    assert (
        run(ws, model=model, inputs=photo, detect={"decoder": "ssd"}, expect=bus)["latency_ms"]["mean"] == 1
    )


def test_the_tools_list_of_tensors_splits_outputs_with_open_sides():
    outputs = [TensorInfo(name, (1, None, None), "int8") for name in ("fine", "coarse", "count")]
    rows = [(7, 6, "[1,2,3]"), (8, 1, "(null)"), (3, 2, "[1,2,1]")]
    log = "---Subgraph-0 has 9 tensors and 2 nodes---\n3 Outputs: [7,3,8] -> 9B (0.00MB)\n" + "".join(
        f"Tensor {index:3} out  kTfLiteInt8  kTfLiteArenaRw  {size:<8} / 0.00 {shape} [0, 9)\n"
        for index, size, shape in rows
    )
    tensors = split_outputs(outputs, b"123456789", "int8", log)
    assert [(tensor.shape, tensor.data) for tensor in tensors] == [
        ((1, 2, 3), b"123456"),
        ((1, 2, 1), b"78"),
        (None, b"9"),
    ]
    with pytest.raises(CaseFailure, match="print_postinvoke_state"):
        split_outputs(outputs, b"123456789", "int8", "")
