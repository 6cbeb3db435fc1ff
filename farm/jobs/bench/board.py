"""The board of `farm bench`: one of the inventory, or one that is made from an address."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from farm.config.board import Board
from farm.config.inventory import Inventory, load_inventory
from farm.errors import CaseFailure, ConfigError, UsageError
from farm.formats.info import ModelInfo
from farm.formats.vet import vet_model
from farm.runtimes.registry import find_runtime
from farm.text import did_you_mean

_WHERE = "a board's name, user@host[:port], adb:SERIAL or a serial port's path"


class BenchBoard:
    """A board that the user's inventory lacks gets an `entry`, in an inventory under `scratch`."""

    def __init__(self, model: Path, devices: Path, scratch: Path) -> None:
        self._model, self._own_devices, self._scratch = model, devices, scratch
        self._known = load_inventory(devices) if devices.exists() else Inventory()
        self.devices = devices
        self.entry: dict[str, Any] | None = None

    def find(self, on: str | None, wanted_type: str | None, info: ModelInfo) -> Board:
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
        if not is_for_an_npu(info):
            return "linux"
        self._described(name, {"type": "linux"} | link)
        fitting = []
        for type_name in dict.fromkeys(load_inventory(self.devices).type_names.values()):
            try:
                board = self._described(name, {"type": type_name} | link)
                if board.chip and info.format in find_runtime(board.runtime or "").formats:
                    vet_model(self._model, board)
                    fitting.append(type_name)
            except (CaseFailure, UsageError):
                continue
        return next(
            (fit for fit in fitting if fit == (info.target or "").lower()), next(iter(fitting), "linux")
        )

    def _described(self, name: str, keys: dict[str, Any]) -> Board:
        """A board that is in no inventory yet. It may be of a type that the user's inventory defines."""
        name = next(free for free in _numbered(name) if free not in self._known.boards)
        self.entry, self.devices = {"boards": {name: keys}}, self._scratch / "devices"
        write_yaml(self.devices / "bench.yaml", self.entry)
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


def write_yaml(path: Path, content: dict[str, Any]) -> None:
    writer, text = YAML(), io.StringIO()
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.width = 4096
    writer.dump(content, text)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.getvalue(), encoding="utf-8")


def is_for_an_npu(info: ModelInfo) -> bool:
    """Whether it went through an NPU's compiler, and so has operators that no CPU knows."""
    if "subgraph" in info.facts:
        return bool(info.facts["subgraph"])
    return bool(info.target) or info.format not in ("onnx", "tflite", "gguf")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, 10_000))
