"""AXera's .axmodel: an ONNX file whose `neu mode` nodes hold the compiled program."""

import binascii
import io
import re

from farm.formats import onnx
from farm.formats.base import Format
from farm.formats.binary.protobuf import Message
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo

_NPU_NODE = "neu mode"

# Fields of Pulsar2's own metadata. Protobuf leaves out a zero, so an AX650 model names no chip.
_BUILD, _CHIP = 4, 5
_NPU_MODE = 3
_CHIPS = {0: "AX650", 1: "AX620E", 2: "M76H", 5: "M57"}
_MOST_METADATA = 16 << 20


def matches(file: Span) -> bool:
    head = file.peek(0, 4096)
    if not (b"Pulsar2" in head[:16] or _NPU_NODE.encode() in head) or not onnx.matches(file):
        return False
    try:
        return bool(_programs(Message(file)))  # Pulsar2 also writes plain ONNX files on its way
    except Damaged:
        return True


def _programs(model: Message) -> list[Message]:
    nodes = model.message(onnx.GRAPH).messages(onnx.NODES)
    return [node for node in nodes if node.text(onnx.OPERATOR) == _NPU_NODE]


def read(file: Span) -> ModelInfo:
    model = Message(file)
    graph = onnx.describe(model)
    programs = _programs(model)
    attributes = {attribute.text(1) for attribute in programs[0].messages(onnx.ATTRIBUTES)}
    if "npu_graph_info" in attributes and onnx.METADATA not in model:
        raise Damaged("is truncated: it ends before the index of its NPU programs")
    stamps = dict(re.findall(r"Pulsar2 (Version|Commit): *(\S+)", model.text(onnx.DOC)))
    facts: dict[str, str | int | float | bool] = {"npu_subgraphs": len(programs)}
    if "Commit" in stamps:
        facts["compiler_commit"] = stamps["Commit"]
    chip = None
    if built_for := _built_for(model):
        chip, facts["npu_mode"] = built_for
    return ModelInfo(
        format="axmodel",
        compiler=f"Pulsar2 {stamps.get('Version', '')}".strip(),
        target=chip,
        inputs=graph.inputs,
        outputs=graph.outputs,
        facts=facts,
    )


def _built_for(model: Message) -> tuple[str, str] | None:
    """The chip and NPU mode. The layout is unpublished, so what cannot be read is no reason to refuse."""
    entries = (entry for entry in model.messages(onnx.METADATA) if entry.text(1) == "extra_data")
    encoded = next((value for entry in entries for value in entry.spans(2)), None)
    if not encoded or not 0 < encoded.size <= _MOST_METADATA:
        return None
    try:
        data = binascii.a2b_base64(encoded.read(0, encoded.size), strict_mode=True)
        extra = Message(Span.whole(io.BytesIO(data), len(data)))
        chip, mode = extra.integer(_CHIP), extra.message(_BUILD).integer(_NPU_MODE)
    except (binascii.Error, Damaged):
        return None
    return _CHIPS.get(chip, f"chip {chip}"), f"NPU{mode + 1}"


FORMAT = Format("axmodel", "an AXera .axmodel", matches, read, lambda info: [info.target or _CHIPS[0]])
