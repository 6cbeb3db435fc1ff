"""What `benchmark_model` prints: summaries in microseconds, its memory, and perhaps a profile."""

import re

from farm.results import Latency, Metric
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.numbers import (
    COUNT,
    END,
    NUMBER,
    first_match,
    first_of,
    from_microseconds,
    no_result,
)
from farm.runtimes.tflite.delegation import TROUBLE, Asked, read_delegation
from farm.runtimes.tflite.op_profile import read_profile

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


def read_log(log: str, asked: Asked) -> Reading:
    text = _first_launch(clean_log(log))
    if failure := first_of(_FATAL, text):
        return Reading(failure=failure)
    delegation = read_delegation(text, asked)
    phases = [_phase(count, figures) for count, figures in _PHASE.findall(text)]
    latency = _measurement(phases, first_match(_AVERAGE, text))
    layers, warnings = read_profile(text, delegation.unit if delegation.facts else None)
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
        warnings=warnings,
    )
    if layers and "delegate" not in reading.facts:
        reading.placement = placement_of(layer.on for layer in layers)
    if phases and latency and latency.n is None:
        reading.warnings.append("the measured runs' summary could not be read, so only their mean is known")
    _read_conditions(text, reading)
    return reading


def _first_launch(text: str) -> str:
    """A case's log starts with the tool's help, and goes on to other inputs after the timed launch."""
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
    """A lone summary is the warm-up's, unless the closing line gives the same mean."""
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
    reading.facts["xnnpack"] = bool(re.search(r"pplied XNNPACK delegate|XNNPACK delegate for CPU", text))
    if unknown := first_match(r"Unconsumed cmdline flags: .*(?=\n)", text):
        reading.notes.append(unknown)
    memory = first_of(_MEMORY, text)
    if memory and float(memory):
        reading.metrics.append(Metric.built_in("peak_memory", float(memory)))  # its MB are 1024 KiB
