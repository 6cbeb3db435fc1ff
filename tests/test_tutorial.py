"""The tutorial runs as it is written, and prints what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, write

BLOCK = re.compile(r"Save this as `([^`]+)`:\n\n```yaml\n(.*?)```|```console\n(.*?)```", re.DOTALL)


def as_pattern(shown):
    """`...` stands for any lines. Measured figures, run ids and the widths of columns may differ."""

    def line(text):
        words = (r"\S+" if re.search(r"\d\.\d|\dT\d", word) else re.escape(word) for word in text.split())
        return r"(?:.*\n)*?" if text == "..." else " *" + " +".join(words) + r"\n"

    return "".join(map(line, shown.splitlines()))


def test_the_tutorial(tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    env = os.environ | {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    folder, codes = tmp_path, []
    for name, content, session in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if name:
            write(folder / name, content)
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(["bash", "-c", command], cwd=folder, env=env, text=True, **streams)
            assert re.fullmatch(as_pattern(shown), done.stdout), f"$ {command}\n{done.stdout}"
            codes += [done.returncode] * command.startswith("farm")
    assert codes == [0, 0, 0, 1, 1, 1, 1, 0]
