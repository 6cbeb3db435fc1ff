"""Stands in for benchmark_model: its flags, its log and its file of outputs, over the real interpreter."""

import argparse
import sys
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
for flag in (
    "graph",
    "external_delegate_path",
    "external_delegate_options",
    "input_layer_value_files",
    "output_filepath",
):
    parser.add_argument(f"--{flag}", default="")
flags, _ = parser.parse_known_args()

from ai_edge_litert.interpreter import Interpreter, load_delegate  # noqa: E402 (slow, and --help needs none)

options = dict(pair.split(":") for pair in flags.external_delegate_options.split(";") if pair)
interpreter = Interpreter(
    flags.graph, experimental_delegates=[load_delegate(flags.external_delegate_path, options)]
)
interpreter.allocate_tensors()
(wanted,) = interpreter.get_input_details()
values = np.fromfile(flags.input_layer_value_files.rpartition(":")[2], wanted["dtype"])
interpreter.set_tensor(wanted["index"], values.reshape(wanted["shape"]))
interpreter.invoke()
outputs = (interpreter.get_tensor(item["index"]).tobytes() for item in interpreter.get_output_details())
Path(flags.output_filepath).write_bytes(b"".join(outputs))
sys.stdout.write(
    "INFO: STARTING!\n"
    "INFO: Explicitly applied EXTERNAL delegate, and the model graph will be "
    "partially executed by the delegate.\n"
    "INFO: count=1 curr=4000\nINFO: count=1 curr=3000\n"
)
