"""`farm bench`: one model on one board, with an inventory and a suite made for it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm.config.inputs import is_photo, is_wav
from farm.errors import CaseFailure, ConfigError, UsageError
from farm.formats.info import ModelInfo
from farm.formats.inspect import inspect_model
from farm.formats.vet import vet_model
from farm.jobs.bench.board import BenchBoard, is_for_an_npu, write_yaml
from farm.results import InputResult
from farm.runner.measurement import Measurement
from farm.runner.request import PythonTest
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import load_workspace
from farm.runtimes.registry import BUILT_IN_RUNTIMES, find_runtime
from farm.text import shown


class BenchSession(Session):
    kind = "bench"
    has_scope = leaves_pytest_cache = False

    def wants_test(self, test: PythonTest) -> bool:
        return False

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        return [one if _input_suits(one) else _without_answer(one) for one in measured]


def _input_suits(measured: Measurement) -> bool:
    """Arrays are the user's own making. A photo is fed as raw pixels, which only an 8-bit input expects."""
    info = measured.plan.files.info if measured.plan.files else None
    takes_pixels = bool(info and info.inputs and info.inputs[0].dtype in ("uint8", "int8"))
    paths = measured.case.inputs
    return bool(paths) and all(takes_pixels if is_photo(path) else not is_wav(path) for path in paths)


def _without_answer(measured: Measurement) -> Measurement:
    answers = measured.result.inputs
    if not any(answer.topk or answer.boxes for answer in answers):
        return measured
    why = "the input is synthetic"
    if measured.case.samples:
        why = "the model may expect its input scaled; a suite can say how, under `preprocess`"
    plain = [
        InputResult(name=one.name, thumbnail=one.thumbnail, output_hash=one.output_hash, outputs=one.outputs)
        for one in answers
    ]
    return measured.recording(topk=[], inputs=plain, task="tensor").plus(
        notes=[f"no answer is shown, since {why}"]
    )


@dataclass(frozen=True)
class BenchRequest:
    model: Path
    on: str | None = None
    type: str | None = None
    inputs: Sequence[Path] = ()
    backend: str | None = None
    shapes: Sequence[str] = ()


class BenchPlan:
    """Chooses the board, the runtime and the backends, and writes them as files under `scratch`."""

    def __init__(self, request: BenchRequest, devices: Path, scratch: Path) -> None:
        self._request, self._scratch = request, scratch
        try:
            info = inspect_model(request.model)
        except CaseFailure as failure:
            raise UsageError(str(failure)) from None
        finder = BenchBoard(request.model, devices, scratch)
        self.board = finder.find(request.on, request.type, info)
        self._own_devices, self.devices, self._new_board = devices, finder.devices, finder.entry
        self.runtime = self._runtime(info)
        self._benchmark = re.sub(r"[^\w.-]+", "_", request.model.stem).strip("._") or "model"
        self.suite = scratch / "suites" / f"{self._benchmark}.yaml"
        self._backends = self._usable(self._wanted_backends(info))
        write_yaml(self.suite, self._suite(self.suite.parent, self._backends))

    def _runtime(self, info: ModelInfo) -> str:
        board = self.board
        # A tool that is only for the CPU needs nothing of an NPU's software.
        others = sorted(BUILT_IN_RUNTIMES, key=lambda name: len(find_runtime(name).backends))
        for name in dict.fromkeys(filter(None, [board.runtime, *others])):
            runtime = find_runtime(name)
            suits = name == board.runtime or ("cpu" in runtime.backends and not runtime.simulator)
            if (
                suits
                and runtime.needs_shell == board.shell
                and (info.format in runtime.formats or not board.shell)
            ):
                try:
                    vet_model(self._request.model, board, runtime.formats)
                except CaseFailure as failure:
                    raise UsageError(str(failure)) from None
                return name
        raise UsageError(
            f"{shown(self._request.model)} is in the {info.format} format, which a {board.type} board "
            "cannot run; name the board that it was built for with --on, and its --type"
        )

    def _wanted_backends(self, info: ModelInfo) -> list[str]:
        if self._request.backend:
            return [self._request.backend]
        if self.board.backend == "cpu" or self.runtime != self.board.runtime:
            return ["cpu"]
        if is_for_an_npu(info):
            return ["npu"]
        return ["cpu"] if info.facts.get("subgraph") is False else ["cpu", "npu"]

    def _usable(self, backends: list[str]) -> list[str]:
        """Those on which this one file passes `farm check`."""
        usable, refusal = [], ""
        for backend in backends:
            write_yaml(self.suite, self._suite(self.suite.parent, [backend]))
            try:
                load_workspace(self.devices, [self.suite])
                usable.append(backend)
            except ConfigError as error:
                key = error.problems[0].key.removeprefix(f"benchmarks.{self._benchmark}.")
                refusal = f"{key}: {error.problems[0].message}"
        if not usable:
            raise UsageError(
                f"{self.runtime} cannot run {shown(self._request.model)} on {self.board.name} as it is: "
                f"{refusal}. A suite can set what `farm bench` cannot; `farm init` writes examples"
            )
        return usable

    def _suite(self, folder: Path, backends: list[str]) -> dict[str, Any]:
        request, benchmark = self._request, dict[str, Any]()

        def written(path: Path) -> str:
            is_near = not folder.is_relative_to(self._scratch) and path.absolute().is_relative_to(Path.cwd())
            return os.path.relpath(path, folder) if is_near else str(path.absolute())

        if request.inputs:
            benchmark["inputs"] = list(map(written, request.inputs))
        if request.shapes:
            benchmark["shapes"] = dict(map(_shape, request.shapes))
        target = {"board": self.board.name, "model": written(request.model), "runtime": self.runtime}
        return {"benchmarks": {self._benchmark: benchmark | {"targets": [target | {"backend": backends}]}}}

    def keep_host_keys(self, reports: Path) -> None:
        """A board outside the inventory is still held to the key that it first showed."""
        if self._new_board and self.board.link == "ssh":
            (keys := (self._own_devices if self._own_devices.is_dir() else reports) / ".farm").mkdir(
                parents=True, exist_ok=True
            )
            (self.devices / ".farm").symlink_to(keys.absolute())

    def save(self, suites: Path) -> list[Path]:
        """Write the files into the workspace, and run from there. Nothing is overwritten."""
        files = {suites / self.suite.name: self._suite(suites.absolute(), self._backends)}
        if self._new_board:
            if self._own_devices.is_file():
                raise UsageError(
                    f"--save: {shown(self._own_devices)} is one file; add the board to it, or name a folder"
                )
            files[self._own_devices / f"{self.board.name}.yaml"] = self._new_board
        if taken := next((path for path in files if path.exists()), None):
            raise UsageError(f"--save: {shown(taken)} exists; add this model to it, or move it away")
        for path, content in files.items():
            write_yaml(path, content)
        self.suite, self.devices, self._new_board = suites / self.suite.name, self._own_devices, None
        return list(files)


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sides = text.rpartition("=")
    if not (name and re.fullmatch(r"\d{1,9}([xX,]\d{1,9})*", sides)):
        raise UsageError(f"--shape {text}: write an input's name and its sides, such as images=1x3x640x640")
    return name, [int(side) for side in re.split("[xX,]", sides)]
