"""Rockchip's rknn-toolkit2. It is a Python library, so a script of ours drives it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from farm.config.inputs import is_photo
from farm.config.preprocess import Preprocess
from farm.errors import UsageError
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Fact, Layer, Placement
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown
from farm.toolchains import rknn_driver
from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.stage import BadBuild, Stage, walk

DRIVER = "rknn_driver.py"

_LARGEST_LIST = 16 << 20

# An operator that the compiler added has no name at the end of its row.
_ROW = re.compile(
    r"\] (?P<id>\d+) +(?P<op>\S+) +\S+ +(?P<target>NPU|CPU|GPU) (?:.*? [A-Za-z]\w*:(?P<name>\S*))?"
)
_PLACES: dict[str, Placement] = {"NPU": "npu", "CPU": "cpu", "GPU": "gpu"}


class Rknn(Toolchain):
    name = "rknn"
    aliases = ("rknn-toolkit2", "rknn_toolkit2", "rockchip")
    needs = ("source",)
    takes = ("config", "calibration", "target", "tool")
    programs = ("python3",)
    package = "rknn_toolkit2"

    def recipe(self, tool: str) -> Recipe:
        assert self.build.source
        name = "out/" + PurePosixPath(self.build.output or f"{self.build.source.stem}.rknn").name
        return Recipe(self.staged(), self._command(tool, DRIVER, name), name)

    def staged(self) -> Stage:
        """The source, the calibration data, the driver, and the toolkit's calls for it to make."""
        assert self.build.source
        stage = Stage(self.build)
        # The toolkit is left to judge a source that is ONNX or TensorFlow Lite by its name alone.
        info = self.source_info() or ModelInfo(self.build.source.suffix[1:].lower())
        if info.format not in ("onnx", "tflite"):
            raise BadBuild(
                "source", f"{shown(self.build.source)} is no ONNX or TensorFlow Lite model; export one"
            )
        own = self._own_config(stage)
        load: dict[str, Any] = {"model": stage.add_source(self.build.source)}
        keeps_its_shapes = info.format == "tflite" or "dynamic_input" in own
        shapes = [] if keeps_its_shapes else [self._shape(tensor) for tensor in info.inputs]
        if shapes and shapes != [list(tensor.shape or ()) for tensor in info.inputs]:
            load |= {"inputs": [tensor.name for tensor in info.inputs], "input_size_list": shapes}
        config = self._normalising(info, shapes) | own | {"target_platform": self._target(own)}
        dataset = _staged_dataset(stage, len(info.inputs) or 1)
        build = {"do_quantization": bool(dataset), "dataset": dataset}
        steps = [("config", config), (f"load_{info.format}", load), ("build", build)]
        stage.files[rknn_driver.SETTINGS] = json.dumps(steps, indent=1).encode()
        stage.files[DRIVER] = Path(rknn_driver.__file__)
        return stage

    @property
    def _preprocess(self) -> Preprocess:
        return self.case.settings.preprocess if self.case else Preprocess()

    def _own_config(self, stage: Stage) -> dict[str, Any]:
        if not self.build.config:
            return {}
        wanted = 'it must be a JSON map of arguments for rknn.config(), such as {"optimization_level": 2}'
        try:
            config = json.loads(stage.config_text())
        except (ValueError, RecursionError) as error:
            raise BadBuild(
                "config", f"{shown(self.build.config)}:{getattr(error, 'lineno', 1)}: {wanted}"
            ) from None
        if not isinstance(config, dict):
            raise BadBuild("config", f"{shown(self.build.config)}: {wanted}")
        return config

    def _target(self, own: dict[str, Any]) -> str:
        board = self.board
        target = str(self.build.target or own.get("target_platform") or (board and board.chip) or "").lower()
        if not re.match(r"r[kv]\d", target):
            raise BadBuild(
                "target", "must name a Rockchip chip, since the board's type does not; write such as rk3588"
            )
        self._require_the_boards_chip(target)
        return target

    def _shape(self, tensor: TensorInfo) -> list[int]:
        """An input's shape, with no dynamic dimension, as the NPU needs. A dynamic batch becomes 1."""
        if given := (self.case.settings.shapes if self.case else {}).get(tensor.name):
            return list(given)
        sides = list(tensor.shape or ())
        if len(sides) == 4 and self._preprocess.size:
            sides[2:] = [side or size for side, size in zip(sides[2:], self._preprocess.size, strict=True)]
        if tensor.shape is None or None in sides[1:]:
            raise BadBuild("source", f"its input {tensor.name} has a dynamic dimension; set `shapes`")
        return [side or 1 for side in sides]

    def _normalising(self, info: ModelInfo, shapes: list[list[int]]) -> dict[str, Any]:
        """The board feeds plain pixels, so the suite's mean and std are compiled into each image input."""
        preprocess = self._preprocess
        config: dict[str, Any] = {"quant_img_RGB2BGR": True} if preprocess.order == "bgr" else {}
        if not (preprocess.mean or preprocess.std):
            return config
        axis = 1 if info.format == "onnx" else -1
        every = shapes or [[side or 1 for side in tensor.shape or ()] for tensor in info.inputs]
        inputs = [(shape[axis] if len(shape) > 1 else 1, len(shape) == 4) for shape in every] or [(3, True)]
        for key, given, neutral in (("mean_values", preprocess.mean, 0), ("std_values", preprocess.std, 1)):
            config[key] = []
            for channels, is_image in inputs:
                values = list(given if given and is_image else [neutral])
                config[key].append(values * channels if len(values) == 1 else values)
        return config

    def read(self, log: str) -> Findings:
        findings = Findings(layers=_layers(log))
        if version := re.search(r"rknn-toolkit2 version: (\S+)", log):
            findings.version = version[1]
        # A good build logs errors too, as `E RKNN:`. A step that fails logs under its own name.
        if error := re.search(r"(?m)^E ((?:config|load_\w+|build|export_rknn): .*(?:\n+ +\S.*)?)", log):
            raised = re.search(r"(?m)^[\w.]*(?:Error|Exception): (?!Traceback).*", log[error.start() :])
            findings.failure = _brief(raised[0] if raised and "Traceback" in error[1] else error[1])
        elif needed := re.search(r"'import (\w+)' failed", log):
            findings.failure = (
                f"the toolkit needs {needed[1]} for this source; install it there, or export ONNX"
            )
        places = [layer.on for layer in findings.layers]
        facts: dict[str, Fact] = {
            f"{side}_operators": places.count(side) for side in ("npu", "cpu") if places
        }
        for memory, size, unit in re.findall(
            r"Total (Internal|Weight) Memory Size: (\d{1,9}\.?\d*)([KM])B", log
        ):
            facts[f"{memory.lower()}_bytes"] = round(float(size) * (1024 if unit == "K" else 1024**2))
        findings.facts = facts
        if "npu" in places:
            findings.placement = "npu" if set(places) == {"npu"} else "partial"
        elif places and not findings.failure:
            findings.failure = "no operator would run on the NPU; use ones it supports"
        return findings


