"""The inventory and the suite that `farm bench` makes from its arguments."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from farm.config.board import Board
from farm.config.case import Case
from farm.config.inventory import Inventory, load_inventory
from farm.errors import CaseFailure, ConfigError, UsageError
from farm.formats.info import ModelInfo
from farm.formats.inspect import inspect_model
from farm.formats.vet import vet_model
from farm.runner.workspace import load_workspace
from farm.runtimes.registry import BUILT_IN_RUNTIMES, find_runtime
from farm.tasks.registry import find_task, task_name
from farm.text import did_you_mean, shown

_OPTIONS = {
    "expect.accuracy": "--dataset",
    "labels": "--labels",
    "preprocess.mean": "--mean",
    "preprocess.std": "--std",
    "detect.decoder": "--decoder",
}
_WHERE = "a board's name, user@host[:port], adb:SERIAL or a serial port's path"


class BenchRequest(NamedTuple):
    models: Sequence[Path]
    on: Sequence[str] = ()
    type: str | None = None
    inputs: Sequence[Path] = ()
    backend: str | None = None
    shapes: Sequence[str] = ()
    threads: Sequence[int] = ()
    dataset: Path | None = None
    labels: Path | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    decoder: str | None = None


class BenchFiles:
    """Puts each model on each board that can run it, in a workspace under `scratch`.

    `left_out` says why the other pairs have no case. A model or a board with no case at all is a mistake.
    """

    def __init__(self, request: BenchRequest, devices: Path, scratch: Path) -> None:
        self._request, self._scratch, self._own_devices = request, scratch, devices
        self._known = load_inventory(devices) if devices.exists() else Inventory()
        self._new_boards: dict[str, dict[str, str]] = {}
        try:
            self._infos = {model: inspect_model(model) for model in request.models}
        except CaseFailure as failure:
            raise UsageError(str(failure)) from None
        self._models: dict[str, Path] = {}  # by the name of their benchmark
        for model in self._infos:
            name = re.sub(r"[^\w.-]+", "_", model.stem).strip("._") or "model"
            self._models[_unused(name, self._models)] = model
        name = "bench" if len(self._models) > 1 else next(iter(self._models))
        self.devices, self.suite = devices, scratch / "suites" / f"{name}.yaml"
        boards = {board.name: board for board in map(self._board, dict.fromkeys(request.on or ["host"]))}
        self._targets: dict[str, list[dict[str, Any]]] = {name: [] for name in self._models}
        refusals: dict[tuple[str, str], UsageError] = {}
        for name in self._models:
            for board in boards.values():
                try:
                    self._targets[name].append(self._target(name, board))
                except (CaseFailure, UsageError) as error:
                    refusals[name, board.name] = UsageError(str(error))
        for (name, on), refusal in refusals.items():
            if not self._targets[name] or all((other, on) in refusals for other in self._models):
                raise refusal
        self.left_out = [f"{name} was not run on {on}: {why}" for (name, on), why in refusals.items()]
        _write_yaml(self.suite, self._suite(self._targets))

    def _board(self, on: str) -> Board:
        wanted = self._request.type
        if on in self._known.boards:
            board = self._known.board(on)
            is_only_known = set(self._request.on) <= self._known.boards.keys()
            if wanted and is_only_known and self._known.type_named(wanted) != board.type:
                raise UsageError(f"--type {wanted}: in the inventory, {on} is a {board.type}; drop --type")
            return board
        if on == "host":
            wanted = None if self._request.on[1:] else wanted  # it is then the type of the others
            for board in self._known.boards.values():
                if board.enabled and (board.built_on, board.link, wanted) == ("host", "local", None):
                    return board
            return self._described(
                _unused(on, self._known.boards), {"type": wanted or on, "transport": "local"}
            )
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
        name = _unused(name, [*self._known.boards, *self._new_boards])
        board = self._described(name, {"type": wanted or "linux"} | link)
        return board if wanted else self._of_a_models_type(name, link)

    def _of_a_models_type(self, name: str, link: dict[str, str]) -> Board:
        """The first model that was compiled for one chip names the board's type."""
        for model, info in self._infos.items():
            types = load_inventory(self.devices).type_names.values() if _is_for_an_npu(info) else ()
            target = (info.target or "").lower()
            for type_name in sorted(dict.fromkeys(types), key=target.__ne__):
                with suppress(CaseFailure, UsageError):
                    board = self._described(name, {"type": type_name} | link)
                    if board.chip and info.format in find_runtime(board.runtime or "").formats:
                        vet_model(model, board)
                        return board
            self._described(name, {"type": "linux"} | link)
        return load_inventory(self.devices).board(name)

    def _described(self, name: str, keys: dict[str, str]) -> Board:
        """A board that is in no inventory yet. It may be of a type that the user's inventory defines."""
        self._new_boards[name], self.devices = keys, self._scratch / "devices"
        _write_yaml(self.devices / "bench.yaml", {"boards": self._new_boards})
        own = self.devices / ("own" if self._own_devices.is_dir() else "own.yaml")
        if self._own_devices.exists() and not own.exists():
            own.symlink_to(self._own_devices.absolute())
        try:
            return load_inventory(self.devices).board(name)
        except ConfigError as error:
            problem = error.problems[0]
            option = "--type" if problem.key.endswith(".type") else "--on"
            raise UsageError(f"{option}: {problem.message}") from None

    def _target(self, name: str, board: Board) -> dict[str, Any]:
        """With each backend on which this one file passes `farm check`."""
        model, asked = self._models[name], self._request.backend
        runtime = _runtime(model, self._infos[model], board)
        target, usable, refusal = {"board": board.name, "runtime": runtime}, [], ""
        for backend in [asked] if asked else _backends(self._infos[model], board, runtime):
            _write_yaml(self.suite, self._suite({name: [target | {"backend": backend}]}))
            try:
                for case in load_workspace(self.devices, [self.suite]).cases[:1]:
                    _require_scorable(case, self._infos[model])
                usable.append(backend)
            except ConfigError as error:
                key = error.problems[0].key.removeprefix(f"benchmarks.{name}.")
                if option := next((o for own, o in _OPTIONS.items() if key.startswith(own)), None):
                    said = error.problems[0].message.removesuffix("; paths are relative to this file")
                    raise UsageError(f"{option}: {said}") from None
                refusal = f"{key}: {error.problems[0].message}"
        if not usable:
            raise UsageError(
                f"{runtime} cannot run {shown(model)} on {board.name} as it is: {refusal}. "
                "A suite can set what `farm bench` cannot; `farm init` writes examples"
            )
        return {**target, "backend": usable}

    def _suite(
        self, targets: dict[str, list[dict[str, Any]]], saved_in: Path | None = None
    ) -> dict[str, Any]:
        def written(path: Path) -> str:
            is_near = saved_in and path.absolute().is_relative_to(Path.cwd())
            return os.path.relpath(path, saved_in) if is_near else str(path.absolute())

        request, benchmarks = self._request, {}
        threads = sorted(set(request.threads))
        for name, own in targets.items():
            keys = {
                "model": written(self._models[name]),
                "inputs": list(map(written, request.inputs)),
                "labels": request.labels and written(request.labels),
                "preprocess": _preprocess(request),
                "expect": request.dataset and {"accuracy": {"dataset": written(request.dataset)}},
                "detect": request.decoder and {"decoder": request.decoder},
                "shapes": self._shapes(self._models[name]),
                **({"sweep": {"threads": list(threads)}} if threads[1:] else {"threads": sum(threads)}),
                "targets": own,
            }
            benchmarks[name] = {key: value for key, value in keys.items() if value}
        return {"benchmarks": benchmarks}

    def _shapes(self, model: Path) -> dict[str, list[int]]:
        """Those of its own inputs. One that no model has is left for the suite's check to refuse."""
        names = {model: {tensor.name for tensor in info.inputs} for model, info in self._infos.items()}
        of_others = set().union(*names.values()) - names[model]
        return {name: sides for name, sides in map(_shape, self._request.shapes) if name not in of_others}

    def save(self, suites: Path) -> list[Path]:
        """Write the files into the workspace, and run from there. Nothing is overwritten."""
        files, own = {suites / self.suite.name: self._suite(self._targets, suites)}, self._own_devices
        if self._new_boards and own.is_file():
            raise UsageError(f"--save: {shown(own)} is one file; add the board to it, or name a folder")
        files |= {own / f"{name}.yaml": {"boards": {name: keys}} for name, keys in self._new_boards.items()}
        if taken := next(filter(Path.exists, files), None):
            raise UsageError(f"--save: {shown(taken)} exists; add this model to it, or move it away")
        for path, content in files.items():
            _write_yaml(path, content)
        self.suite, self.devices = suites / self.suite.name, own
        return list(files)


