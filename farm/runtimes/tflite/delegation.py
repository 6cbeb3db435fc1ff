"""What the logs of TensorFlow Lite's tools say of where the graph ran."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from farm.results import Fact, Placement
from farm.runtimes.common.accelerators import placement_of, plain_name, runs_on, unknown_note
from farm.runtimes.common.numbers import COUNT, first_match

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


def read_delegation(text: str, asked: Asked) -> Delegation:
    """Only a delegate's word that it took nodes proves anything: the tools exit 0 when it takes none."""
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
    return Delegation(placement_of([unit] if share == "completely" else [unit, "cpu"]), unit, facts, notes)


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
    device = first_match(r"NNAPI accelerator name ?: \[([^],]+)\]", text) or first_match(
        r"NNAPI accelerators available: \[([^],]+)\]", text
    )
    return runs_on(name, {"accelerator": device or ""}, vouched=asked.accelerators)
