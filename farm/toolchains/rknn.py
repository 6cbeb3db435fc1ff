"""Rockchip's rknn-toolkit2. It is a Python library, so a script of ours drives it."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from farm.config.preprocess import Preprocess
from farm.formats.info import ModelInfo, TensorInfo
from farm.text import shown
from farm.toolchains import rknn_driver
from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.rknn_calibration import staged_dataset
from farm.toolchains.rknn_log import read_log
from farm.toolchains.stage import BadBuild, Stage

DRIVER = "rknn_driver.py"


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
        dataset = staged_dataset(stage, len(info.inputs) or 1)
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
        """The NPU needs every side fixed. An open batch is 1."""
        if given := (self.case.settings.shapes if self.case else {}).get(tensor.name):
            return list(given)
        sides = list(tensor.shape or ())
        if len(sides) == 4 and self._preprocess.size:
            sides[2:] = [side or size for side, size in zip(sides[2:], self._preprocess.size, strict=True)]
        if tensor.shape is None or None in sides[1:]:
            raise BadBuild("source", f"its input {tensor.name} has an open side; give the benchmark `shapes`")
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
        return read_log(log)
