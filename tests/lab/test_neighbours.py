"""A second workload on a board: it overlaps the first, and nothing of it outlives its job."""

import os
import secrets
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.errors import Cancelled, LinkError
from farm.lab.station import LeaseOptions, Station
from farm.transports.serial import boot
from farm.transports.serial import shell as serial_shell
from tests.support import wait_until
from tests.support.boards import Adb, Dropbear, SerialBoard

BOARDS = {"ssh": Dropbear, "adb": Adb, "serial": lambda tmp: SerialBoard(tmp, 4_000_000, userland="busybox")}

# Starts the sampler and a neighbour, says so, and waits to be killed.
HARNESS = """
import sys, threading
from farm.config.board import Board
from farm.lab.sampling.monitor import Monitor
from farm.lab.station import LeaseOptions, Station
from farm.transports.serial import boot, shell
boot.COUNTDOWN_TICK, shell.WATCHDOG_SECONDS = 0.1, 2
with Station(Board.model_validate_json(sys.argv[1]), LeaseOptions("test")) as station:
    station.connect()
    with Monitor(station) as monitor, station.neighbour() as neighbour:
        monitor.start(3600)
        neighbour.run(f"sleep {sys.argv[2]}", timeout=None)
"""


@pytest.fixture(scope="module", params=BOARDS)
def virtual(request, tmp_path_factory):
    with BOARDS[request.param](tmp_path_factory.mktemp("board") / "b") as board:
        yield board


@pytest.fixture
def station(virtual, monkeypatch):
    monkeypatch.setattr(boot, "COUNTDOWN_TICK", 0.1)
    with Station(virtual.board(limits={"cache_size": 150}), LeaseOptions("test")) as connected:
        connected.connect()
        yield connected


@pytest.fixture
def nap():
    return str(10**6 + secrets.randbelow(10**6))


def test_each_can_finish_only_while_the_other_runs_and_keeps_its_own_output(station):
    def meet(board, own, other):
        folder, outputs = board.deploy("same", {"model": own.encode() * 100}), board.scratch()
        wait = f"touch /tmp/{own}; until [ -e /tmp/{other} ]; do sleep 0.05; done"
        script = f"mkdir -p {outputs}; {wait}; head -c 3 model | tee {outputs}/out; seq 3000 >&2; exit 7"
        return board.run(script, cwd=folder), outputs

    with ThreadPoolExecutor(1) as pool, station.neighbour() as neighbour:
        beside = pool.submit(meet, neighbour, "b", "a")
        (first, _), (second, outputs) = meet(station, "a", "b"), beside.result()
        station.tidy()
        assert neighbour.fetch(outputs) == {"out": b"bbb"}
    assert (first.stdout, second.stdout, first.exit_code, second.exit_code) == (b"aaa", b"bbb", 7, 7)
    assert first.stderr == second.stderr == "".join(f"{n}\n" for n in range(1, 3001)).encode()
    assert station.fetch(outputs) == {}


def test_a_failure_ends_the_neighbour_and_spares_the_station(virtual, station, nap):
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError), station.neighbour() as neighbour:
        neighbour.run(f"sleep {nap} >/dev/null 2>&1 &")
        beside = pool.submit(neighbour.run, f"sleep {nap}", timeout=None)
        wait_until(lambda: len(virtual.running(nap)) == 2)
        raise ZeroDivisionError
    assert isinstance(beside.exception(), Cancelled)
    wait_until(lambda: not virtual.running(nap), 5)
    with pytest.raises(Cancelled):
        neighbour.run("true")
    assert station.run("echo alive").stdout == b"alive\n"


def test_a_killed_harness_leaves_no_neighbour_and_no_sampler(virtual, nap):
    virtual.install("/tmp/zone/temp", "40000\n")
    entry = virtual.board(sensors={"temperature": "/tmp/zone/temp"}).model_dump_json(exclude_defaults=True)

    with subprocess.Popen([sys.executable, "-c", HARNESS, entry, nap]) as harness:
        wait_until(lambda: virtual.running(nap) or harness.poll() is not None)
        assert virtual.running("0.50")
        os.kill(harness.pid, signal.SIGKILL)
    wait_until(lambda: not (virtual.running(nap) or virtual.running("0.50") or virtual.running("watchdog")))


def test_an_idle_console_stays_connected_and_a_stalled_host_sees_a_lost_link(tmp_path, monkeypatch, nap):
    monkeypatch.setattr(boot, "COUNTDOWN_TICK", 0.1)
    monkeypatch.setattr(serial_shell, "WATCHDOG_SECONDS", 1)
    with (
        BOARDS["serial"](tmp_path / "b") as virtual,
        Station(virtual.board(), LeaseOptions("test")) as station,
    ):
        station.connect()
        station.run(f"sleep {nap} >/dev/null 2>&1 &")
        time.sleep(5)
        assert virtual.running(nap) and station.run("echo alive").stdout == b"alive\n"
        with station.shell._wire.turn():
            wait_until(lambda: not virtual.running(nap))
        monkeypatch.setattr("farm.transports.shell.base.PATIENCE", 0.5)
        with pytest.raises(LinkError):
            station.run("true")
