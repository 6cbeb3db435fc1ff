"""Which task a case has, and finding one by name, importing only that one."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from farm.config.suite import Settings
from farm.errors import UsageError
from farm.formats.info import ModelInfo
from farm.host.plugins import load_installed
from farm.tasks.base import Answer, Task
from farm.tensors.shapes import long_sides

ENTRY_POINT_GROUP = "farm.tasks"

_BUILT_IN = {
    "classify": "classification.task:Classification",
    "detect": "detection.task:Detection",
    "tensor": "tensor:TensorTask",
}


@cache
def find_task(name: str) -> type[Task[Any]]:
    if name not in _BUILT_IN:
        return _find_installed(name)
    module, class_name = _BUILT_IN[name].split(":")
    built_in: type[Task[Any]] = getattr(import_module(f"farm.tasks.{module}"), class_name)
    return built_in


def _find_installed(name: str) -> type[Task[Any]]:
    loaded, about = load_installed(ENTRY_POINT_GROUP, "task", name, _BUILT_IN)
    if not (isinstance(loaded, type) and issubclass(loaded, Task)) or loaded.__abstractmethods__:
        raise UsageError(f"{about} must be a subclass of farm.tasks.Task, with a `decode` method")
    return loaded


def task_name(settings: Settings, model: ModelInfo | None = None, answer: Answer | None = None) -> str:
    """Where the suite leaves it open, the model decides, and then the tool's first answer."""
    if settings.task:
        return settings.task
    expect, answer = settings.expect, answer or Answer()
    if _speaks_of_boxes(settings):
        return "detect"
    if answer.boxes is not None and not (answer.topk or expect.top1 or expect.in_top5):
        return "detect"
    if _speaks_of_classes(settings) or answer.topk:
        return "classify"
    shapes: list[Sequence[int | None] | None] = [tensor.shape for tensor in answer.outputs[:1]]
    shapes += [info.shape for info in model.outputs[:1]] if model else []
    shape = next((shape for shape in shapes if shape is not None), None)
    return "classify" if shape is None or long_sides(shape) == 1 else "tensor"


def _speaks_of_boxes(settings: Settings) -> bool:
    accuracy = settings.expect.accuracy
    wants_map = accuracy and (accuracy.images or accuracy.dataset.suffix.lower() == ".json")
    prints_boxes = settings.parse and settings.parse.box
    return bool(settings.detect or settings.expect.objects or wants_map or prints_boxes)


def _speaks_of_classes(settings: Settings) -> bool:
    expect = settings.expect
    keys = {"label_offset", "softmax", "output"} & settings.model_fields_set
    prints_classes = settings.parse and settings.parse.topk
    return bool(keys or expect.top1 or expect.in_top5 or expect.accuracy or settings.labels or prints_classes)
