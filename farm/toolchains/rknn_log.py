"""What rknn-toolkit2's verbose log says of a build: its failure, its memory, and where each layer runs."""

import re

from farm.results import Fact, Layer, Placement
from farm.toolchains.base import Findings

_ROW = re.compile(r"\] \d+ +(?P<op>\w+) +\w+ +(?P<target>NPU|CPU|GPU) .* (?P<name>\w+:\S*)")
_PLACES: dict[str, Placement] = {"NPU": "npu", "CPU": "cpu", "GPU": "gpu"}


def read_log(log: str) -> Findings:
    findings = Findings(layers=_layers(log))
    if version := re.search(r"rknn-toolkit2 version: (\S+)", log):
        findings.version = version[1]
    # A good build logs errors too, as `E RKNN:`. A step that fails logs under its own name.
    if error := re.search(r"(?m)^E ((?:config|load_\w+|build|export_rknn): .*(?:\n+ +\S.*)?)", log):
        raised = re.search(r"(?m)^[\w.]*(?:Error|Exception): (?!Traceback).*", log[error.start() :])
        findings.failure = _brief(raised[0] if raised and "Traceback" in error[1] else error[1])
    elif needed := re.search(r"'import (\w+)' failed", log):
        findings.failure = f"the toolkit needs {needed[1]} for this source; install it there, or export ONNX"
    places = [layer.on for layer in findings.layers]
    facts: dict[str, Fact] = {f"{side}_operators": places.count(side) for side in ("npu", "cpu") if places}
    for memory, size, unit in re.findall(r"Total (Internal|Weight) Memory Size: (\d{1,9}\.?\d*)([KM])B", log):
        facts[f"{memory.lower()}_bytes"] = round(float(size) * (1024 if unit == "K" else 1024**2))
    findings.facts = facts
    if "npu" in places:
        findings.placement = "npu" if set(places) == {"npu"} else "partial"
    elif places and not findings.failure:
        findings.failure = "no operator would run on the NPU; use ones it supports"
    return findings


def _brief(error: str) -> str:
    """A list of every valid argument would crowd out the words after it."""
    return re.sub(r"\[[^]]{100,}\]", "[...]", " ".join(error.split()))


def _layers(log: str) -> list[Layer]:
    """From the last table. Its cycles name no clock, so they give no time."""
    table = log.rpartition("Network Layer Information Table")[2].partition("Feature Tensor Information")[0]
    unknown = set(re.findall(r"No lowering found for: .*, node type = (\w+)", log))
    return [
        Layer(
            name=row["name"].partition(":")[2] or row["op"],
            op=row["op"],
            on=_PLACES[row["target"]],
            estimate=True,
            reason="the toolkit does not support this type of operator" if row["op"] in unknown else None,
        )
        for row in _ROW.finditer(table)
        if row["op"] not in ("InputOperator", "OutputOperator")
    ]
