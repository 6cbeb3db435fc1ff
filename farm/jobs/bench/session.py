"""`farm bench`: one model on one board, with an inventory and a suite made for it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from farm.config.board import Board
from farm.config.inputs import is_photo, is_wav
from farm.config.inventory import Inventory, load_inventory
from farm.errors import CaseFailure, ConfigError, UsageError
from farm.formats.info import ModelInfo
from farm.formats.inspect import inspect_model
from farm.formats.vet import vet_model
from farm.results import Check, InputResult
from farm.runner.measurement import Measurement
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import load_workspace
from farm.runtimes.registry import BUILT_IN_RUNTIMES, find_runtime
from farm.text import did_you_mean, shown

_WHERE = "a board's name, user@host[:port], adb:SERIAL or a serial port's path"


class BenchSession(Session):
    kind = "bench"
    has_scope = leaves_pytest_cache = runs_tests = False

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        untimed = Check(name="timing", passed=None, detail="the tool gave no timing", kind="launch")
        return [_without_doubtful_answer(one).plus([] if _is_timed(one) else [untimed]) for one in measured]


def _is_timed(measured: Measurement) -> bool:
    """A case that did not pass has a reason of its own."""
    kinds = {metric.kind for name, metric in measured.result.all_metrics.items() if name != "load"}
    return "timing" in kinds or measured.result.status != "passed"


def _without_doubtful_answer(measured: Measurement) -> Measurement:
    """Arrays are the user's own making. A photo is fed as raw pixels, which only an 8-bit input expects."""
    files, paths, answers = measured.plan.files, measured.case.inputs, measured.result.inputs
    takes_pixels = files and files.info and {one.dtype for one in files.info.inputs[:1]} & {"uint8", "int8"}
    suits = paths and all(takes_pixels if is_photo(path) else not is_wav(path) for path in paths)
    if suits or not any(answer.topk or answer.boxes for answer in answers):
        return measured
    why = "the model may expect its input scaled; a suite can say how, under `preprocess`"
    note = f"no answer is shown, since {why if paths else 'the input is synthetic'}"
    plain = [InputResult(name=one.name, output_hash=one.output_hash, outputs=one.outputs) for one in answers]
    return measured.recording(topk=[], inputs=plain, task="tensor").plus(notes=[note])


class BenchRequest(NamedTuple):
    model: Path
    on: str | None = None
    type: str | None = None
    inputs: Sequence[Path] = ()
    backend: str | None = None
    shapes: Sequence[str] = ()


