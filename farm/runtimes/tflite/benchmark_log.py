"""What `benchmark_model` prints: summaries in microseconds, its memory, and perhaps a profile."""

import re

from farm.results import Latency, Layer, Metric, Placement
from farm.runtimes.base import Reading, no_result
from farm.runtimes.common.accelerators import placement_of, runs_on
from farm.runtimes.common.logs import COUNT, END, NUMBER, clean_log, first_match, first_of, from_microseconds
from farm.runtimes.tflite.delegation import TROUBLE, Asked, read_delegation, with_reasons

# A profile prints summaries of its own, after a closing bracket.
_PHASE = re.compile(rf"(?<!\): )\bcount=({COUNT})\b(.*)\n")
_AVERAGE = rf", (?:Inference \(avg\)|Inference|no stats): ({NUMBER}){END}"
_MEMORY = (
    rf"Overall peak memory footprint \(MB\) via periodic monitoring: ({NUMBER}){END}",
    rf"[Mm]emory footprint.*\(MB\): init=\S+ overall=({NUMBER}){END}",
)
_FATAL = (
    r"Failed to verify graph",
    r"Disallowed CPU fallback detected\.",
    r"Encountered unresolved custom op: .*(?=\n(?s:.*)Benchmarking failed)",
    r"Node number \d+ .*failed to \w+",
    r"Failed to (?:apply|allocate|load|mmap|initialize) .*(?=\n(?s:.*)Benchmarking failed)",
    r"^ERROR: (.*)(?=\n(?:ERROR: )?Benchmarking failed)",
    r"Benchmarking failed\.",
)

_REGULAR_RUNS = "Operator-wise Profiling Info for Regular Benchmark Runs"
_TABLE = re.compile(r"= Run Order =+\n+(\[node type\].*)\n")
_OWN_WORK = re.compile(r"(?:AllocateTensors|ModifyGraphWithDelegate|Invoke|invoke)/\d+")


def read_log(log: str, asked: Asked) -> Reading:
    text = _first_launch(clean_log(log))
    if failure := first_of(_FATAL, text):
        return Reading(failure=failure)
    delegation = read_delegation(text, asked)
    phases = [_phase(count, figures) for count, figures in _PHASE.findall(text)]
    latency = _measurement(phases, first_match(_AVERAGE, text))
    layers, warnings = _read_profile(text, delegation.unit if delegation.facts else None)
    if latency is None and not layers:
        trouble = first_match(TROUBLE, text)
        return Reading(failure=trouble) if trouble else no_result("the measured runs have no summary")
    reading = Reading(
        latency=latency,
        resolution_ms=0.001,
        placement=delegation.placement,
        warmup_done=phases[0].n if len(phases) > 1 else None,
        layers=layers,
        facts=delegation.facts,
        notes=delegation.notes,
        warnings=[*warnings, *delegation.warnings],
    )
    if layers and "delegate" not in reading.facts:
        reading.placement = placement_of(layer.on for layer in layers)
    if phases and latency and latency.n is None:
        reading.warnings.append("the measured runs' summary could not be read, so only their mean is known")
    _read_conditions(text, reading)
    return reading


def _first_launch(text: str) -> str:
    """The timed launch's part of a case's log, without the tool's help or the other inputs' launches."""
    launches = text.split("STARTING!")
    return next((launch for launch in launches if "count=" in launch), launches[-1])


def _phase(count: str, figures: str) -> Latency:
    """A phase whose runs all took one time prints only `curr`."""
    printed = {name: from_microseconds(number) for name, number in re.findall(rf"(\w+)=({NUMBER})", figures)}
    if "std" in printed:
        return Latency.model_validate({**printed, "n": int(count), "mean": printed.get("avg")})
    only = printed.get("curr") if count == "1" or "(all same)" in figures else None
    return Latency(n=int(count), min=only, max=only, mean=only)


def _measurement(phases: list[Latency], average: str | None) -> Latency | None:
    """The timed phase's summary. A lone one is the warm-up's, unless the closing line has its mean."""
    if len(phases) > 1:
        return phases[1] if phases[1].n and phases[1].mean is not None else None
    if average is None:
        return None
    mean = from_microseconds(average)
    return phases[0] if phases and phases[0].mean == mean else Latency(mean=mean)


def _read_conditions(text: str, reading: Reading) -> None:
    if init := first_match(rf"Init: ({NUMBER}),", text):
        reading.load_ms = from_microseconds(init)
    if first := first_match(rf"First inference: ({NUMBER}),", text):
        reading.first_inference_ms = from_microseconds(first)
    if version := first_match(r"Tensorflow Version : (.+)\n", text):
        reading.versions["tool"] = version
    if partitions := first_match(rf"w/ ({COUNT}) delegate kernels", text):
        reading.facts["partitions"] = int(partitions)
    if accelerator := first_match(r"NNAPI accelerator name: \[(.+)\]", text):
        reading.facts["accelerator"] = accelerator
    if tail := re.findall(rf" p95=({NUMBER})\s", text):  # the warm-up's comes first
        reading.facts["p95 ms"] = from_microseconds(tail[:2][-1])
    if profiled := re.findall(rf"Timings \(microseconds\): count=({COUNT})", text):
        reading.facts["profiled runs"] = int(profiled[-1])
    reading.facts["xnnpack"] = bool(re.search(r"pplied XNNPACK delegate|XNNPACK delegate for CPU", text))
    if unknown := first_match(r"Unconsumed cmdline flags: .*(?=\n)", text):
        reading.notes.append(unknown)
    memory = first_of(_MEMORY, text)
    if memory and float(memory):
        reading.metrics.append(Metric.built_in("peak_memory", float(memory)))  # its MB are 1024 KiB


def _read_profile(text: str, unit: Placement | None) -> tuple[list[Layer], list[str]]:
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
