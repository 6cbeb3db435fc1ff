"""Paddle Lite's opt, for the SH506."""

import re
from pathlib import Path, PurePosixPath

from farm.text import shown
from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.stage import BadBuild, Stage

_CPUS = ("arm", "x86", "host")
# A graph file and its weights, where they are combined in one file. The first name is a glob.
_COMBINED = (
    ("*.pdmodel", "{}.pdiparams"),
    ("model", "params"),
    ("model", "weights"),
    ("__model__", "__params__"),
)
_OPERATOR = re.compile(r'label="([^"\n]*)" shape="box"')


class Paddle(Toolchain):
    name = "paddle"
    aliases = ("opt", "paddle_lite", "paddle_lite_opt")
    needs = ("source",)
    takes = ("tool", "args", "target")
    programs = ("paddle_lite_opt",)  # not `opt`: on most computers that is LLVM's
    version_argument = "--version"
    judges_by_backend = True

    @property
    def _targets(self) -> list[str]:
        """A cpu case leaves the accelerators out, so one target serves both backends."""
        targets = re.findall(r"[^,\s]+", self.build.target or "eeasytech_npu,arm")
        on_cpu = [name for name in targets if name in _CPUS] or ["arm"]
        return targets if self.backend.is_accelerator else on_cpu

    def recipe(self, tool: str) -> Recipe:
        stage = Stage(self.build)
        stem = "out/" + PurePosixPath(self.build.output or "model").name.removesuffix(".nb")
        arguments = [*self._source(stage), "--optimize_out_type=naive_buffer", f"--optimize_out={stem}"]
        command = self._command(tool, *arguments, f"--valid_targets={','.join(self._targets)}")
        return Recipe(stage, command, f"{stem}.nb")

    def _source(self, stage: Stage) -> list[str]:
        source = self.build.source
        assert source
        if pair := _combined(source):
            graph, weights = map(stage.add_source, pair)
            return [f"--model_file={graph}", f"--param_file={weights}"]
        folder = source.parent if source.name == "__model__" else source
        if not (folder / "__model__").is_file():
            raise BadBuild(
                "source",
                f"{shown(source)} is not a Paddle model; name a folder that holds __model__, "
                "or a .pdmodel with its .pdiparams beside it",
            )
        return [f"--model_dir={stage.add_source(folder)}"]

    def read(self, log: str) -> Findings:
        clusters = [int(count) for count in re.findall(r"subgraph clusters: (\d{1,9})", log)]
        findings = Findings(facts={"subgraphs": sum(clusters)} if clusters else {})
        if not self.backend.is_accelerator or "Model is optimized and saved" not in log:
            return findings
        if clusters and not any(clusters):
            findings.failure = (
                "subgraph clusters: 0, so no operator would run on the NPU; use ones it supports"
            )
        elif set(self._targets) <= set(_CPUS):
            findings.failure = "its target names no NPU; write target: eeasytech_npu,arm, or backend: cpu"
        elif operators := [
            name for name in _OPERATOR.findall(log) if not re.fullmatch(r"(feed|fetch)\d*", name)
        ]:
            on_cpu = sum("_subgraph_" not in name for name in operators)
            findings.facts |= {"npu_operators": len(operators) - on_cpu, "cpu_operators": on_cpu}
            findings.placement = "partial" if on_cpu else "npu"
        return findings


def _combined(source: Path) -> tuple[Path, Path] | None:
    for pattern, weights_name in _COMBINED:
        graphs = (
            sorted(source.glob(pattern)) if source.is_dir() else [source] if source.match(pattern) else []
        )
        if len(graphs) > 1:
            raise BadBuild("source", f"{shown(source)} holds several models; name one .pdmodel file")
        if graphs and (weights := graphs[0].with_name(weights_name.format(graphs[0].stem))).is_file():
            return graphs[0], weights
    return None
