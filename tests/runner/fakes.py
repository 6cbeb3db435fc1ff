"""A board that needs no process. Its tool is the real `command` runtime, and it prints what a script says."""

from pathlib import Path
from types import SimpleNamespace

from farm.config.board import Board
from farm.config.case import Case
from farm.config.inputs import Sample
from farm.config.suite import Target
from farm.lab.sampling.monitor import Sampled
from farm.lab.station import LeaseOptions
from farm.results import Conditions
from farm.runner.plan import Plan, RunContext
from farm.runner.rig import Observation

BOARD = Board(type="linux", name="b", transport="local")
PARSE = {
    "sample": r"took (\S+) ms",
    "npu": "on NPU",
    "topk": r"class (?P<index>\d+) (?P<score>\S+)",
    "metrics": {"peak_memory": r"used (\S+) MiB"},
}


def printed(ms=2, top1=285, memory=10, on="NPU"):
    return f"on {on}\ntook {ms} ms\nclass {top1} 0.9\nused {memory} MiB\n"


def plan(folder, name="net", backend="npu", inputs=(), **keys):
    """The case's command is `tool NAME`, followed by its input if it has some."""
    for file in inputs:
        Path(folder, file).write_text(file)
    command = f"tool {name}" + " {input}" * bool(inputs or "accuracy" in keys.get("expect", ()))
    keys = {"board": "b", "command": command, "parse": PARSE, "warmup": 0, "repeat": 1, **keys}
    settings = Target.model_validate(keys, context={"folder": folder})

    samples = tuple(Sample.of(folder / file) for file in inputs)
    case = Case(name, name, BOARD, backend, "command", settings, samples, folder / "suite.yaml", 1)
    return Plan.of(case, RunContext(folder, LeaseOptions("test"), lambda *_: "farm run"))


class FakeRig:
    """Each keyword scripts one step: what it gives or raises, call by call. After that the step is healthy.

    The steps are connect, watch (its start), deploy, run, finish (why it throttled), recover and lease.
    """

    def __init__(self, **script):
        self.script = {step: list(turns) for step, turns in script.items()}
        self.steps, self.commands, self.learnt = [], [], {}
        self.station, self.board = self, BOARD

    def _step(self, name, healthy=None):
        self.steps.append(name)
        turn = self.script[name].pop(0) if self.script.get(name) else healthy
        if isinstance(turn, BaseException):
            raise turn
        return turn() if callable(turn) else turn

    def connect(self):
        self._step("connect")
        return Conditions(transport="ssh", unit_id="unit-1")

    ready = connect

    def recover(self, cause, steps):
        self._step("recover")
        steps.append("reconnect: the board is back")

    def evidence(self, console=True):
        return {"dmesg": b"npu: oops"}

    def watch(self, plans, work):
        self._step("watch")
        work()
        throttled = self._step("finish")
        return Observation(Sampled(throttled=throttled), throttled and f"throttled: {throttled}")

    def deploy(self, slot, files):
        self._step("deploy")
        return f"/work/{slot}"

    def run(self, command, on_stdout=None, **_):
        self.commands.append(command.rpartition("tool ")[2].strip())
        said = self._step("run", printed()).encode()
        if on_stdout:
            on_stdout(said)
        return SimpleNamespace(exit_code=0, stdout=b"" if on_stdout else said, stderr=b"")

    def lease_holds(self):
        return self._step("lease", True)

    def disconnect(self):
        self._step("disconnect")

    def status(self, text): ...

    def tidy(self): ...

    def raise_if_cancelled(self): ...
