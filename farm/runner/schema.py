"""JSON Schemas of the two file kinds, made from the models that validate them."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema
from ruamel.yaml import YAML

from farm.config.board import Board, BoardType
from farm.config.board_types import built_in_types
from farm.config.fields import Many, Section, Text
from farm.config.suite import AcceptanceLimits, Settings, Target
from farm.runtimes.registry import BUILT_IN_RUNTIMES, find_runtime
from farm.tasks.registry import BUILT_IN_TASKS, built_in_task

KINDS = ("inventory", "suite")


class InventoryFile(Section):
    """Boards, and how to reach them."""

    boards: dict[str, Board] | None = None
    types: dict[str, BoardType] | None = None


class Benchmark(Settings):
    """Its keys hold for all its targets, which may override them."""

    targets: Many[Target | Text]


class SuiteDocument(Section):
    """Benchmarks, and the boards to run them on."""

    benchmarks: dict[str, Benchmark] = Field(default_factory=dict)
    acceptance: AcceptanceLimits | None = None


def json_schema(kind: str) -> dict[str, Any]:
    schema = InventoryFile.model_json_schema() if kind == "inventory" else _suite_schema()
    for name, definition in schema["$defs"].items():
        _describe(name, definition)
        # A benchmark and its target each give a part of these maps, so neither need be whole.
        if name not in ("Board", "Benchmark", "Target"):
            for form in definition.get("anyOf", [definition]):
                form.pop("required", None)
        for form in definition.get("anyOf", [definition]):
            form.get("properties", {}).get("runtime", {})["examples"] = list(BUILT_IN_RUNTIMES)
    if kind == "inventory":
        schema["$defs"]["Board"]["properties"]["type"]["examples"] = sorted(built_in_types())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": {r"^(x-|\.)": {}},
    }


@cache
def key_meanings() -> dict[str, dict[str, str]]:
    """What each key means, by the name of the class that declares it."""
    files = sorted(Path(__file__).parent.parent.glob("config/keys/*.yaml"))
    return {name: keys for file in files for name, keys in YAML(typ="safe").load(file).items()}


@cache
def sections() -> dict[str, type[BaseModel]]:
    """Every built-in class of keys, by its name."""
    waiting: list[type[BaseModel]] = [Section, *(find_runtime(name).Options for name in BUILT_IN_RUNTIMES)]
    waiting += [keys for task in map(built_in_task, BUILT_IN_TASKS) for keys in (task.Expect, task.Options)]
    found = {}
    while waiting:
        model = waiting.pop()
        found[model.__name__] = model
        waiting += model.__subclasses__()
    return found


def _describe(name: str, definition: dict[str, Any]) -> None:
    declaring = [base.__name__ for base in sections()[name].__mro__]
    if name == "Expect":
        declaring += [base.__name__ for task in BUILT_IN_TASKS for base in built_in_task(task).Expect.__mro__]
    for form in definition.get("anyOf", [definition]):
        for key, entry in form.get("properties", {}).items():
            meanings = (key_meanings().get(base, {}).get(key) for base in declaring)
            if meaning := next(filter(None, meanings), None):
                entry["description"] = re.sub(
                    r"\[([^\]]+)\]\([^)]+\)", r"\1", meaning
                )  # without the manual's links


def _suite_schema() -> dict[str, Any]:
    """With the `options` of each built-in runtime, and the `expect` keys of each built-in task."""
    options = {name: find_runtime(name).Options for name in BUILT_IN_RUNTIMES}
    models: list[type[BaseModel]] = [SuiteDocument, *dict.fromkeys(options.values())]
    expects = [keys for name in BUILT_IN_TASKS if (keys := built_in_task(name).Expect).model_fields]
    references, whole = models_json_schema([(model, "validation") for model in (*models, *expects)])
    definitions = whole["$defs"]
    definitions["Expect"]["additionalProperties"] = False
    for keys in dict.fromkeys(expects):
        definitions["Expect"]["properties"] |= definitions.pop(keys.__name__)["properties"]
    of_runtime = {name: references[model, "validation"] for name, model in options.items()}
    definitions["Target"]["allOf"] = [
        {
            "if": {"properties": {"runtime": {"const": name}}, "required": ["runtime"]},
            "then": {"properties": {"options": reference}},
        }
        for name, reference in of_runtime.items()
    ]
    # Where the runtime comes from the board or another package, every key is offered and none refused.
    offered = [*(references[model, "validation"] for model in models[1:]), {}]
    for section in ("Benchmark", "Target"):
        definitions[section]["properties"]["options"]["anyOf"] = offered
        definitions[section]["properties"]["task"]["examples"] = sorted(BUILT_IN_TASKS)
    return {**definitions.pop("SuiteDocument"), "$defs": definitions}
