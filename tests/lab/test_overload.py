"""The host's own trouble is never taken for a board's."""

import contextlib
import errno
import json
import os
import resource
import signal
import socket
import subprocess
import threading
import time

import pytest

from farm.config.links import SerialLink
from farm.config.meter import Meter
from farm.errors import HostShortage, LabError, LinkError
from farm.host import capacity
from farm.host.process import run_on_host
from farm.lab.sampling.meters import HostMeter
from farm.transports.serial.port import Console
from farm.transports.shell import base
from farm.transports.shell.base import polling_factor
from tests.support import need, wait_until
from tests.support.boards import Dropbear, OpenSsh
from tests.support.session import run_job
from tests.support.workspace import scripted


def test_a_host_that_stalls_blames_no_board(ws, tmp_path):
    with OpenSsh(tmp_path / "board") as board:
        ws.boards(b={"type": "linux", "power": f"touch {ws.root}/cycled", **board.inventory})
        tool = f"touch {ws.root}/began; until [ -e {ws.root}/go ]; do sleep 0.05; done; echo took 2 ms"
        ws.suite(m=scripted(tool, timeout=4))
        job = ws.start("run", "--json", "-")
        wait_until((ws.root / "began").exists)
        job.send_signal(signal.SIGSTOP)
        time.sleep(4.5)
        job.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        (ws.root / "go").touch()
        (case,) = json.loads(job.communicate(timeout=120)[0])["cases"]
    assert (case["status"], case["attempts"], (ws.root / "cycled").exists()) == ("passed", 1, False)


def test_running_out_of_files_is_named_and_no_board_is_recovered(ws, tmp_path):
    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (28, 28))

    with contextlib.ExitStack() as stack:
        boards = [stack.enter_context(Dropbear(tmp_path / f"b{number}")) for number in range(12)]
        keys = {"type": "linux", "power": f"touch {ws.root}/cycled"}
        ws.boards(**{board.tmp.name: keys | board.inventory for board in boards})
        ws.suite(m=scripted("sleep 1; echo took 2 ms"))
        job = ws.start("run", "--json", "-", preexec_fn=allow_few_files)
        printed, said = job.communicate(timeout=120)
    assert printed, said
    reasons = {case["reason"] for case in json.loads(printed)["cases"]} - {None}
    assert job.returncode == 3 and "Traceback" not in said and not (ws.root / "cycled").exists()
    assert any("raise `ulimit -n`" in reason for reason in reasons), reasons
    assert not any("quarantined" in reason for reason in reasons), reasons


@pytest.fixture
def many_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    need(limits[1] > 1200, "a limit of over 1200 open files")
    capacity.make_room_for(100)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        yield


@pytest.fixture
def pty():
    far, near = os.openpty()
    with os.fdopen(far, "r+b", 0) as board, os.fdopen(near):
        yield board, os.ttyname(near)


def test_a_busy_port_is_no_shortage_but_a_failed_fork_is(pty, monkeypatch):
    link = SerialLink(port=pty[1])
    with Console(link), pytest.raises(LabError, match="in use by"), capacity.naming_shortages():
        Console(link)

    def fork(*_):
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(subprocess.Popen, "_execute_child", fork)
    with pytest.raises(HostShortage, match="ulimit -u"), capacity.naming_shortages():
        run_on_host(["true"], what="a tool", timeout=5)


def test_consoles_and_meters_work_beside_a_thousand_open_files(many_open_files, pty, tmp_path):
    board, port = pty
    with Console(SerialLink(port=port)) as console:
        console.write(b"ping")
        board.write(board.read(4).upper())
        assert console.read(60) == b"PING"
    meter = HostMeter(Meter(command="echo 2", unit="W"), tmp_path)
    wait_until(lambda: meter.readings or meter.ended)
    assert meter.stop() is None and meter.readings[0][1] == 2
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(HostShortage, match="rfc2217"):
        Console(SerialLink(port=f"socket://127.0.0.1:{server.getsockname()[1]}"))


def test_running_out_of_threads_is_named(ws, monkeypatch):
    def start(thread, real=threading.Thread.start):
        if thread.name.startswith("board "):
            raise RuntimeError("can't start new thread")
        real(thread)

    monkeypatch.setattr(threading.Thread, "start", start)
    ws.suite(m=scripted())
    (case,) = run_job(ws, "run").cases
    assert (case.status, case.attempts) == ("error", 1) and "raise `ulimit -u`" in case.reason


def test_only_so_many_boards_connect_at_once():
    turns, inside, leave = capacity.Turns(3, longest=600), [], threading.Event()

    def connect():
        with turns.take(lambda: None):
            inside.append(1)
            leave.wait()

    for _ in range(8):
        threading.Thread(target=connect, daemon=True).start()
    wait_until(lambda: len(inside) >= 3)
    time.sleep(0.1)
    assert len(inside) == 3
    leave.set()
    wait_until(lambda: len(inside) == 8)


@pytest.mark.parametrize("connected", [True, False])
def test_boards_give_way_only_to_a_queue_that_is_getting_through(connected, monkeypatch):
    turns = capacity.Turns(1, longest=600)

    def queue():
        with contextlib.suppress(LinkError), turns.take(lambda: None):
            if not connected:
                raise LinkError("no answer")

    with turns.take(lambda: None):
        (waiter := threading.Thread(target=queue)).start()
        wait_until(lambda: turns._free._cond._waiters)
    waiter.join()
    assert turns.are_moving == connected
    later = capacity.clock.now() + 600
    monkeypatch.setattr(capacity.clock, "now", lambda: later)
    assert not turns.are_moving


def test_boards_that_never_queued_hold_nobody_up():
    turns = capacity.Turns(2, longest=600)
    with turns.take(lambda: None), turns.take(lambda: None):
        pass
    assert not turns.are_moving


@pytest.mark.parametrize(("shells", "factor"), [(0, 1), (32, 1), (64, 2), (1000, 4)])
def test_silent_shells_wake_less_often_in_a_crowd_up_to_a_limit(shells, factor, monkeypatch):
    monkeypatch.setattr(base, "_open_sessions", set())
    for _ in range(shells):
        base._begin_session()
    assert polling_factor() == factor
