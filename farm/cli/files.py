"""The commands for a workspace's files: `init`, `check` and `schema`."""

import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.options import DEVICES, Devices, Json, Suites, write_json
from farm.cli.terminal import tell, warn
from farm.text import printable, shown


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Default: this folder.")] = Path(),
) -> None:
    """Write a starter workspace. Never overwrites."""
    from farm.demo.starter import write_starter

    for path, written in write_starter(folder):
        print(f"{'wrote' if written else 'kept '} {shown(path)}")
    enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"\nNext: `{enter}farm run`. Then enable a board in devices/, and try it with `farm doctor`.")


def check(suites: Suites = None, devices: Devices = DEVICES, json: Json = None) -> None:
    """Validate the files and print the case ids. Touches no board."""
    from farm.runner.workspace import load_workspace

    workspace = load_workspace(devices, suites)
    cases = workspace.cases
    for warning in workspace.warnings:
        warn(warning)
    fields = ("id", "benchmark", "backend", "runtime")
    listed = [{name: getattr(case, name) for name in fields} | {"board": case.board.name} for case in cases]
    write_json(json, {"cases": listed, "warnings": workspace.warnings})
    if json != "-":
        sys.stdout.writelines(f"{printable(case.id)}\n" for case in cases)
    if not cases:
        tell("The files are valid, but no target matches an enabled board.")


class FileKind(StrEnum):
    inventory = "inventory"
    suite = "suite"


def schema(kind: Annotated[FileKind, typer.Argument(metavar="inventory|suite")]) -> None:
    """Print a JSON Schema, for completion in editors."""
    from farm.runner.schema import json_schema

    write_json("-", json_schema(kind.value))
