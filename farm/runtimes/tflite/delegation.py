"""What the logs of TensorFlow Lite's tools say of where the graph ran, and why a part stayed on the CPU."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from farm.results import Fact, Layer, Placement
from farm.runtimes.common.accelerators import (
    placement_of,
    plain_name,
    runs_on,
    shared_gpu_warnings,
    unknown_note,
)
from farm.runtimes.common.logs import COUNT, clean_log, first_match

TROUBLE = r"(?:Unable to load external delegate|Failed to apply \w+ delegate).*(?=\n)"

_EXTERNAL = "EXTERNAL"
_APPLIED = re.compile(
    r"[Aa]pplied (\w+) delegate(?:\.|, and the model graph will be (completely|partially) exec)"
)
_REFUSED = re.compile(r"Though (\w+) delegate is explicitly applied")
_COUNTS = (
    rf"^(?:\w+: )?(?P<name>[\w -]{{1,60}}): (?P<taken>{COUNT}) nodes delegated out of (?P<all>{COUNT}) nodes",
    rf"Replacing (?P<taken>{COUNT}) out of (?P<all>{COUNT}) node\(s\) with delegate \((?P<name>[^)\n]+)\)",
)
_GREETING = r"^(?:INFO: )?(Vx|Ethosu|Neutron|Teflon) delegate\b"

_REFUSAL = re.compile(
    r"^(?:ERROR|WARNING): (?!Fallback unsupported op)"
    r"(.{0,200}(?:(?i:not|n't|only) support|must be const|must have the same rank).{0,200})$",
    re.MULTILINE,
)
_NO_MAPPING = re.compile(r"Fallback unsupported op (\d{1,4}) to TfLite")
_CUSTOM = "32"
# Where the delegate's word for an operator is not TensorFlow Lite's.
_WORDS = {
    "SPACE_TO_DEPTH": "space2depth",
    "DEPTH_TO_SPACE": "depth2space",
    "BATCH_TO_SPACE_ND": "batch(?:2|to)space",
    "SPACE_TO_BATCH_ND": "space2batch",
    "ARG_MAX": "arg",
    "ARG_MIN": "arg",
    "STRIDED_SLICE": "ellipsis_mask|new_axis_mask|strides_tensor",
    "MEAN": "reduce",
    "SUM": "reduce",
    "TRANSPOSE": "transpose(?! conv)",
}


@dataclass(frozen=True)
class Asked:
    """What a job knows of its external delegate. A saved log must say it itself."""

    library: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    accelerators: Sequence[str] = ()


@dataclass(frozen=True)
class Delegation:
    placement: Placement
    unit: Placement  # where the delegate's own nodes ran
    facts: dict[str, Fact]
    notes: list[str]
    warnings: Sequence[str] = ()


def read_delegation(text: str, asked: Asked) -> Delegation:
    """Where the graph ran, by the delegate's own report. The tools exit 0 even if it took no node."""
    counted = _node_counts(text)
    applied = _APPLIED.findall(text)
    named = first_match(r"External delegate path ?: \[(.+)\]", text) or asked.library
    external = named or next(iter(counted), None) or first_match(_GREETING, text)
    # A pasted log may lack the tool's own line, and hold only the delegate's.
    shares = dict(applied) or ({_EXTERNAL: ""} if counted and not _REFUSED.search(text) else {})
    units = {name: _unit(name, external, text, asked) for name in shares}
    chief = min(units, key=lambda name: ("npu", "unknown", "gpu", "cpu").index(units[name]), default=None)
    facts: dict[str, Fact] = {"delegate": chief} if chief else {}
    trouble = first_match(TROUBLE, text)
    notes = [trouble] if trouble else []
    if chief is None or units[chief] == "cpu" or (trouble and not shares[chief]):
        return Delegation("cpu", "cpu", facts, notes)
    unit, share = units[chief], shares[chief]
    if counts := next(iter(counted.values()), None):
        taken, total = counts
        facts |= {"nodes delegated": taken, "nodes": total}
        if not taken:
            return Delegation("cpu", "cpu", facts, notes)
        # A compiler fuses the NPU's whole part into one node, so a low count is no fallback.
        share = share or ("completely" if taken == total else "partially")
    if unit == "unknown":
        name = external if chief == _EXTERNAL else chief
        notes.append(unknown_note(name) if name else "the log does not name the external delegate")
    if not share:
        return Delegation("gpu" if unit == "gpu" else "unknown", unit, facts, notes)
    parts: list[Placement] = [unit] if share == "completely" else [unit, "cpu"]
    return Delegation(placement_of(parts), unit, facts, notes, shared_gpu_warnings(parts))


def _node_counts(text: str) -> dict[str, tuple[int, int]]:
    """The nodes that each delegate took, and those that it was offered, over all subgraphs."""
    for pattern in _COUNTS:  # a delegate may print both
        counted: dict[str, tuple[int, int]] = {}
        for match in re.finditer(pattern, text, re.MULTILINE):
            if plain_name(match["name"]) not in ("xnnpack", "flex"):
                taken, total = counted.get(match["name"], (0, 0))
                counted[match["name"]] = (taken + int(match["taken"]), total + int(match["all"]))
        if counted:
            return counted
    return {}


def _unit(name: str, external: str | None, text: str, asked: Asked) -> Placement:
    if name == _EXTERNAL:
        printed = first_match(r"External delegate options ?: \[(.+)\]", text) or ""
        options = {**asked.options, **dict(re.findall(r"([^:;]+):([^;]*)", printed))}
        return runs_on(external, options, vouched=asked.accelerators, log=text) if external else "unknown"
    # Unless one is named, NNAPI chooses among its devices, and does not say which it took.
    listed = first_match(r"NNAPI accelerator name ?: \[([^],]+)\]", text) or first_match(
        r"NNAPI accelerators available: \[([^]\n]+)\]", text
    )
    units = {
        runs_on(name, {"accelerator": one}, vouched=asked.accelerators) for one in (listed or "").split(",")
    }
    accelerators = units - {"cpu"} or units
    return accelerators.pop() if len(accelerators) == 1 else "unknown"


def with_reasons(layers: Sequence[Layer], log: str) -> list[Layer]:
    """Add why the VX delegate left each layer on the CPU. It names no node, so reasons go by operator."""
    text = clean_log(log)
    refusals = list(dict.fromkeys(_REFUSAL.findall(text)))
    unmapped = sorted(set(_NO_MAPPING.findall(text)), key=int)
    left = {layer.op for layer in layers if layer.on == "cpu" and layer.op}
    named = {op: [words for words in refusals if _is_about(words, op)] for op in left}
    # What names no operator, such as an input's type, may be about any of the rest.
    general = [words for words in refusals if not any(words in own for own in named.values())]
    if builtins := [code for code in unmapped if code != _CUSTOM]:
        general.append(f"the delegate lacks the built-in operators numbered {', '.join(builtins)}")
    reasons = {}
    for op in left:
        if named[op]:
            reasons[op] = "; ".join(named[op])
        elif _CUSTOM in unmapped and not op.isupper() and " " not in op:
            reasons[op] = "the delegate takes no custom operator"
        elif general:
            reasons[op] = "perhaps: " + "; ".join(general)
    return [
        layer.model_copy(update={"reason": reasons.get(layer.op or "")}) if layer.on == "cpu" else layer
        for layer in layers
    ]


def _is_about(refusal: str, op: str) -> bool:
    word = _WORDS.get(op) or "[_ ]?".join(map(re.escape, op.split("_")))
    return bool(re.search(rf"\b(?:{word})\b", refusal, re.IGNORECASE))
