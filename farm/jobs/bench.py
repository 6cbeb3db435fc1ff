"""`farm bench`: one model on one board, with an inventory and a suite made for it."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from farm.config.board import Board
from farm.config.inventory import Inventory, load_inventory
from farm.errors import CaseFailure, ConfigError, UsageError
from farm.formats.info import ModelInfo
from farm.formats.inspect import inspect_model
from farm.formats.vet import vet_model
from farm.runner.request import PythonTest
from farm.runner.session import Session
from farm.runner.workspace import load_workspace
from farm.runtimes.registry import BUILT_IN_RUNTIMES, find_runtime
from farm.text import did_you_mean, shown

_WHERE = "a board's name, user@host[:port], adb:SERIAL or a serial port's path"


class BenchSession(Session):
    kind = "bench"

    def wants_test(self, test: PythonTest) -> bool:
        return False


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
        self._known = load_inventory(devices) if devices.exists() else Inventory()
        self._own_devices, self.devices = devices, devices
        self._new_board: dict[str, Any] | None = None
        self.board = self._board(info)
        self.runtime = self._runtime(info)
        self._benchmark = re.sub(r"[^\w.-]+", "_", request.model.stem).strip("._") or "model"
        self.suite = scratch / "suites" / f"{self._benchmark}.yaml"
        self._backends = self._usable(self._wanted_backends(info))
        self._write(self.suite, self._suite(self.suite.parent, self._backends))

    def _board(self, info: ModelInfo) -> Board:
        on, wanted_type = self._request.on, self._request.type
        if on in self._known.boards:
            board = self._known.board(on)
            if wanted_type and self._known.type_named(wanted_type) != board.type:
                raise UsageError(
                    f"--type {wanted_type}: the inventory says that {on} is a {board.type}; drop --type"
                )
            return board
        if on in (None, "host"):
            here = (
                b
                for b in self._known.boards.values()
                if b.enabled and b.built_on == "host" and b.link == "local"
            )
            if not wanted_type and (board_here := next(here, None)):
                return board_here
            return self._described(
                "host", {"type": wanted_type or "host"} | ({"transport": "local"} if wanted_type else {})
            )
        link = self._link(on)
        name = re.sub(r"[^\w.]+", "-", on.rpartition("@")[2].removeprefix("/dev/")).strip("-") or "board"
        return self._described(name, {"type": wanted_type or self._type_for(info, name, link)} | link)

    def _link(self, on: str) -> dict[str, str]:
        if on.startswith("adb:"):
            return {"adb": on.removeprefix("adb:")}
        if on.startswith(("/", "./", "socket://", "rfc2217://")):
            return {"serial": on}
        if "@" in on or ":" in on:
            return {"ssh": on}
        hint = f"; {did_you_mean(on, self._known.boards)}" if self._known.boards else ""
        raise UsageError(f"--on {on}: no board has this name; give {_WHERE}{hint}")

    def _type_for(self, info: ModelInfo, name: str, link: dict[str, str]) -> str:
        """A model that was compiled for one chip names the board's type."""
        if not _is_for_an_npu(info):
            return "linux"
        self._described(name, {"type": "linux"} | link)
        fitting = []
        for type_name in dict.fromkeys(load_inventory(self.devices).type_names.values()):
            try:
                board = self._described(name, {"type": type_name} | link)
                if board.chip and info.format in find_runtime(board.runtime or "").formats:
                    vet_model(self._request.model, board)
                    fitting.append(type_name)
            except (CaseFailure, UsageError):
                continue
        return next(
            (fit for fit in fitting if fit == (info.target or "").lower()), next(iter(fitting), "linux")
        )

    def _described(self, name: str, keys: dict[str, Any]) -> Board:
        """A board that is in no inventory yet. It may be of a type that the user's inventory defines."""
        name = next(free for free in _numbered(name) if free not in self._known.boards)
        self._new_board, self.devices = {"boards": {name: keys}}, self._scratch / "devices"
        self._write(self.devices / "bench.yaml", self._new_board)
        if self._own_devices.is_dir() and not (self.devices / "own").exists():
            for number, file in enumerate(sorted(self._own_devices.rglob("*.y*ml"))):
                (self.devices / "own").mkdir(exist_ok=True)
                (self.devices / "own" / f"{number:04}-{file.name}").symlink_to(file.absolute())
        try:
            return load_inventory(self.devices).board(name)
        except ConfigError as error:
            problem = error.problems[0]
            option = "--type" if problem.key.endswith(".type") else "--on"
            raise UsageError(f"{option}: {problem.message}") from None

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
        if _is_for_an_npu(info):
            return ["npu"]
        return ["cpu"] if info.facts.get("subgraph") is False else ["cpu", "npu"]

    def _usable(self, backends: list[str]) -> list[str]:
        """Those on which this one file passes `farm check`."""
        usable, refusal = [], ""
        for backend in backends:
            self._write(self.suite, self._suite(self.suite.parent, [backend]))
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
            self._write(path, content)
        self.suite, self.devices, self._new_board = suites / self.suite.name, self._own_devices, None
        return list(files)

    @staticmethod
    def _write(path: Path, content: dict[str, Any]) -> None:
        writer, text = YAML(), io.StringIO()
        writer.indent(mapping=2, sequence=4, offset=2)
        writer.width = 4096
        writer.dump(content, text)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.getvalue(), encoding="utf-8")


def _is_for_an_npu(info: ModelInfo) -> bool:
    """Whether it went through an NPU's compiler, and so has operators that no CPU knows."""
    if "subgraph" in info.facts:
        return bool(info.facts["subgraph"])
    return bool(info.target) or info.format not in ("onnx", "tflite", "gguf")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, 10_000))


def _shape(text: str) -> tuple[str, list[int]]:
    name, _, sides = text.rpartition("=")
    if not (name and re.fullmatch(r"\d{1,9}([xX,]\d{1,9})*", sides)):
        raise UsageError(f"--shape {text}: write an input's name and its sides, such as images=1x3x640x640")
    return name, [int(side) for side in re.split("[xX,]", sides)]
