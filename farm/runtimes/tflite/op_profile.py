"""The table that `benchmark_model --enable_op_profiling=true` prints."""

import re

from farm.results import Layer, Placement
from farm.runtimes.common.accelerators import runs_on
from farm.runtimes.common.numbers import NUMBER
from farm.runtimes.tflite.refusals import with_reasons

_REGULAR_RUNS = "Operator-wise Profiling Info for Regular Benchmark Runs"
_TABLE = re.compile(r"= Run Order =+\n+(\[node type\].*)\n")
_OWN_WORK = re.compile(r"(?:AllocateTensors|ModifyGraphWithDelegate|Invoke|invoke)/\d+")


def read_profile(text: str, unit: Placement | None) -> tuple[list[Layer], list[str]]:
    """The layers, and warnings. `unit` is where the nodes of the delegate ran, if the log says."""
    before, heading, after = text.partition(_REGULAR_RUNS)
    # The first table is the loading's. Those after the main graph's repeat time that it holds.
    section = after if heading or "Benchmark Initialization" in before else before
    if not (table := _TABLE.search(section)):
        return [], ["the profile has no table of the timed runs"] if heading or "= Run Order" in text else []
    columns = re.findall(r"\[([^]]+)\]", table[1])[1:-1]
    if "avg ms" not in columns:
        return [], ["the profile's table has no column [avg ms]"]
    row = re.compile(r"(\S.{0,200}?)" + rf"[ \t]+({NUMBER})%?" * len(columns) + r"[ \t]+(\S.*)")
    body = re.split(r"\n=+ Top by", section[table.end() - 1 :], maxsplit=1)
    lines = body[0].split("\n") if len(body) > 1 else body[0].split("\n")[:-1]
    layers, unread = [], 0
    for line in filter(None, lines):
        if not (cells := row.fullmatch(line)):
            unread += "%" in line
        elif not _OWN_WORK.fullmatch(cells[len(columns) + 2]):
            op, *figures, name = cells.groups()
            layers.append(_layer(op, dict(zip(columns, map(float, figures), strict=True)), name, unit))
    warnings = [f"{unread} of the profile's rows could not be read"] if unread else []
    if len(body) == 1:
        warnings.append("the profile's table is cut short, so layers may be missing")
    return with_reasons(_without_repeated_time(layers), text), warnings


def _layer(op: str, figures: dict[str, float], name: str, unit: Placement | None) -> Layer:
    ms = round(figures["avg ms"] * (figures.get("times called") or 1), 6)  # the earliest builds print 0 calls
    on: Placement = "cpu"
    if "delegate" in op.lower():
        on = (
            runs_on(op.partition("/")[0]) if unit is None or "xnnpack" in op.lower() or "Flex" in op else unit
        )
    # The node's number changes whenever a layer is added before it; its outputs' names do not.
    outputs = re.fullmatch(r"\[(.+)\](?::\d+)?", name)
    return Layer(name=outputs[1] if outputs else name, op=op, ms=ms, on=on)


def _without_repeated_time(layers: list[Layer]) -> list[Layer]:
    """Some builds list XNNPACK's partition as well as the operators within it."""
    if not any(layer.name.startswith("Delegate/") for layer in layers):
        return layers
    return [layer for layer in layers if "xnnpack" not in (layer.op or "").lower()]
