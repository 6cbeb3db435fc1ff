"""Which task a case has, and finding one by name, importing only that one."""

from functools import cache
from importlib import import_module
from typing import Any

from farm.config.suite import Settings
from farm.errors import UsageError
from farm.formats.info import ModelInfo
from farm.tasks.base import Answer, Task
from farm.text import did_you_mean

_BUILT_IN = {"classify": "classification.task:Classification"}


@cache
def find_task(name: str) -> type[Task[Any]]:
    if name not in _BUILT_IN:
        raise UsageError(f"unknown task '{name}'; {did_you_mean(name, _BUILT_IN)}")
    module, class_name = _BUILT_IN[name].split(":")
    built_in: type[Task[Any]] = getattr(import_module(f"farm.tasks.{module}"), class_name)
    return built_in


def task_name(settings: Settings, model: ModelInfo | None = None, answer: Answer | None = None) -> str:
    """Where the suite leaves it open, the model decides, and then the tool's first answer."""
    return settings.task or "classify"
