"""Lists what programs may rely on. `python tests/support/surface.py` prints it, to pin a release."""

import contextlib
import dataclasses
import inspect
import io
import json
import shutil
import tempfile
from pathlib import Path

import typer.main
from pydantic import BaseModel

import farm
import farm.runtimes
import farm.tasks
from farm.cli import application, main
from farm.plugin.board import BoardHandle
from farm.results import Run
from farm.runner.schema import KINDS, json_schema

ROOT = Path(__file__).parents[2]
JOB_MEMBERS = (
    "model inputs warmup repeat threads backend options timed "
    "tensor photo deploy tool run output_folder outputs samples feeds info profile"
)
RUNTIME_MEMBERS = "run parse backends needs_model Options check formats tasks metrics profiles"
TASK_MEMBERS = "Options options decode checks details score changed"
LOG = "Repeat 10 times, avg time 1.00 ms, max_time 1.10 ms, min_time 0.90 ms\nscore: 0.9, index: 1\n"


def surface():
    """Lists of names, by what they belong to."""
    return _commands() | _files() | _python() | _outputs()


def _commands():
    commands = typer.main.get_command(application()).commands
    return {
        f"farm {name}": [word for p in command.params for word in p.opts]
        for name, command in commands.items()
    }


def _keys(schema, node, above=""):
    """Every dotted key that a JSON Schema allows."""
    if not isinstance(node, dict) or above.count(".jump") > 1:
        return
    if "$ref" in node:
        yield from _keys(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], above)
    for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        yield from _keys(schema, inner, above)
    for name, inner in node.get("properties", {}).items():
        yield f"{above}.{name}"[1:]
        yield from _keys(schema, inner, f"{above}.{name}")


def _files():
    schemas = {kind: json_schema(kind) for kind in KINDS} | {"result": Run.model_json_schema()}
    return {f"{kind} keys": sorted(set(_keys(schema, schema))) for kind, schema in schemas.items()}


def _parameters(function):
    """With their places, so that a call by position is pinned too."""
    found = inspect.signature(function).parameters.values()
    return [p.name if p.kind == p.KEYWORD_ONLY else f"{at} {p.name}" for at, p in enumerate(found)]


def _python():
    runtimes = farm.runtimes
    names = {"farm": farm.__all__, "farm.runtimes": runtimes.__all__, "farm.tasks": farm.tasks.__all__}
    names |= {
        f"farm.{name}()": _parameters(getattr(farm, name)) for name in ("judge_latency", "load_results")
    }
    names |= {f"board.{name}()": _parameters(getattr(BoardHandle, name)) for name in ("run", "push", "pull")}
    records = ("Answer", "Reading", "Tensor", "Latency", "Prediction", "Box", "Layer", "Metric")
    kinds = {name: getattr(runtimes, name) for name in records} | {"Check": farm.tasks.Check}
    for name, kind in kinds.items():
        names[f"{name}()"] = list(kind.model_fields) if issubclass(kind, BaseModel) else _parameters(kind)
    job = {*dir(runtimes.Job), *(field.name for field in dataclasses.fields(runtimes.Job))}
    names["Job"] = [name for name in JOB_MEMBERS.split() if name in job]
    names |= {
        f"Job.{name}()": _parameters(getattr(runtimes.Job, name))
        for name in ("tensor", "photo", "deploy", "tool", "run", "feeds")
    }
    names["Task"] = [name for name in TASK_MEMBERS.split() if hasattr(farm.tasks.Task, name)]
    return names | {"Runtime": [name for name in RUNTIME_MEMBERS.split() if hasattr(runtimes.Runtime, name)]}


def _printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))
    return printed.getvalue()


def _paths(value, above=""):
    if isinstance(value, dict):
        return {
            path for key, item in value.items() for path in (above + key, *_paths(item, f"{above}{key}."))
        }
    return {path for item in value for path in _paths(item, above)} if isinstance(value, list) else set()


def _outputs():
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(ROOT / "tests/stored/format-1", workspace := Path(scratch, "w"))
        (workspace / "log").write_text(LOG)
        asked = {
            "check": [],
            "status": [],
            "history": ["net"],
            "report": [],
            "baseline": ["net", "--why", "test"],
            "parse": ["ax_sample", "log"],
            "inspect": [ROOT / "suites/models/colour.onnx"],
        }
        with contextlib.chdir(workspace):
            found = {
                f"farm {name} --json": sorted(_paths(json.loads(_printed(name, *more, "--json", "-"))))
                for name, more in asked.items()
            }
            columns = _printed("export").partition("\n")[0].split(",")
            table = list(farm.load_results("reports").columns)
    numbered = {"CSV": columns, "load_results": table}
    return found | {
        f"{name} columns": [f"{at} {title}" for at, title in enumerate(titles)]
        for name, titles in numbered.items()
    }


if __name__ == "__main__":
    print(
        "{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(names)}" for key, names in surface().items())
        + "\n}"
    )
