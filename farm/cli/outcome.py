"""How a run ends in the terminal and in `--json`."""

import sys
from pathlib import Path
from typing import Any, NoReturn, TextIO

import typer

from farm.cli.options import write_json
from farm.cli.terminal import one_line, print_table, tell
from farm.errors import UsageError
from farm.history.profiles import read_layers
from farm.report.views import gate
from farm.report.views.formatting import class_name, count, metric, ms, times, times_range
from farm.report.views.headline import headline
from farm.report.views.remarks import remarks
from farm.results import CaseResult, Layer, Run
from farm.text import shown

_LAYERS_SHOWN = 5
_NO_MATCH = "No case matched. `farm check` lists the cases; a disabled board has none."
_NOTHING_TO_RUN = {
    "compare": "Nothing to compare: no benchmark has both a cpu and an npu case on one board.",
    "accept": "No suite has a case for this board.",
}


def conclude(run: Run, folder: Path, report: Path | None, json: str | None) -> NoReturn:
    position = {case_id: number for number, case_id in enumerate(run.planned)}
    run = run.model_copy(update={"cases": sorted(run.cases, key=lambda case: position.get(case.id, 0))})
    _print_summary(run, folder, report, sys.stderr if json == "-" else sys.stdout)
    try:
        write_json(json, _as_json(run, folder, report) if json else None)
    except UsageError as error:
        tell(error)
        raise typer.Exit(run.exit_code or 3) from None
    raise typer.Exit(run.exit_code)


def _as_json(run: Run, folder: Path, report: Path | None) -> dict[str, Any]:
    fields: dict[str, Any] = run.as_json() | {"report": report and shown(report)}
    for case, listed in zip(run.cases, fields["cases"], strict=True):
        listed["layers"] = [layer.as_json() for layer in read_layers(folder, case)]
        if case.accuracy:  # the first release stored top-1 there alone
            listed["metrics"]["top1"] = case.all_metrics["top1"].as_json()
    return fields | ({"verdict": run.verdict} if run.kind == "accept" else {})


def _print_summary(run: Run, folder: Path, report: Path | None, stream: TextIO) -> None:
    print(file=stream)
    if run.cases:
        other = "other figures" if any(case.metrics for case in run.cases) else ""
        print_table([("case", "status", "latency", "ran on", "answer", other), *map(_row, run.cases)], stream)
    elif not run.planned:
        print(_NOTHING_TO_RUN.get(run.kind, _NO_MATCH), file=stream)
    if run.comparisons:
        rows = [
            (c.npu_case, ms(c.cpu_ms), ms(c.npu_ms), times(c.speedup), c.interval and times_range(c.interval))
            for c in run.comparisons
        ]
        print(file=stream)
        print_table([("comparison", "CPU", "NPU", "speed-up", "95% interval"), *rows], stream)
    if run.differences:
        print(file=stream)
        print_table(
            [[title.lower() for title in gate.COLUMNS], *map(gate.cells, gate.worst_first(run))], stream
        )
    said = remarks(run)
    for case in run.cases if run.kind == "bench" else ():
        _print_profile(case, read_layers(folder, case), stream)
        said += [note for note in case.notes if note not in said]
    print("".join(f"\n{one_line(remark)}" for remark in said) + ("\n" if said else ""), file=stream)
    print(one_line(headline(run)) + (f"\nReport: {shown(report)}" if report else ""), file=stream)


def _row(case: CaseResult) -> tuple[object, ...]:
    latency = None if case.typical_ms is None else ms(case.typical_ms)
    status = case.status if case.attempts == 1 else f"{case.status}, try {case.attempts}"
    figures = ", ".join(f"{name} {metric(one.value, one.unit, name)}" for name, one in case.metrics.items())
    return case.id, status, latency, case.placement, _answer(case), figures


def _answer(case: CaseResult) -> str | None:
    if case.topk:
        best = case.topk[0]
        return class_name(best)[:48] + (f" ({best.score:.3g})" if best.score is not None else "")
    if case.task == "detect" and case.inputs:
        return count(len(case.inputs[0].boxes), "object")
    return case.answer if case.inputs else None


def _print_profile(case: CaseResult, layers: list[Layer], stream: TextIO) -> None:
    timed = sorted((layer for layer in layers if layer.ms), key=lambda layer: -(layer.ms or 0))
    if timed:
        title = "estimated layers" if timed[0].estimate else "slowest layers"
        rows = [(layer.name[-60:], layer.op, ms(layer.ms), layer.on) for layer in timed[:_LAYERS_SHOWN]]
        print(file=stream)
        print_table([(f"{title} of {case.id}", "operator", "time", "ran on"), *rows], stream)
