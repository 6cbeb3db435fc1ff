"""Runs models on the host's CPU, in a process of its own: a runtime that crashes must not end a run."""

import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Self

from farm.explain.graph import Array, CannotLook, Values
from farm.host.process import NO_TELEMETRY
from farm.text import exit_text, printable

_POLL_SECONDS = 0.1


class HostCpu:
    """A `Runner`. `raise_if_stopped` is called while it waits."""

    def __init__(self, raise_if_stopped: Callable[[], None] = lambda: None) -> None:
        self._raise_if_stopped = raise_if_stopped

    def __enter__(self) -> Self:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                env={**NO_TELEMETRY, **os.environ},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()

    def __call__(self, model: bytes, feeds: Sequence[Values]) -> list[list[Array]]:
        self._raise_if_stopped()
        try:
            self._pipe.send_bytes(model)
            self._pipe.send(feeds)
            while not self._pipe.poll(_POLL_SECONDS):
                self._raise_if_stopped()
            reply: list[list[Array]] | str = self._pipe.recv()
        except (EOFError, ConnectionError):
            reply = f"its runtime {exit_text(self._process.wait())}"
        if isinstance(reply, str):
            raise CannotLook(
                f"the host's CPU cannot run the model: {printable(' '.join(reply.split()))[:300]}"
            )
        return reply


def run_here(model: bytes, feeds: Sequence[Values]) -> list[list[Array]]:
    return _run_lite(model, feeds) if model[4:8] == b"TFL3" else _run_onnx(model, feeds)


def _run_onnx(model: bytes, feeds: Sequence[Values]) -> list[list[Array]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # What the optimiser fuses depends on which tensors are outputs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [session.run(None, feed) for feed in feeds]


def _run_lite(model: bytes, feeds: Sequence[Values]) -> list[list[Array]]:
    from ai_edge_litert.interpreter import Interpreter

    results = []
    interpreter = Interpreter(model_content=model, num_threads=1)
    for feed in feeds:
        inputs = list(zip(interpreter.get_input_details(), feed.values(), strict=True))
        for item, array in inputs:
            if tuple(item["shape"]) != array.shape:
                interpreter.resize_tensor_input(item["index"], array.shape)
        interpreter.allocate_tensors()
        for item, array in inputs:
            interpreter.set_tensor(item["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(item["index"]) for item in interpreter.get_output_details()])
    return results


def _serve(pipe: Connection) -> None:
    """Ends with an error when the other end closes."""
    while True:
        model, feeds = pipe.recv_bytes(), pipe.recv()
        try:
            pipe.send(run_here(model, feeds))
        except Exception as error:  # the runtimes' errors share no narrower class
            pipe.send(str(error) or type(error).__name__)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
