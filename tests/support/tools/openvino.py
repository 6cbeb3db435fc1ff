"""A stand-in for OpenVINO's Python package. Its model doubles four numbers, unless TRAP says otherwise."""

import os
import time
from types import SimpleNamespace as Plain

import numpy as np

TRAP = os.environ["TRAP"]
RAN_ON = {"fallback": ["CPU"], "auto-on-cpu": ["(CPU)"]}
ANSWERS = {"zeros": lambda x: 0 * x, "nan": lambda x: np.nan * x, "shuffled": lambda x: 2 * x[:, ::-1]}


def get_version():
    return "0.0.0-stand-in"


def port(name):
    sides = [Plain(is_static=True, get_length=lambda side=side: side) for side in (1, 4)]
    return Plain(names={name}, partial_shape=sides, element_type=Plain(to_dtype=lambda: np.dtype("float32")))


class Core:
    available_devices = ("CPU", "NPU")
    inputs, outputs = (port("x"),), (port("doubled"),)

    def __init__(self):
        self._input, self._output = Plain(data=np.zeros((1, 4), "float32")), Plain(data=None)

    def _itself(self, *_):
        return self

    read_model = clone = compile_model = create_infer_request = _itself

    def get_property(self, _):
        return RAN_ON.get(TRAP, "NPU")

    def get_input_tensor(self, _):
        return self._input

    def get_output_tensor(self, _):
        return self._output

    def infer(self, **_):
        if TRAP == "crash":
            raise RuntimeError("L0 zeCommandQueueExecuteCommandLists result: ZE_RESULT_ERROR_UNKNOWN")
        time.sleep(0.3 if TRAP == "slow" else 0.001)
        if TRAP != "stale" or self._output.data is None:
            self._output.data = ANSWERS.get(TRAP, lambda x: 2 * x)(self._input.data)
