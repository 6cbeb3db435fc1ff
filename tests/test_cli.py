"""Habits of the ecosystem."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from typer.testing import CliRunner

import farm
from farm import runtimes
from farm.cli import application
from tests.support import ROOT, run_farm
from tests.support.workspace import TINY

HEAVY = {"numpy", "pandas", "paramiko", "adbutils", "jinja2", "pytest", "rich", "PIL"}


@pytest.mark.parametrize("command", ["--help", "check"])
def test_quick_commands_import_nothing_heavy(command):
    done = run_farm(command, cwd=ROOT, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and not HEAVY & imported


def test_version():
    assert run_farm("--version").stdout == f"farm {farm.__version__}\n"


def test_the_installed_command_completes():
    asked = {"_FARM_COMPLETE": "complete_bash", "COMP_WORDS": "farm co", "COMP_CWORD": "1"}
    script = Path(sys.executable).with_name("farm")
    assert subprocess.check_output([script], env=os.environ | asked, text=True).split() == ["compare"]


def test_shell_completion_knows_every_command_and_option():
    def offered(line):
        asked = {"_FARM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return set(CliRunner().invoke(application(), prog_name="farm", env=asked).stdout.split())

    commands = typer.main.get_command(application()).commands
    assert offered("farm ") == set(commands)
    for name, command in commands.items():
        options = {word for parameter in command.params for word in parameter.opts if word.startswith("--")}
        assert offered(f"farm {name} --") == options | {"--help"}
    assert offered("farm bench m.onnx --backend ") == {"cpu", "gpu", "npu"}


def test_the_list_of_commands_cuts_no_summary_short():
    shown = CliRunner().invoke(application(), ["--help"], terminal_width=78).stdout
    assert "...\n" not in shown.partition("Commands:")[2]


def test_inspect_takes_json_with_or_without_a_file():
    for option in (["--json"], ["--json", "-"]):
        assert json.loads(run_farm("inspect", TINY["model"], *option).stdout)["format"] == "onnx"


@pytest.mark.parametrize("command", ["run", "check", "doctor", "status", "report", "compare", "build"])
def test_outside_a_workspace_the_next_step_is_named(command, tmp_path):
    done = run_farm(command, cwd=tmp_path)
    assert done.returncode == 2 and "`farm " in done.stderr and not list(tmp_path.iterdir())


def test_the_public_surface_is_what_the_manual_promises():
    assert farm.__all__ == ["__version__", "judge_latency", "load_results"]
    manual = (ROOT / "docs/reference/extending.md").read_text()
    assert [name for name in runtimes.__all__ if f"`{name}`" not in manual] == []
