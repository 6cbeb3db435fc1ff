"""A model gets slower, through the real command, runner and sshd. The board's tool is a script."""

import json
import shlex
from types import SimpleNamespace

import pytest

from farm.cli import main
from farm.history.index import INDEX_NAME
from farm.history.table import load_results
from tests.history.nights import quiet
from tests.support import write, write_yaml
from tests.support.boards import OpenSsh
from tests.support.session import run_job

CASE = "net[unit-cpu]"
# A model file holds its own latency, and the night's luck comes from a file outside the workspace.
TOOL = """
    #!/bin/sh
    awk -v luck="$(cat "$2")" '{ for (i = 0; i < 3; i++) printf "iter %.3f ms\\n", $1 * luck }' "$1"
"""


@pytest.fixture
def virtual(tmp_path):
    with OpenSsh(tmp_path / "board") as board:
        yield board


@pytest.fixture
def workspace(tmp_path, virtual, monkeypatch):
    folder = tmp_path / "workspace"
    board = {"type": "linux", "throttling": "warn", **virtual.inventory}
    write_yaml(folder / "devices/lab.yaml", {"boards": {"unit": board}})
    write(folder / "suites/bench", TOOL)
    target = {
        "board": "unit",
        "runtime": "command",
        "model": "net.model",
        "files": ["bench"],
        "command": f"./bench {{model}} {tmp_path}/luck",
        "parse": {"sample": r"iter ([\d.]+) ms"},
    }
    write_yaml(
        folder / "suites/net.yaml", {"benchmarks": {"net": {"warmup": 0, "repeat": 3, "targets": [target]}}}
    )
    monkeypatch.chdir(folder)
    return folder


def farm(*args):
    with pytest.raises(SystemExit) as stop:
        main(list(args))
    return stop.value.code


def test_a_slower_model_fails_until_it_is_accepted(workspace, capsys):
    lucks = iter(quiet(99, 1.0, noise=0.005))

    def set_up(model_ms):
        write(workspace / "suites/net.model", f"{model_ms}\n")
        write(workspace.parent / "luck", str(next(lucks)))

    def plain_night(model_ms):
        """Without the command line and the pages, which are most of a night's time."""
        set_up(model_ms)
        return run_job(SimpleNamespace(root=workspace, reports=workspace / "reports"), "run").exit_code

    def night(model_ms):
        set_up(model_ms)
        code = farm("run", "--json", "result.json")
        result = json.loads((workspace / "result.json").read_text())
        return code, result["cases"][0] | {"run": result["run"], "report": result["report"]}

    assert [plain_night(10) for _ in range(24)] == [0] * 24
    code, good = night(10)
    assert (code, good["trend"]["verdict"]) == (0, "ok")

    code, first = night(10.6)
    assert (code, first["trend"]["ab"]["slower"], first["trend"]["known"]) == (1, True, False)
    assert [change["what"] for change in first["trend"]["changes"]] == ["model"]
    assert "changed: model net.model" in first["reason"]
    assert first["trend"]["changes"][0]["new"] in (workspace / first["report"]).read_text()

    later = [plain_night(10.6) for _ in range(29)]
    (workspace / "reports" / INDEX_NAME).unlink()
    code, last = night(10.6)
    assert set(later) == {code} == {1} and last["trend"]["known"]
    assert (last["trend"]["last_good_run"], last["trend"]["first_bad_run"]) == (good["run"], first["run"])
    assert last["trend"]["changes"] == first["trend"]["changes"]

    capsys.readouterr()
    assert farm("baseline", "net[unit-cpo]", "--why", "typo") == 2
    assert f"did you mean '{CASE}'" in capsys.readouterr().err
    assert farm("baseline", CASE, "--why", "more accurate") == 0
    assert [night(ms)[0] for ms in (10.6, 13.5)] == [0, 1]
    assert len(load_results(workspace)) == 58


def test_reproducing_a_failure_keeps_out_of_the_history(workspace):
    write(workspace.parent / "luck", "1")
    for ms in (10, 30):
        write(workspace / "suites/net.model", f"{ms}\n")
        farm("run", "--json", "result.json")
    latest = (workspace / "reports/latest.html").read_text()
    (case,) = json.loads((workspace / "result.json").read_text())["cases"]
    assert farm(*shlex.split(case["reproduce"])[1:]) == 1
    assert (workspace / "reports/latest.html").read_text() == latest
    assert "1 new failure" in (workspace / "reports/index.html").read_text().partition("</header>")[0]
    assert farm("history", CASE, "--json", "result.json") == 0
    assert len(json.loads((workspace / "result.json").read_text())["series"][0]["runs"]) == 2