class BenchFiles:
    """Chooses the board, the runtime and the backends, and writes them as a workspace under `scratch`."""

    def __init__(self, request: BenchRequest, devices: Path, scratch: Path) -> None:
        self._request, self._scratch, self._own_devices = request, scratch, devices
        self._known = load_inventory(devices) if devices.exists() else Inventory()
        self._new_board: dict[str, Any] | None = None
        self._benchmark = re.sub(r"[^\w.-]+", "_", request.model.stem).strip("._") or "model"
        self.devices, self.suite = devices, scratch / "suites" / f"{self._benchmark}.yaml"
        try:
            info = inspect_model(request.model)
            self.board = self._board(request.on, request.type, info)
            self.runtime = _runtime(request.model, info, self.board)
        except CaseFailure as failure:
            raise UsageError(str(failure)) from None
        self._backends = self._usable([request.backend] if request.backend else self._possible(info))
        _write_yaml(self.suite, self._suite(self._backends))

    def _board(self, on: str | None, wanted_type: str | None, info: ModelInfo) -> Board:
        if on in self._known.boards:
            board = self._known.board(on)
            if wanted_type and self._known.type_named(wanted_type) != board.type:
                raise UsageError(
                    f"--type {wanted_type}: in the inventory, {on} is a {board.type}; drop --type"
                )
            return board
        if on in (None, "host"):
            for board in self._known.boards.values():
                if board.enabled and (board.built_on, board.link, wanted_type) == ("host", "local", None):
                    return board
            return self._described("host", {"type": wanted_type or "host", "transport": "local"})
        if on.startswith("adb:"):
            link = {"adb": on.removeprefix("adb:")}
        elif on.startswith(("/", "./", "socket://", "rfc2217://")):
            link = {"serial": on}
        elif "@" in on or ":" in on:
            link = {"ssh": on}
        else:
            hint = f"; {did_you_mean(on, self._known.boards)}" if self._known.boards else ""
            raise UsageError(f"--on {on}: no board has this name; give {_WHERE}{hint}")
        name = re.sub(r"[^\w.]+", "-", on.rpartition("@")[2].removeprefix("/dev/")).strip("-") or "board"
        board = self._described(name, {"type": wanted_type or "linux"} | link)
        if wanted_type or not _is_for_an_npu(info):
            return board
        # A model that was compiled for one chip names the board's type.
        types = dict.fromkeys(load_inventory(self.devices).type_names.values())
        for type_name in sorted(types, key=lambda name: name != (info.target or "").lower()):
            with suppress(CaseFailure, UsageError):
                board = self._described(name, {"type": type_name} | link)
                if board.chip and info.format in find_runtime(board.runtime or "").formats:
                    vet_model(self._request.model, board)
                    return board
        return self._described(name, {"type": "linux"} | link)

    def _described(self, name: str, keys: dict[str, Any]) -> Board:
        """A board that is in no inventory yet. It may be of a type that the user's inventory defines."""
        names = (f"{name}-{number}" if number > 1 else name for number in count(1))
        name = next(free for free in names if free not in self._known.boards)
        self._new_board, self.devices = {"boards": {name: keys}}, self._scratch / "devices"
        _write_yaml(self.devices / "bench.yaml", self._new_board)
        if self._own_devices.is_dir() and not (self.devices / "own").exists():
            (self.devices / "own").symlink_to(self._own_devices.absolute())
        try:
            return load_inventory(self.devices).board(name)
        except ConfigError as error:
            problem = error.problems[0]
            option = "--type" if problem.key.endswith(".type") else "--on"
            raise UsageError(f"{option}: {problem.message}") from None

    def _possible(self, info: ModelInfo) -> list[str]:
        usual = self.board.backend if self.runtime == self.board.runtime else "cpu"
        if info.facts.get("subgraph") is False:
            return ["cpu"]
        return [usual] if _is_for_an_npu(info) else list(dict.fromkeys(["cpu", usual]))

    def _usable(self, backends: list[str]) -> list[str]:
        """Those on which this one file passes `farm check`."""
        usable, refusal = [], ""
        for backend in backends:
            _write_yaml(self.suite, self._suite([backend]))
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

    def _suite(self, backends: list[str], saved_in: Path | None = None) -> dict[str, Any]:
        def written(path: Path) -> str:
            is_near = saved_in and path.absolute().is_relative_to(Path.cwd())
            return os.path.relpath(path, saved_in) if is_near else str(path.absolute())

        request = self._request
        target = {"board": self.board.name, "model": written(request.model), "runtime": self.runtime}
        keys = {"inputs": list(map(written, request.inputs)), "shapes": dict(map(_shape, request.shapes))}
        given = {key: value for key, value in keys.items() if value}
        return {"benchmarks": {self._benchmark: given | {"targets": [target | {"backend": backends}]}}}

    def keep_host_keys(self, reports: Path) -> None:
        """A board outside the inventory is still held to the key that it first showed."""
        if self._new_board and self.board.link == "ssh":
            keys = (self._own_devices if self._own_devices.is_dir() else reports) / ".farm"
            keys.mkdir(parents=True, exist_ok=True)
            (self.devices / ".farm").symlink_to(keys.absolute())

    def save(self, suites: Path) -> list[Path]:
        """Write the files into the workspace, and run from there. Nothing is overwritten."""
        files, own = {suites / self.suite.name: self._suite(self._backends, suites)}, self._own_devices
        if self._new_board:
            if own.is_file():
                raise UsageError(f"--save: {shown(own)} is one file; add the board to it, or name a folder")
            files[own / f"{self.board.name}.yaml"] = self._new_board
        if taken := next(filter(Path.exists, files), None):
            raise UsageError(f"--save: {shown(taken)} exists; add this model to it, or move it away")
        for path, content in files.items():
            _write_yaml(path, content)
        self.suite, self.devices, self._new_board = suites / self.suite.name, own, None
        return list(files)


def _runtime(model: Path, info: ModelInfo, board: Board) -> str:
    """The board's own, or else a tool for the CPU, which needs nothing of an NPU's software."""
    others = sorted(BUILT_IN_RUNTIMES, key=lambda name: len(find_runtime(name).backends))
    for name in filter(None, [board.runtime, *others]):
        runtime = find_runtime(name)
        serves = name == board.runtime or ("cpu" in runtime.backends and not runtime.simulator)
        if (
            serves
            and runtime.needs_shell == board.shell
            and (info.format in runtime.formats or not board.shell)
        ):
            vet_model(model, board, runtime.formats)
            return name
    raise UsageError(
        f"{shown(model)} is in the {info.format} format, which a {board.type} board cannot run",
        advice="name the board that it was built for with --on, and its --type",
    )


def _is_for_an_npu(info: ModelInfo) -> bool:
    """Whether it went through an NPU's compiler, and so has operators that no CPU knows."""
    return bool(info.facts.get("subgraph", info.target or info.format not in ("onnx", "tflite", "gguf")))


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sides = text.rpartition("=")
    if not (name and re.fullmatch(r"\d{1,9}([xX,]\d{1,9})*", sides)):
        raise UsageError(f"--shape {text}: write an input's name and its sides, such as images=1x3x640x640")
    return name, [int(side) for side in re.split("[xX,]", sides)]


def _write_yaml(path: Path, content: dict[str, Any]) -> None:
    writer = YAML()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.dump(content, path)
