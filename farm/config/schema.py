"""JSON Schemas of the two file kinds, made from the models that validate them."""

from typing import Any

from pydantic import Field

from farm.config.board import Board, BoardType
from farm.config.board_types import built_in_types
from farm.config.fields import Many, Section, Text
from farm.config.suite import AcceptanceLimits, Settings, Target

KINDS = ("inventory", "suite")


class Inventory(Section):
    """Boards, and how to reach them."""

    boards: dict[str, Board] | None = None
    types: dict[str, BoardType] | None = None


class Benchmark(Settings):
    """Its keys hold for all its targets, which may override them."""

    targets: Many[Target | Text]


class Suite(Section):
    """Benchmarks, and the boards to run them on."""

    benchmarks: dict[str, Benchmark] = Field(default_factory=dict)
    acceptance: AcceptanceLimits | None = None


def json_schema(kind: str) -> dict[str, Any]:
    schema = (Inventory if kind == "inventory" else Suite).model_json_schema()
    for name, definition in schema["$defs"].items():
        # A benchmark and its target each give a part of these maps, so neither need be whole.
        if name not in ("Board", "Benchmark", "Target"):
            for form in definition.get("anyOf", [definition]):
                form.pop("required", None)
    if kind == "inventory":
        schema["$defs"]["Board"]["properties"]["type"]["examples"] = sorted(built_in_types())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": {r"^(x-|\.)": {}},
    }
