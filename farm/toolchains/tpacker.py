"""ListenAI's tpacker (the LNN toolchain), for the CSK6."""

import re
from pathlib import PurePosixPath

from farm.toolchains.base import Findings, Recipe, Toolchain
from farm.toolchains.stage import Stage

_FACTS = {
    "psram_bytes": r"MemType\.PSRAM need capacity: (\d{1,18})",
    "share_mem_bytes": r"MemType\.SHARE_MEM need capacity: (\d{1,18})",
    "resource_bytes": r"resource_total_size:(\d{1,18})",
}


class Tpacker(Toolchain):
    name = "tpacker"
    aliases = ("lnn", "thinker")
    needs = ("source",)
    takes = ("config", "tool", "args", "target")
    programs = ("tpacker",)
    package = "pythinker"

    def recipe(self, tool: str) -> Recipe:
        assert self.build.source
        stage = Stage(self.build)
        name = "out/" + PurePosixPath(self.build.output or "model.bin").name
        # Dumping is on by default from 3.0, and crashes without a terminal.
        arguments = ["-g", stage.add_source(self.build.source), "-o", name, "-d", "False"]
        if self.build.target:
            arguments += ["-p", self.build.target]
        if self.build.config:
            arguments += ["--config_file", stage.add_data(self.build.config)]
        return Recipe(stage, self._command(tool, *arguments), name)

    def read(self, log: str) -> Findings:
        found = {fact: re.search(pattern, log) for fact, pattern in _FACTS.items()}
        return Findings(facts={fact: int(match[1]) for fact, match in found.items() if match})
