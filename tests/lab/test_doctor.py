"""`farm doctor` starts each tool as a case would, in the board's environment."""

import shutil
import subprocess

import pytest

from farm.config.board import Board
from farm.lab.doctor import examine
from farm.lab.station import LeaseOptions
from tests.support import need, write
from tests.support.boards import Dropbear, SerialBoard


def findings(board):
    return {finding.name: finding for finding in examine(board, LeaseOptions("test"))}


def local(tmp_path, **keys):
    board = {"type": "linux", "name": "b", "transport": "local", "workdir": str(tmp_path / "work")}
    return findings(Board.model_validate(board | {"folder": tmp_path} | keys))


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """A real program, and the library that it needs in a folder that the loader does not know."""
    need(shutil.which("cc"), "gcc")
    folder = tmp_path_factory.mktemp("linked")
    write(folder / "npu.c", "int infer(void) { return 2; }")
    write(folder / "tool.c", "int infer(void); int main(void) { return infer(); }")
    build = "cc -shared -fPIC npu.c -o libnpu.so && cc tool.c -L. -lnpu -o tool"
    subprocess.run(build, shell=True, cwd=folder, check=True)
    return folder


def test_a_missing_library_is_named_and_the_boards_env_mends_it(tmp_path, linked):
    broken = local(tmp_path, tools={"any_name": str(linked / "tool")})["any_name"]
    assert broken.status == "failed" and "libnpu.so" in broken.found and "LD_LIBRARY_PATH" in broken.fix
    env = {"LD_LIBRARY_PATH": str(linked), "PATH": f"{linked}:/usr/bin:/bin"}
    mended = local(tmp_path, tools={"any_name": "tool"}, env=env)["any_name"]
    assert (mended.status, mended.found) == ("ok", str(linked / "tool"))


def test_each_way_of_not_starting_has_its_fix(tmp_path):
    write(tmp_path / "plain", "#!/bin/sh\n").chmod(0o644)
    write(tmp_path / "no_loader", "#!/lib/ld-of-another-chip.so\n")
    write(tmp_path / "no_help", "#!/bin/sh\ntouch litter; echo 'cannot open model --help'; exit 1\n")
    found = local(tmp_path, tools={name: str(tmp_path / name) for name in ("plain", "no_loader", "no_help")})
    assert (found["plain"].status, found["no_loader"].status) == ("failed", "failed")
    assert "executable" in found["plain"].fix and "processor" in found["no_loader"].fix
    assert found["no_help"].status == found["workdir"].status == "ok"
    assert not list(tmp_path.rglob("litter"))


def test_a_flashing_tool_is_started_on_the_host(tmp_path, linked):
    from farm.lab.doctor import host_tools

    board = Board(type="csk6", shell=False, tools={"flasher": str(linked / "tool")})
    (finding,) = host_tools(board)
    assert finding.status == "failed" and "libnpu.so" in finding.found


def test_a_noexec_workdir_is_found(tmp_path):
    with Dropbear(tmp_path / "board") as virtual:
        inside = ["nsenter", "-m", "-t", str(virtual.processes()[0].pid)]
        subprocess.run([*inside, "mount", "-o", "remount,noexec", f"{virtual.root}/small"], check=True)
        found = findings(virtual.board(workdir="/small/farm"))["workdir"]
    assert found.status == "failed" and "noexec" in found.found and found.fix


@pytest.mark.parametrize(("env", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_the_import_sends_no_telemetry_unless_asked(tmp_path, monkeypatch, env, seen):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    write(tmp_path / "numpy.py", "")
    write(tmp_path / "onnxruntime.py", "import os\nraise ImportError(os.getenv('ORT_DISABLE_TELEMETRY'))")
    found = local(tmp_path, runtime="onnxruntime", env=env | {"PYTHONPATH": str(tmp_path)})["onnxruntime"]
    assert found.status == "warning" and found.found.endswith(f"ImportError: {seen}")


def test_the_meter_is_read_and_a_level_that_cannot_be_is_doubted(tmp_path):
    found = [local(tmp_path, meter={"command": "echo 2500", "unit": unit})["meter"] for unit in ("mW", "W")]
    assert [(f.status, f.found) for f in found] == [("ok", "2.5 W"), ("warning", "2500 W")]


def test_a_dead_network_is_told_from_a_dead_board(tmp_path):
    with Dropbear(tmp_path / "network") as network, SerialBoard(tmp_path / "console") as console:
        network.power_off()
        found = findings(console.board(**network.link))["link"]
    assert found.status == "failed" and "only its ssh link is down" in found.found
