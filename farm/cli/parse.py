"""`farm parse`: a saved console log through a runtime's parser."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.options import DEVICES, Devices, Json, write_json
from farm.cli.terminal import tell
from farm.errors import CaseFailure, LabError, UsageError
from farm.text import did_you_mean, printable, read_text, shown

if TYPE_CHECKING:
    from farm.config.parse import Parse
    from farm.results import Box, Latency, Layer, Prediction
    from farm.runtimes.base import Reading

_MAX_LOG_BYTES = 64 * 1024**2
_LAYERS_SHOWN = 10


def parse(
    runtime: Annotated[str, typer.Argument(metavar="RUNTIME", help="The runtime whose tool wrote the log.")],
    log: Annotated[Path, typer.Argument(metavar="LOG", help="The saved output of that tool.")],
    json: Json = None,
    case: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For `command`: the benchmark or case whose patterns read it."),
    ] = None,
    devices: Devices = DEVICES,
) -> None:
    """Read a saved console log with a runtime's parser."""
    from dataclasses import replace

    from farm.runner.metrics import cpu_share
    from farm.runtimes.common.failures import complaints, known_cause, last_lines, with_cause
    from farm.runtimes.registry import find_runtime

    parser = find_runtime(runtime)()
    if log.suffix.lower() == ".zip":
        from farm.jobs.bundle.archive import bundled_log

        text, bundled = bundled_log(log, _MAX_LOG_BYTES)
    else:
        text, bundled = read_text(log, _MAX_LOG_BYTES), None
    if case:
        reading = _with_patterns(text, *_patterns_of(case, devices))
    elif bundled and runtime == "command":
        reading = _with_patterns(text, bundled.parse, bundled.backend)
    else:
        reading = parser.parse(text)
    if text[text.rfind("\n") + 1 :].strip():
        reading.notes.append("the last line has no line end, so it may be cut short and may not be counted")
    if reading.summary and 0 in (reading.summary.typical, reading.summary.max):
        reading.samples_ms, reading.latency = [], None
        reading.warnings.append("the tool printed a time of 0 ms, which is no measurement")
    reading.metrics += cpu_share(reading.layers)
    known = known_cause(text)
    if known and known[1].blame == "lab" and not known[1].may_fall_back and reading.placement == "cpu":
        reading.warnings.append(str(known[1].error(known[0])))
    error = None
    if reason := _flaw(reading):
        reason = with_cause(reason, text)
        error = known[1].error(reason) if known else CaseFailure(reason, evidence=last_lines(reason, text))
        reading = replace(
            reading, failure=reason, samples_ms=[], latency=None, answers=[], metrics=[], layers=[]
        )
    else:
        reading.warnings += complaints(text)
    blame = (
        {"status": "error" if isinstance(error, LabError) else "failed", "advice": error.advice}
        if error
        else {}
    )
    write_json(json, _result(reading) | {"status": None, "advice": None} | blame)
    if error:
        tell("\n  ".join(filter(None, [f"{shown(log)}: {error.what}", *error.evidence, error.advice])))
        raise typer.Exit(1)
    if json != "-":
        typer.echo(printable("\n".join(f"{name:<10} {words}" for name, words in _rows(reading))))


def _with_patterns(text: str, patterns: "Parse", backend: str) -> "Reading":
    from farm.runtimes.common.patterns import read_with_patterns

    return read_with_patterns(text, patterns, warmup=None, repeat=None, backend=backend)


def _patterns_of(name: str, devices: Path) -> tuple["Parse", str]:
    from farm.runner.workspace import load_workspace

    cases = [case for case in load_workspace(devices, None).cases if case.settings.parse]
    for case in cases:
        if name in (case.benchmark, case.id) and case.settings.parse:
            return case.settings.parse, case.backend
    raise UsageError(
        f"no case '{name}' has `parse` patterns", advice=did_you_mean(name, [c.benchmark for c in cases])
    )


def _flaw(reading: "Reading") -> str | None:
    import math

    topk, boxes = _answer(reading)
    if reading.failure:
        return reading.failure
    if any(not math.isfinite(entry.score or 0) for entry in topk):
        return "the tool printed a score that is not a finite number"
    if topk or boxes is not None or reading.summary or reading.metrics or reading.layers:
        return None
    if "architecture" in reading.facts:  # the log describes a device or a model
        return None
    return "; ".join(["the log holds no timing, class, box, metric or layer", *reading.warnings])


def _answer(reading: "Reading") -> tuple[list["Prediction"], list["Box"] | None]:
    return (reading.answers[0].topk, reading.answers[0].boxes) if reading.answers else ([], None)


def _result(reading: "Reading") -> dict[str, Any]:
    topk, boxes = _answer(reading)
    return {
        "ok": reading.failure is None,
        "reason": reading.failure,
        "latency_ms": reading.summary.model_dump() if reading.summary else None,
        "samples_ms": reading.samples_ms,
        "topk": [entry.model_dump() for entry in topk],
        "boxes": [box.as_json() for box in boxes or ()],
        "metrics": {item.name: item.as_json(include={"value", "unit", "better"}) for item in reading.metrics},
        "layers": [layer.as_json() for layer in reading.layers],
        "placement": None if reading.failure else reading.placement,
        "first_inference_ms": reading.first_inference_ms,
        "load_ms": reading.load_ms,
        "versions": reading.versions,
        "facts": reading.facts,
        "notes": reading.notes,
        "warnings": reading.warnings,
    }


def _rows(reading: "Reading") -> Iterator[tuple[str, str]]:
    topk, boxes = _answer(reading)
    yield "latency", _figures(reading.summary)
    yield "placement", reading.placement
    yield from (("version", f"{name} {version}") for name, version in reading.versions.items())
    yield from (("fact", f"{name} {fact}") for name, fact in reading.facts.items())
    for metric in reading.metrics:
        yield "metric", f"{metric.name} {metric.value:g} {metric.unit}".rstrip()
    for rank, entry in enumerate(topk, 1):
        yield f"top {rank}", _class(entry)
    for box in boxes or ():
        yield "box", f"{_class(box)} at {', '.join(f'{side:g}' for side in box.box)}"
    for layer in sorted(reading.layers, key=lambda layer: -(layer.ms or 0))[:_LAYERS_SHOWN]:
        yield "layer", _layer(layer)
    if len(reading.layers) > _LAYERS_SHOWN:
        yield "", f"and {len(reading.layers) - _LAYERS_SHOWN} more layers, which --json gives"
    yield from (("note", note) for note in reading.notes)
    yield from (("warning", warning) for warning in reading.warnings)


def _figures(latency: "Latency | None") -> str:
    if latency is None:
        return "not measured"
    figures = latency.model_dump(include={"min", "max", "mean", "median"}, exclude_none=True)
    runs = f" (n={latency.n})" if latency.n else ""
    return ", ".join(f"{name} {value:g} ms" for name, value in figures.items()) + runs


def _class(entry: "Prediction | Box") -> str:
    score = None if entry.score is None else f"({entry.score:g})"
    return " ".join(str(part) for part in (entry.index, entry.label, score) if part is not None)


def _layer(layer: "Layer") -> str:
    time = None if layer.ms is None else f"{layer.ms:g} ms" + (" (estimate)" if layer.estimate else "")
    return ", ".join(filter(None, [layer.name, layer.op, f"on {layer.on}", time, layer.reason]))
