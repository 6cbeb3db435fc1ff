"""Zhouyi's aipubuild, for the R329. One INI file either builds a model or runs the simulator."""

import configparser
import io
import re
from pathlib import Path, PurePosixPath

from farm.results import Fact
from farm.text import shown
from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.stage import BadBuild, Stage

CONFIG = "build.cfg"

_QUANTISER = "AutoQuantizationTool"
_CALIBRATION = ("calibration_data", "calibration_label")
_SCALE = re.compile(r"layer_top: ?(\S+?),\s*output_scale: ?\[([^\]\n]*)\]")


class Aipubuild(Toolchain):
    name = "aipubuild"
    aliases = ("zhouyi",)
    needs = ("config",)
    takes = ("source", "calibration", "tool", "args", "target")
    programs = ("aipubuild",)
    package = "AIPUBuilder"

    def recipe(self, tool: str) -> Recipe:
        stage = Stage(self.build)
        ini = self.staged_config(stage)
        name = PurePosixPath(self.build.output or "aipu.bin").name
        # In run mode, `outputs` would be a result tensor and not a model.
        ini["Common"]["mode"] = "build"
        ini["GBuilder"]["outputs"] = name
        for key in ("inputs", "simulator"):
            ini.remove_option("GBuilder", key)
        stage.files[CONFIG] = ini_bytes(ini)
        return Recipe(stage, self._command(tool, CONFIG), name)

    def staged_config(self, stage: Stage) -> configparser.ConfigParser:
        """The user's INI file, with every file that it reads staged and renamed."""
        ini = self._parse(stage.config_text())
        given: dict[str, Path | None] = {"input_model": self.build.source}
        if len(self.build.calibration) > 2 or any(path.is_dir() for path in self.build.calibration):
            raise BadBuild("calibration", "aipubuild reads .npy files; name the data, then the labels")
        given |= zip(_CALIBRATION, self.build.calibration, strict=False)
        for key in filter(given.get, given):
            ini["Parser" if key == "input_model" else _QUANTISER][key] = "given"
        if not ini["Parser"].get("input_model"):
            raise BadBuild(
                "source", "is required, since the configuration has no input_model; name the model"
            )
        for section in (ini[name] for name in ini.sections() if name != "GBuilder"):
            for key, value in section.items():
                section[key] = _staged(stage, key, value, given.get(key))
        ini["GBuilder"]["target"] = self.build.target or ini["GBuilder"].get("target") or "Z1_0701"
        return ini

    def _parse(self, text: str) -> configparser.ConfigParser:
        assert self.build.config
        ini = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            ini.read_string(text)
        except configparser.ParsingError as error:
            line = getattr(error, "lineno", None) or error.errors[0][0]
            raise BadBuild(
                "config", f"{shown(self.build.config)}:{line}: expected `[Section]` or `key = value` here"
            ) from None
        ini.read_dict({section: {} for section in ("Common", "Parser", _QUANTISER, "GBuilder")})
        return ini

    def read(self, log: str) -> Findings:
        return read_log(log)


def _staged(stage: Stage, key: str, value: str, given: Path | None) -> str:
    if key == "output_dir":
        return "./"
    if value and key in ("input_model", *_CALIBRATION):
        if path := given or stage.require(value, key):
            return stage.add_source(path) if key == "input_model" else stage.add_data(path)
    elif (path := stage.locate(value)) and path.is_file() and path.suffix:
        return stage.add_data(path)
    return value


def ini_bytes(ini: configparser.ConfigParser) -> bytes:
    text = io.StringIO()
    ini.write(text)
    return text.getvalue().encode(errors="surrogateescape")


def output_scales(log: str) -> dict[str, float]:
    """By output, in the order printed. The float is the raw value divided by its scale."""
    scales = {}
    for name, printed in _SCALE.findall(log):
        if re.fullmatch(r"\s*\d{1,20}\.?\d*(e[-+]?\d{1,2})?\s*", printed) and float(printed) > 1e-30:
            scales[name] = float(printed)
    return scales


def read_log(log: str) -> Findings:
    scales = output_scales(log)
    facts: dict[str, Fact] = {f"output_scale {name}": scale for name, scale in scales.items()}
    findings = Findings(facts=facts)
    if len(scales) == 1:
        findings.output_scale = 1 / next(iter(scales.values()))
    if stamp := re.search(r"BuildTool version: ([\d.]*\d)\. Build for target (\w+)", log):
        findings.version, facts["target"] = stamp.groups()
    if memory := re.search(r"Total memory for this graph: 0x([0-9a-fA-F]{1,16})", log):
        facts["graph_memory_bytes"] = int(memory[1], 16)
    if error := re.search(r"^\[(?:E|ERROR)\].*|^Total errors: *[1-9].*", log, re.MULTILINE):
        findings.failure = error[0].strip()
    return findings
