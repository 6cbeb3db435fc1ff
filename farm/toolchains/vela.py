"""Arm's Vela, for the Ethos-U in the i.MX93."""

import re
from collections import Counter
from itertools import takewhile
from pathlib import PurePosixPath

from farm.formats.vet import loads_models_for
from farm.results import Fact, Layer
from farm.text import shown
from farm.toolchains.base import Findings, Recipe, Toolchain, cpu_operators
from farm.toolchains.stage import BadBuild, Stage

_NUMBER = r"(?:[\d.]{1,20}|-?nan|inf)"
# A row of --verbose-performance. Before version 5 it has no Target column, and no rows for the CPU.
_ROW = re.compile(
    rf"(?<!\S)(?P<op>[A-Za-z]\w{{0,60}}) +\w+ +(?:(?P<target>NPU|CPU) +)?\d+ +{_NUMBER}"
    rf" +(?P<cycles>\d{{1,18}})(?: +{_NUMBER}){{9}} +(?P<name>.*\S)"
)
_LISTED = re.compile(r"\bCPU: (?P<op>\w+) = (?P<name>.*?) \((?:in|out)puts ")
_REFUSALS = (
    re.compile(r"Warning \(.{1,40}?\) operator: (?P<op>\w+), ofm: '(?P<name>.*)'"),
    re.compile(r"Warning: (?:Unsupported .{1,40} for )?(?P<op>\w+) '(?P<name>.*)'.*Placing on CPU"),
    re.compile(r"Info: (?P<op>\w+) '(?P<name>.*)' is a CPU only op"),
)


class Vela(Toolchain):
    name = "vela"
    aliases = ("ethos-u-vela", "ethosu", "ethos-u")
    needs = ("source",)
    takes = ("config", "target", "tool", "args")
    programs = ("vela",)
    version_argument = "--version"

    def recipe(self, tool: str) -> Recipe:
        build, stage = self.build, Stage(self.build)
        assert build.source
        if self.board and self.board.compiled_for is not None and not loads_models_for("Ethos-U", self.board):
            raise BadBuild(
                "toolchain",
                f"Vela compiles for the Ethos-U, which {self.board.name} lacks; use its own compiler as a "
                "`command`, or if it has one, add Ethos-U to the board's `compiled_for`",
            )
        info = self.source_info()
        if info and (info.format != "tflite" or info.target):
            raise BadBuild(
                "source", f"Vela takes a plain TensorFlow Lite model, and {shown(build.source)} is not one"
            )
        stem = PurePosixPath(build.output or build.source.name).stem.removesuffix("_vela")
        source = stage.add(build.source, f"source/{stem}.tflite")
        if not self.backend.is_accelerator:  # the CPU cannot run what Vela makes
            return Recipe(stage, ":", source)
        arguments = [source, "--accelerator-config", build.target or "ethos-u65-256", "--output-dir", "out"]
        if build.config:
            arguments += ["--config", f"./{stage.add_data(build.config)}"]
        command = self._command(tool, *arguments, "--show-cpu-operations", "--verbose-performance")
        return Recipe(stage, command, f"out/{stem}_vela.tflite")

    def read(self, log: str) -> Findings:
        counts = {
            side: re.findall(rf"\b{side.upper()} operators = (\d{{1,9}})", log) for side in ("npu", "cpu")
        }
        if not all(counts.values()):
            if error := re.search(r"\b\w*Error: .*\S", log):
                return Findings(failure=error[0])
            unread = "Vela's log does not count its operators, so what stays on the CPU is unknown"
            return Findings(warnings=[unread] if self.backend.is_accelerator else [])
        facts: dict[str, Fact] = {f"{side}_operators": int(found[-1]) for side, found in counts.items()}
        for memory, size in re.findall(r"Total (SRAM|DRAM) used +(\d{1,12}\.?\d*) KiB", log):
            facts[f"{memory.lower()}_bytes"] = round(float(size) * 1024)
        findings = Findings(facts=facts, layers=_layers(log))
        if facts["npu_operators"]:
            findings.placement = "partial" if facts["cpu_operators"] else "npu"
        else:
            first = "".join(f": {text}" for text in cpu_operators(findings.layers)[:1])
            findings.failure = f"no operator would run on the NPU, which needs a quantised model{first}"
        return findings


def _layers(log: str) -> list[Layer]:
    """In the order of Vela's table. It has no estimate for an operator on the CPU."""
    cycles: Counter[tuple[str, str]] = Counter()
    ops: dict[tuple[str, str], str] = {}
    for row in _ROW.finditer(log):
        key = (row["name"], row["target"] or "NPU")
        cycles[key] += int(row["cycles"])
        ops.setdefault(key, row["op"])
    for listed in _LISTED.finditer(log):
        ops.setdefault((listed["name"], "CPU"), listed["op"])
    clock = re.search(r"Accelerator clock +([1-9]\d{0,5}) MHz", log)
    reasons = _reasons(log.splitlines())
    return [
        Layer(name=name, op=op, on="cpu", estimate=True, reason=reasons.get(name))
        if target == "CPU"
        else Layer(
            name=name,
            op=op,
            on="npu",
            estimate=True,
            ms=cycles[name, target] / int(clock[1]) / 1000 if clock else None,
        )
        for (name, target), op in ops.items()
    ]


def _reasons(lines: list[str]) -> dict[str, str]:
    """By the name of the operator's output. The reason is on the lines after each refusal."""
    reasons = {}
    for number, line in enumerate(lines):
        if refusal := next(filter(None, (pattern.search(line) for pattern in _REFUSALS)), None):
            after = (text[refusal.start() :].strip(" -") for text in lines[number + 1 : number + 4])
            said = takewhile(lambda text: text and not text.startswith(("Warning", "Info:", "#")), after)
            reason = "; ".join(said).removeprefix("Reason: ")
            reasons[refusal["name"]] = reason or "the NPU does not support this type of operator"
    return reasons
