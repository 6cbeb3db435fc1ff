"""Any shell command as the compiler."""

import os
import re
import shlex
import shutil
from pathlib import Path

from farm.toolchains.base import Recipe, Toolchain
from farm.toolchains.stage import BadBuild, Stage

_PLACEHOLDER = r"(?<!\$)\{(?P<name>source|config|calibration|output)\}"
_PLAIN_WORD = r"(?<![^\s=;&|(])(?<!> )(?P<word>[\w./+@-]+)(?![^\s;&|)])"


class CommandToolchain(Toolchain):
    name = "command"
    needs = ("command",)
    takes = ("source", "config", "calibration")

    def recipe(self, tool: str) -> Recipe:
        build, stage = self.build, Stage(self.build)
        assert build.command
        output = build.output or "model.bin"
        names = {
            "source": [stage.add_source(build.source)] if build.source else [],
            "config": [stage.add_data(build.config)] if build.config else [],
            "calibration": [stage.add_data(path) for path in build.calibration],
            "output": [output],
        }

        def fill(match: re.Match[str]) -> str:
            if match["word"]:
                return match[0] if Path(match[0]) == Path(output) else self._file(stage, match[0])
            if not names[match["name"]]:
                raise BadBuild("command", f"uses {match[0]}, but the build has no `{match['name']}`; add it")
            return shlex.join(names[match["name"]])

        command = re.sub(f"{_PLACEHOLDER}|{_PLAIN_WORD}", fill, build.command)
        if output in stage.files:
            raise BadBuild("output", f"{output} is also one of the build's own files; choose another name")
        if not build.prefix and (program := shutil.which(build.command.split()[0])):
            stage.programs.append(Path(program))
        return Recipe(stage, f"sh -c {shlex.quote(command)}" if build.prefix else command, output)

    def _file(self, stage: Stage, word: str) -> str:
        """A word that names a file, such as a conversion script, makes that file part of the build."""
        path = self.build.folder / word
        if not os.path.isfile(path) or not re.search("[./]", word):  # noqa: PTH113 (any text is safe)
            return word
        is_program = "/" in word and os.access(path, os.X_OK)
        if word.startswith("/"):
            if is_program or path.suffix in (".py", ".sh"):
                stage.programs.append(path)
            return word
        if (
            is_program and not self.build.prefix
        ):  # it may rest on what lies around it, as a venv's python does
            stage.programs.append(path)
            return shlex.quote(str(path))
        name = stage.add(path, os.path.normpath(word).replace("../", "up/"))
        return f"./{name}" if ".." in word else word
