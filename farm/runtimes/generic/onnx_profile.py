"""ONNX Runtime's profile as layers, under the names that the model gives them."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from farm.formats.binary.protobuf import Message
from farm.formats.binary.window import Damaged, Span
from farm.results import Layer, Placement
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import placement_of, runs_on
from farm.runtimes.common.logs import clean_log
from farm.runtimes.generic.onboard.engine import Json
from farm.runtimes.generic.onboard.onnx_engine import profiled_nodes

# Field numbers of onnx.proto.
_GRAPH, _NODES = 7, 1
_INPUTS, _OUTPUTS, _NAME, _OPERATOR = 1, 2, 3, 4
_MOST_FUSED = 4  # operators that the optimiser folds into one convolution


class Node(NamedTuple):
    name: str  # its first output's, where it has none
    op: str
    inputs: list[str]
    outputs: list[str]


def model_nodes(model: Path) -> list[Node]:
    """In ONNX Runtime's numbering, which leaves constants out."""
    with model.open("rb") as file:
        try:
            graph = Message(Span.whole(file, model.stat().st_size)).message(_GRAPH)
            return [
                Node(node.text(_NAME) or node.text(_OUTPUTS), op, node.texts(_INPUTS), node.texts(_OUTPUTS))
                for node in graph.messages(_NODES)
                if (op := node.text(_OPERATOR)) != "Constant"
            ]
        except Damaged:
            return []


def onnx_layers(ran: Sequence[Json], units: Mapping[str, Placement], model: Sequence[Node]) -> list[Layer]:
    producers = {output: node for node in model for output in node.outputs}
    own_names = {node.name for node in model}
    layers = []
    seen: Counter[str] = Counter()
    for node in ran:
        name, op, provider = node["name"], node["op"], node["by"]
        if name.startswith(f"{provider}_"):
            # A partition's name holds a hash of the model, so no two models would share it.
            seen[provider] += 1
            name, op = f"{provider} partition {seen[provider]}", provider
        elif name not in own_names:
            name = _model_name(name, op, model, producers)
        seen[name] += 1
        name += f" #{seen[name]}" if seen[name] > 1 else ""
        layers.append(Layer(name=name, op=op, ms=node["ms"], on=units.get(provider, "cpu")))
    return layers


def _model_name(name: str, op: str, model: Sequence[Node], producers: Mapping[str, Node]) -> str:
    """The optimiser names a node that it rewrote after its last output, and a nameless one by number."""
    op = op.removeprefix("Fused")
    if (numbered := re.fullmatch(rf"{re.escape(op)}_(\d+)", name)) and int(numbered[1]) < len(model):
        node = model[int(numbered[1])]
        return node.name if node.op == op else name
    rewritten = re.fullmatch(r"(.+?)(?:_bn|_mul)?_nchwc(?:_token_\d+)?", name)
    last = producers.get(rewritten[1]) if rewritten else None
    candidates = [last] if last else []
    for _ in range(_MOST_FUSED):
        if found := next((node for node in candidates if node.op == op), None):
            return found.name
        candidates = [
            producers[tensor] for node in candidates for tensor in node.inputs if tensor in producers
        ]
    return last.name if last else name


def read_trace(log: str) -> Reading:
    """A saved profile. Profiling slows an inference, so it gives no latency."""
    events, unread = _events(clean_log(log))
    runs = sum(event.get("name") == "model_run" for event in events)
    try:
        nodes = profiled_nodes(events, warmup=1)
        units = {node["by"]: runs_on(node["by"]) for node in nodes if not node["op"].startswith("Memcpy")}
        layers = onnx_layers(nodes, units, [])
    except (KeyError, TypeError, AttributeError, ValueError):
        layers = []
    if not layers:
        return Reading(failure="this is no profile of ONNX Runtime's; save one with enable_profiling")
    reading = Reading(layers=layers, placement=placement_of(units.values()))
    if unread or not runs:
        reading.warnings.append("part of the profile is damaged or cut off, so layers may be missing")
        reading.placement = reading.placement if reading.placement == "partial" else "unknown"
    if runs == 1:
        reading.notes.append("the profile holds one inference, so its times include the warm-up")
    return reading


def _events(text: str) -> tuple[list[Json], int]:
    """Read one by one, so that a damaged event costs only itself. Also how many were damaged."""
    decoder = json.JSONDecoder(strict=False)
    try:
        whole = decoder.decode(text)
        return [event for event in whole if isinstance(event, dict)], 0
    except (ValueError, TypeError, RecursionError):
        pieces = re.split(r'(?=\{\s*"cat")', text)[1:]
    events = []
    for piece in pieces:
        try:
            events.append(decoder.raw_decode(piece)[0])
        except (ValueError, RecursionError):
            continue
    return events, len(pieces) - len(events)
