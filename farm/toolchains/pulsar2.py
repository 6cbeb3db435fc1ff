"""AXera's Pulsar2: `pulsar2 build`."""

import json
import math
import re
from collections import Counter
from pathlib import Path, PurePosixPath

from farm.results import Layer
from farm.text import shown
from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.stage import BadBuild, Stage

_DEFAULT_NAME = "compiled.axmodel"
_TRACE_FLAG = "--compiler.npu_perf"
_QUOTED = r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
# Pulsar2 takes JSON with comments, YAML, TOML and prototxt. So values are replaced in the text,
# which keeps the rest as it was written. Comments and other strings are matched only to step over them.
_SETTING = re.compile(
    rf"""//[^\n]*|\#[^\n]*|/\*.*?\*/
    |(?P<head>["']?\b(?P<key>\w+)["']?[ \t]*[:=](?:\s*(?=["'])|[ \t]*))(?P<value>{_QUOTED}|[\w./][\w./+@-]*)
    |{_QUOTED}""",
    re.VERBOSE | re.DOTALL,
)

_LARGEST_TRACE = 256 << 20
# A task is named for its operator, after `ld:` or `st:` and before the numbers of its slice.
_TRANSFER = re.compile(r"^(?:ld|st):")
_SLICE = re.compile(r"(?:_s\d{1,9}(?:_gop|_sp)?(?:_{1,2}\d{1,9}){0,3}|(?:_\d{1,9}){1,2}(?:__\d{1,9})?)$")


def _value(setting: re.Match[str]) -> str:
    text = setting["value"]
    try:
        return str(json.loads(text)) if text[0] == '"' else text.strip("'")
    except ValueError:
        return text[1:-1]


class Pulsar2(Toolchain):
    name = "pulsar2"
    aliases = ("pulsar",)
    needs = ("config",)
    takes = ("source", "calibration", "tool", "args", "target")
    programs = ("pulsar2",)
    version_argument = "version"

    def recipe(self, tool: str) -> Recipe:
        assert self.build.config
        stage = Stage(self.build)
        text = stage.config_text()
        settings = [(match["key"], _value(match)) for match in _SETTING.finditer(text) if match["key"]]
        written = dict(settings)
        source = self._source(stage, written.get("input"))
        name = PurePosixPath(self.build.output or written.get("output_name") or _DEFAULT_NAME).name
        datasets = self._datasets(stage, [value for key, value in settings if key == "calibration_dataset"])
        fixed = {"input": source, "output_dir": "out", "work_dir": "out", "output_name": name}

        def rewrite(match: re.Match[str]) -> str:
            if not match["key"]:
                return match[0]
            new = datasets.pop(0) if match["key"] == "calibration_dataset" else fixed.get(match["key"])
            if new is None and (path := stage.locate(_value(match))) and path.is_file() and path.suffix:
                new = stage.add_data(path)
            return match[0] if new is None else match["head"] + json.dumps(new, ensure_ascii=False)

        config = f"config{self.build.config.suffix}"
        stage.files[config] = _SETTING.sub(rewrite, text).encode(errors="surrogateescape")
        arguments = ["build", "--target_hardware", self._target(written.get("target_hardware"))]
        arguments += ["--input", source, "--output_dir", "out", "--config", config]
        if name != _DEFAULT_NAME:
            arguments += ["--output_name", name]
        if self._profiles and _TRACE_FLAG not in self.build.args:
            arguments.append(_TRACE_FLAG)
        return Recipe(stage, self._command(tool, *arguments), f"out/{name}")

    @property
    def _profiles(self) -> bool:
        return _TRACE_FLAG in self.build.args or bool(self.case and self.case.settings.profile)

    def _source(self, stage: Stage, written: str | None) -> str:
        if self.build.source:
            return stage.add_source(self.build.source)
        if not written:
            raise BadBuild(
                "source", "is required, since the configuration has no `input`; name the ONNX file"
            )
        path = stage.require(written, "input")
        return stage.add_source(path) if path else written

    def _target(self, written: str | None) -> str:
        target = (self.build.target or written or "AX650").upper()
        self._require_the_boards_chip(target)
        return target

    def _datasets(self, stage: Stage, written: list[str]) -> list[str]:
        """The staged name for each `calibration_dataset`, in order. Pulsar2 wants a folder as an archive."""
        assert self.build.config
        given = self.build.calibration
        if given and len(given) != len(written):
            raise BadBuild(
                "calibration",
                f"names {len(given)}, but {shown(self.build.config)} has {len(written)} calibration_dataset "
                "settings; give one for each entry of quant.input_configs",
            )
        paths: list[Path | None] = [*given] or [
            stage.require(text, "calibration_dataset") for text in written
        ]
        return [
            text if path is None else stage.add_archive(path) if path.is_dir() else stage.add_data(path)
            for text, path in zip(written, paths, strict=True)
        ]

    def read(self, log: str) -> Findings:
        # A good build prints warnings too; a failed one ends in this exception.
        raised = re.findall(r"^[\w.]*CodeException: .*", log, re.MULTILINE)
        return Findings(failure=raised[-1] if raised else None)

    def read_files(self, folder: Path, findings: Findings) -> None:
        """A trace that cannot be read costs the estimate alone."""
        if not self._profiles:
            return
        traces = sorted(folder.glob("out/compiler/debug/subgraph_npu_*/b1/trace.json"))
        try:
            if not traces:
                raise ValueError("Pulsar2 wrote none")
            findings.layers = [layer for trace in traces for layer in read_trace(trace)]
        except (OSError, ValueError) as error:
            findings.warnings.append(f"the compiler's estimate (trace.json) cannot be read: {error}")


def read_trace(path: Path) -> list[Layer]:
    """Raises ValueError for a trace that cannot be read.

    The engines work at once, so each moment is shared among the operators that are busy in it.
    The layers then add up to the time for which the NPU is busy.
    """
    if path.stat().st_size > _LARGEST_TRACE:
        raise ValueError("it is larger than 256 MiB")
    edges = []
    try:
        trace = json.loads(path.read_bytes())
        for event in trace["traceEvents"] if isinstance(trace, dict) else trace:
            if event.get("ph") == "X":
                name = _SLICE.sub("", _TRANSFER.sub("", event["name"])) or event["name"]
                start, length = float(event["ts"]), float(event["dur"])
                if not (math.isfinite(start) and 0 <= length < math.inf):
                    raise ValueError("a task has no possible time")
                edges += [(start, name, 1), (start + length, name, -1)]
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("it is not a list of tasks") from None
    if not edges:
        raise ValueError("it holds no tasks")
    microseconds: dict[str, float] = {}
    busy: Counter[str] = Counter()
    before = 0.0
    for moment, name, change in sorted(edges, key=lambda edge: edge[0]):
        for working in busy:
            microseconds[working] += (moment - before) / len(busy)
        microseconds.setdefault(name, 0)
        busy += Counter({name: change})
        before = moment
    return [Layer(name=name, ms=time / 1000, on="npu", estimate=True) for name, time in microseconds.items()]
