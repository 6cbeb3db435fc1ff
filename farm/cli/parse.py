"""`farm parse`: a saved console log through a runtime's parser."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from farm.cli.options import Json, write_json

if TYPE_CHECKING:
    from farm.results import Latency, Prediction

_MAX_LOG_BYTES = 64 * 1024**2


def parse(
    runtime: Annotated[str, typer.Argument(help="The runtime whose tool wrote the log.")],
    log: Annotated[Path, typer.Argument(help="The saved output of that tool.")],
    json: Json = None,
) -> None:
    """Read a saved console log with a runtime's parser."""
    import math

    from farm.runtimes.registry import find_runtime
    from farm.text import printable, read_text, shown

    parser = find_runtime(runtime)()
    text = read_text(log, _MAX_LOG_BYTES)
    reading = parser.parse(text)
    if text[text.rfind("\n") + 1 :].strip():
        reading.notes.append("the last line has no line end, so it may be cut short and may not be counted")
    topk = reading.answers[0].topk if reading.answers else []
    reason = reading.failure
    if any(not math.isfinite(entry.score or 0) for entry in topk):
        reason = "the tool printed a score that is not a finite number"
    elif not (reason or topk or reading.summary):
        reason = "the log holds no timing and no class"
    latency, samples, topk = (None, [], []) if reason else (reading.summary, reading.samples_ms, topk)
    result = {
        "ok": reason is None,
        "reason": reason,
        "latency_ms": latency.model_dump() if latency else None,
        "samples_ms": samples,
        "topk": [entry.model_dump() for entry in topk],
        "placement": None if reason else reading.placement,
        "first_inference_ms": reading.first_inference_ms,
        "load_ms": reading.load_ms,
        "versions": reading.versions,
        "facts": reading.facts,
        "notes": reading.notes,
    }
    write_json(json, result)
    if reason:
        typer.echo(printable(f"{shown(log)}: {reason}"), err=True)
        raise typer.Exit(1)
    if json != "-":
        lines = [f"latency    {_figures(latency)}", f"placement  {reading.placement}"]
        lines += [f"top {rank}      {_class(entry)}" for rank, entry in enumerate(topk, 1)]
        typer.echo(printable("\n".join([*lines, *(f"note       {note}" for note in reading.notes)])))


def _figures(latency: "Latency | None") -> str:
    if latency is None:
        return "not printed"
    figures = latency.model_dump(include={"min", "max", "mean", "median"}, exclude_none=True)
    runs = f" (n={latency.n})" if latency.n else ""
    return ", ".join(f"{name} {value:g} ms" for name, value in figures.items()) + runs


def _class(entry: "Prediction") -> str:
    score = None if entry.score is None else f"({entry.score:g})"
    return " ".join(str(part) for part in (entry.index, entry.label, score) if part is not None)