def _staged_dataset(stage: Stage, inputs: int) -> str | None:
    """The toolkit reads a list with a line for each sample, and splits its lines at spaces."""
    if not stage.build.calibration:
        return None
    lines = []
    for sample in (sample for path in stage.build.calibration for sample in _samples(path)):
        if len(sample) != inputs:
            raise BadBuild(
                "calibration",
                f"the model has {inputs} inputs, and {shown(sample[0])} is in a sample of {len(sample)}; "
                "name a .txt list with one file for each input on a line",
            )
        lines.append(
            " ".join(stage.add(file, f"data/{len(stage.files)}{file.suffix.lower()}") for file in sample)
        )
    if not lines:
        raise BadBuild("calibration", "names no photo or .npy file; add some")
    stage.files["dataset.txt"] = "".join(f"{line}\n" for line in lines).encode()
    return "dataset.txt"


def _samples(path: Path) -> Iterator[list[Path]]:
    """A folder or a file of one input each, or a list as Rockchip's examples have it."""
    if path.suffix.lower() != ".txt":
        files = [file for _, file in walk(path)] if path.is_dir() else [path]
        usable = (file for file in files if is_photo(file) or file.suffix.lower() == ".npy")
        yield from ([file] for file in usable if not file.name.startswith("."))
        return
    try:
        lines = read_text(path, _LARGEST_LIST).splitlines()
    except UsageError as error:
        raise BadBuild("calibration", str(error)) from None
    for number, line in enumerate(lines, 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield _listed(line, path, number)


def _listed(line: str, path: Path, number: int) -> list[Path]:
    """One file, whose name may hold spaces, or else one for each input."""
    names = [line] if is_file(listed_file(path.parent, line)) else line.split()
    files = [listed_file(path.parent, name) for name in names]
    for name, file in zip(names, files, strict=True):
        if not is_file(file):
            raise BadBuild(
                "calibration",
                f"{shown(path)}:{number}: '{name[:80]}' does not exist; write it relative to that file",
            )
    return files


def _brief(error: str) -> str:
    """Shorten long bracketed lists in an error message."""
    return re.sub(r"\[[^]]{100,}\]", "[...]", " ".join(error.split()))


def _layers(log: str) -> list[Layer]:
    """The layers of the last table. They have no time: it gives cycles, but no clock."""
    table = log.rpartition("Network Layer Information Table")[2].partition("Feature Tensor Information")[0]
    unknown = set(re.findall(r"No lowering found for: .*, node type = (\w+)", log))
    return [
        Layer(
            name=row["name"] or f"{row['op']} {row['id']}",
            op=row["op"],
            on=_PLACES[row["target"]],
            estimate=True,
            reason="the toolkit does not support this type of operator" if row["op"] in unknown else None,
        )
        for row in _ROW.finditer(table)
        if row["op"] not in ("InputOperator", "OutputOperator")
    ]
