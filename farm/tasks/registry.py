"""Finds a task by name, and decides which task a case has.

A built-in task is a folder here whose task.py defines it. A plug-in of the same name wins.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from farm.config.suite import Settings
from farm.errors import UsageError
from farm.formats.info import ModelInfo
from farm.host.plugins import load_by_name
from farm.tasks.base import Task, TensorTask
from farm.tasks.values import Answer, Quality
from farm.tensors.shapes import long_sides

ENTRY_POINT_GROUP = "farm.tasks"
BUILT_IN_TASKS = (*sorted(file.parent.name for file in Path(__file__).parent.glob("*/task.py")), "tensor")


@cache
def find_task(name: str) -> type[Task[Any]]:
    loaded, about = load_by_name(ENTRY_POINT_GROUP, "task", name, BUILT_IN_TASKS, built_in_task)
    if not (isinstance(loaded, type) and issubclass(loaded, Task)) or loaded.__abstractmethods__:
        raise UsageError(f"{about} must be a subclass of farm.tasks.Task, with a `decode` method")
    return loaded


def built_in_task(name: str) -> type[Task[Any]]:
    if name == "tensor":
        return TensorTask
    module = import_module(f"farm.tasks.{name}.task")
    own = (item for item in vars(module).values() if getattr(item, "__module__", None) == module.__name__)
    return next(item for item in own if isinstance(item, type) and issubclass(item, Task))


def stored_task(name: str) -> type[Task[Any]]:
    """The task of a stored case. If its plug-in is gone, its outputs are plain tensors."""
    try:
        return find_task(name)
    except UsageError:
        return TensorTask


@cache
def task_metric(name: str) -> Quality | None:
    """The metric of this name that a built-in task declares."""
    declared = (built_in_task(task).metrics.get(name) for task in BUILT_IN_TASKS)
    return next(filter(None, declared), None)


def owner_of(key: str) -> str | None:
    """The built-in task that has this key of `expect`."""
    return next((name for name in BUILT_IN_TASKS if key in built_in_task(name).Expect.model_fields), None)


def task_name(settings: Settings, model: ModelInfo | None = None, answer: Answer | None = None) -> str:
    """Where the suite leaves it open, the model decides, and then the tool's first answer."""
    if settings.task:
        return settings.task
    accuracy, parse, answer = settings.expect.accuracy, settings.parse, answer or Answer()
    if settings.detect or (parse and parse.box):
        return "detect"
    if owner := next(filter(None, map(owner_of, settings.expect.of_tasks)), None):
        return owner
    own_set = accuracy and not accuracy.function
    if (accuracy and own_set and accuracy.has_boxes) or (answer.boxes is not None and not answer.topk):
        return "detect"
    class_keys = {"label_offset", "softmax", "output"} & settings.model_fields_set
    if class_keys or own_set or settings.labels or (parse and parse.topk) or answer.topk:
        return "classify"
    if max(len(answer.outputs), len(model.outputs) if model else 0) > 1:
        return "tensor"
    shapes: list[Sequence[int | None] | None] = [tensor.shape for tensor in answer.outputs[:1]]
    shapes += [info.shape for info in model.outputs[:1]] if model else []
    shape = next((shape for shape in shapes if shape is not None), None)
    return "classify" if shape is None or long_sides(shape) == 1 else "tensor"


def expectations(settings: Settings, folder: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Each key of `expect` that is a map by input name, with that map."""
    if written := settings.expect.of_tasks:
        own = find_task(task_name(settings)).Expect.model_validate(written, context={"folder": folder})
        yield from ((key, by_input) for key, by_input in own if by_input is not None)
    if settings.expect.score:
        yield "score", settings.expect.score
