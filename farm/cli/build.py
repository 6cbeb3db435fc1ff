"""`farm build`: compiles models on this computer, with no board."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from farm.cli.options import DEVICES, REPORTS, Devices, Json, Out, Suites, write_json
from farm.cli.terminal import tell
from farm.errors import CaseFailure, LabError
from farm.signals import awaited, unwind_when_stopped
from farm.text import printable, shown

if TYPE_CHECKING:
    from farm.config.case import Case
    from farm.toolchains.build import Built

_MOST_OPERATORS = 20


def build(suites: Suites = None, devices: Devices = DEVICES, out: Out = REPORTS, json: Json = None) -> None:
    """Compile the model of each target that has a build key. Touches no board."""
    from farm.runner.workspace import load_workspace

    unwind_when_stopped()
    cases = load_workspace(devices, suites).cases
    results = []
    for case in cases:
        if case.settings.build and case.settings.skip is None:
            results.append(result := _build_one(case, out / "builds"))
            typer.echo(printable(_build_lines(result)), err=json == "-")
    write_json(json, {"builds": results})
    if not results:
        tell("Nothing was built: no target on an enabled board has a `build` key.")
    statuses = {result["status"] for result in results}
    raise typer.Exit(1 if "failed" in statuses else 3 if "error" in statuses or not results else 0)


def _build_one(case: "Case", cache: Path) -> dict[str, Any]:
    from dataclasses import asdict, fields

    from farm.formats.vet import vet_model
    from farm.runtimes.registry import find_runtime
    from farm.toolchains.build import BuildFailure, Built
    from farm.toolchains.registry import toolchain_name

    assert case.settings.build
    result: dict[str, Any] = {"id": case.id, "toolchain": toolchain_name(case.settings.build), "reason": None}
    result |= dict.fromkeys(field.name for field in fields(Built))
    try:
        built = _build_interruptibly(case, cache)
        result |= asdict(built) | {"layers": [layer.model_dump() for layer in built.layers]}
        vet_model(built.model, case.board, find_runtime(case.runtime).formats)
    except BuildFailure as failure:
        return result | {"status": "failed", "reason": str(failure), "log": failure.log}
    except (CaseFailure, LabError) as error:
        return result | {"status": "error" if isinstance(error, LabError) else "failed", "reason": str(error)}
    return result | {"status": "cached" if built.cached else "built"}


def _build_interruptibly(case: "Case", cache: Path) -> "Built":
    """On a thread: an interrupt that landed while the compiler was being started would leave it running."""
    import threading
    from concurrent.futures import ThreadPoolExecutor

    from farm.toolchains.build import build_model

    cancel = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            return awaited(pool.submit(build_model, case, cache, cancel=cancel))
        finally:
            cancel.set()


def _build_lines(result: dict[str, Any]) -> str:
    from farm.results import Layer
    from farm.toolchains.base import cpu_operators

    told = {key: result[key] for key in ("version", "placement")} | (result["facts"] or {})
    details = ", ".join(f"{key} {value}" for key, value in told.items() if value is not None)
    line = f"{result['status']:<6}  {result['id']}  {result['reason'] or shown(result['model'])}"
    on_cpu = cpu_operators(Layer(**layer) for layer in result["layers"] or ())
    lines = [line, details, *(f"on the CPU: {text}" for text in on_cpu[:_MOST_OPERATORS])]
    if len(on_cpu) > _MOST_OPERATORS:
        lines.append(f"and {len(on_cpu) - _MOST_OPERATORS} more on the CPU; --json lists them all")
    lines += [f"warning: {text}" for text in result["warnings"] or ()]
    return "\n        ".join(filter(None, lines))