def _unused(name: str, taken: Collection[str]) -> str:
    names = (f"{name}-{number}" if number > 1 else name for number in count(1))
    return next(free for free in names if free not in taken)


def _backends(info: ModelInfo, board: Board, runtime: str) -> list[str]:
    usual = board.backend if runtime == board.runtime else "cpu"
    if info.facts.get("subgraph") is False:
        return ["cpu"]
    return [usual] if _is_for_an_npu(info) else list(dict.fromkeys(["cpu", usual]))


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


def knows_scaling(case: Case, info: ModelInfo | None) -> bool:
    """Without `mean` or `std`, a photo is fed as raw pixels, which only an 8-bit input expects."""
    recipe, first = case.settings.preprocess, info.inputs[:1] if info else []
    return bool(recipe.mean or recipe.std) or any(one.dtype in ("uint8", "int8") for one in first)


def _require_scorable(case: Case, info: ModelInfo) -> None:
    if not (accuracy := case.settings.expect.accuracy):
        return
    if accuracy.has_boxes and not case.settings.detect:
        raise UsageError(
            "--dataset: a set of boxes needs --decoder", advice="name one, such as yolov8 or ssd"
        )
    task = find_task(task_name(case.settings, info))(case, info)
    # A score from wrongly scaled photos would be plotted as the model's.
    if not knows_scaling(case, info) and any(sample.photo for sample in task.scorer(accuracy).samples):
        raise UsageError(
            f"--dataset: {case.benchmark} does not say how its photos are scaled",
            advice="give --std, and any --mean; --std 255 feeds 0 to 1, and --std 1 plain pixels",
        )


def _preprocess(request: BenchRequest) -> dict[str, Any]:
    scaling = {"mean": request.mean, "std": request.std}
    numbers = {key: list(figures) for key, figures in scaling.items() if figures}
    # A YOLO is trained on padded photos, and loses mAP on stretched ones.
    return numbers | ({"letterbox": 114} if (request.decoder or "").lower().startswith("yolo") else {})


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
