"""AXera's .axmodel: an ONNX file whose `neu mode` nodes hold the compiled program."""

import re

from farm.formats import onnx
from farm.formats.info import ModelInfo
from farm.formats.protobuf import Message
from farm.formats.span import Damaged, Span

_NPU_NODE = "neu mode"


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
    return ModelInfo(
        format="axmodel",
        compiler=f"Pulsar2 {stamps.get('Version', '')}".strip(),
        target="AXera NPU",
        inputs=graph.inputs,
        outputs=graph.outputs,
        facts=facts,
    )
