"""Two jobs never share a board, and a job that is stopped leaves nothing behind."""

import itertools
import os
import pty
import signal

import pytest

from tests.support import wait_until
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace, scripted


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("one")) as one, OpenSsh(tmp_path_factory.mktemp("two")) as two:
        yield one, two


@pytest.fixture
def sshd(ws, pair):
    sensors = {"cpufreq": f"{pair[0].tmp}/policy*"}
    ws.boards(b={"type": "linux", "sensors": sensors, **pair[0].inventory})
    return pair[0]


def test_eight_jobs_on_two_boards_never_overlap(tmp_path, pair):
    jobs = []
    for number in range(8):
        # Each job has its own workspace, and its own name and spelling for the boards.
        ws = Workspace(tmp_path / str(number))
        host = ("127.0.0.1", "localhost")[number % 2]
        boards = {
            f"{board.tmp.name}-{number}": {
                "type": "linux",
                "workdir": board.workdir,
                "ssh": board.link["ssh"] | {"host": host},
                "env": {"DIARY": f"{board.tmp}/diary"},
            }
            for board in pair
        }
        ws.boards(**boards)
        tool = f"echo {number} >>$DIARY; sleep 0.05; echo {number} >>$DIARY; echo took 1 ms"
        ws.suite(a=scripted(tool), b=scripted(tool))
        jobs.append(ws.start("run"))
    assert [(job.communicate(timeout=200), job.returncode)[1] for job in jobs] == [0] * 8
    for board in pair:
        turns = [
            (job, len(list(lines)))
            for job, lines in itertools.groupby((board.tmp / "diary").read_text().split())
        ]
        assert sorted(turns) == [(str(number), 4) for number in range(8)]


def test_boards_work_at_once_and_two_names_for_one_take_turns(ws, pair):
    one, two = pair
    names = {"one": one, "alias": one, "two": two}
    ws.boards(**{name: {"type": "linux", **board.inventory} for name, board in names.items()})
    meet = "touch {0}/here; until [ -e {1}/here ]; do sleep 0.05; done; echo took 1 ms"
    targets = [
        scripted(meet.format(a.tmp, b.tmp), on)
        for a, b, on in ((one, two, ["one", "alias"]), (two, one, "two"))
    ]
    ws.suite(first=targets[0], second=targets[1])
    ws.write("suites/test_it.py", "def test_it(board):\n    assert board.run('true').returncode == 0\n")
    assert list(ws.run("--wait", "0").statuses.values()) == ["passed"] * 6


def test_a_busy_board_names_its_holder_and_the_lease_dies_with_it(ws, sshd):
    ws.suite(m=scripted())
    holder = ws.start("exec", "b", "sleep 3001")
    wait_until(lambda: sshd.running("3001"))
    who = f"(farm exec, pid {holder.pid}) since 20"
    assert who in ws.job("status").result["boards"][0]["holder"]
    outcome = ws.run("--wait", "0.3")
    assert (outcome.code, outcome.only["status"]) == (3, "error") and who in outcome.only["reason"]
    assert ws.farm("exec", "b", "--wait", "0", "true").returncode == 255
    assert ws.farm("push", "b", "--wait", "0", "suites", "/tmp/x").returncode == 3
    waiter = ws.start("run", "--wait", "2m")
    assert who in waiter.stderr.readline()
    holder.kill()
    holder.communicate()
    assert (waiter.communicate(timeout=60), waiter.returncode)[1] == 0
    (board,) = ws.job("status").result["boards"]
    assert (board["holder"], board["health"], sshd.running("3001")) == (None, "healthy", [])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_what_finished_and_puts_the_board_back(ws, sshd, how):
    governor = sshd.install(f"{sshd.tmp}/policy0/scaling_governor", "ondemand\n")
    ws.suite(done=scripted(), stuck=scripted("sleep 3002", governor="performance"), later=scripted())
    job = ws.start("run")
    wait_until(lambda: sshd.running("3002"))
    assert governor.read_text() == "performance\n"
    job.send_signal(how)
    _, errors = job.communicate(timeout=60)
    if how == signal.SIGKILL:
        assert ws.farm("report").returncode == 3
        assert ws.run("--case", "later[b-cpu]").code == 0
    else:
        assert job.returncode == 3 and "Traceback" not in errors
    stopped = ws.runs()[0]
    assert ([case.id for case in stopped.cases], len(stopped.unfinished)) == (["done[b-cpu]"], 2)
    assert "done[b-cpu]" in (ws.reports / stopped.run / "index.html").read_text()
    assert (governor.read_text(), sshd.running("3002")) == ("ondemand\n", [])
    assert ws.job("status").result["boards"][0]["holder"] is None


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_live_line_for_each_board(ws, sshd, no_color):
    ws.suite(slow=scripted("sleep 1; echo took 1 ms"))
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": no_color, "COLUMNS": "100"}
    job = ws.start("run", stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    screen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            screen += terminal.read(4096)
    assert job.wait() == 0 and b"b  0/1  slow[b-cpu] measuring" in screen
    assert (b"\x1b[32m" in screen) == (not no_color)
