"""A real labgrid coordinator and exporter, on loopback."""

import contextlib
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from farm.config.board import Board
from farm.lab.station import LeaseOptions, Station
from tests.support import ROOT, free_port, need, wait_until, write, write_yaml
from tests.support.boards import OpenSsh, SerialBoard
from tests.support.boards.base import is_listening, spawn
from tests.support.workspace import scripted

BIN = ROOT / ".cache/labgrid/bin"
PASSWORD = "s3cret-from-labgrid"


class Lab(contextlib.ExitStack):
    def __init__(self, tmp, board):
        super().__init__()
        self.tmp, self.board, self.port = tmp, board, free_port()
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.start_coordinator()
        self.callback(lambda: self.stop(self.coordinator))
        service = {"address": "127.0.0.1", "port": self.board.port, "username": "root", "password": PASSWORD}
        power = {"model": "rest", "host": f"http://127.0.0.1:{self._power_switch()}/{{index}}", "index": 1}
        console = self.enter_context(SerialBoard(self.tmp / "console", ser2net=True))
        serial = {
            "host": "127.0.0.1",
            "port": urlsplit(console.link["serial"]["port"]).port,
            "speed": console.baud,
        }
        groups = {
            "shelf": {"NetworkService": service, "NetworkPowerPort": power},
            "uart": {"NetworkSerialPort": serial},
        }
        exported = write_yaml(self.tmp / "ex.yaml", groups)
        self.callback(
            self.stop,
            self._start("exporter", "-c", self.address, "-n", "ex", "--hostname", "127.0.0.1", exported),
        )
        # A name that holds the other, since labgrid matches places by substring.
        for words in (
            "imx-10 create",
            "imx-10 add-match ex/uart/*",
            "imx-1 create",
            "imx-1 add-match ex/shelf/*",
            "imx-1 set-tags soc=imx",
            "hidden create",
            "hidden add-match far/board/*",
        ):
            self.client("-p", *words.split())
        hidden = {"board": {"NetworkService": service, "NetworkSerialPort": serial}}
        options = ["-c", self.address, "-n", "far", "--isolated", write_yaml(self.tmp / "far.yaml", hidden)]
        self.callback(self.stop, self._start("exporter", *options))
        wait_until(lambda: self.client("resources").count("NetworkService") == 2)
        return self

    def _power_switch(self):
        board = self.board

        class Switch(BaseHTTPRequestHandler):
            def do_PUT(self):
                board.power_on() if self.rfile.read(1) == b"1" else board.power_off()
                self.send_response(200)
                self.end_headers()

        server = self.enter_context(HTTPServer(("127.0.0.1", 0), Switch))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        return server.server_port

    def _start(self, program, *arguments):
        with (self.tmp / f"{program}.log").open("ab") as log:
            return spawn([BIN / f"labgrid-{program}", *arguments], cwd=self.tmp, stdout=log, stderr=log)

    def start_coordinator(self):
        self.coordinator = self._start("coordinator", "-l", self.address)
        wait_until(lambda: is_listening(self.port))

    def stop(self, process):
        process.kill()
        process.wait()

    def client(self, *arguments):
        env = os.environ | {"LG_COORDINATOR": self.address}
        done = subprocess.run([BIN / "labgrid-client", *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def entry(self, **choice):
        link = {"coordinator": self.address, "client": BIN / "labgrid-client", **choice}
        return {"type": "linux", "labgrid": link, "reconnect_timeout": 0.1}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    need(BIN.exists(), "labgrid in .cache/labgrid, which `make test` installs")
    with (
        OpenSsh(tmp_path_factory.mktemp("board"), password=PASSWORD) as board,
        Lab(tmp_path_factory.mktemp("labgrid"), board) as lab,
    ):
        yield lab


def test_a_run_takes_address_password_and_power_from_its_place_and_gives_it_back(ws, lab):
    ws.boards(b=lab.entry(tags={"soc": "imx"}), lost=lab.entry(place="imx"), uart=lab.entry(place="imx-10"))
    ws.suite(m=scripted())
    lab.board.power_off()
    outcome = ws.run("-v")
    case = outcome.cases["m[b-cpu]"]
    assert (case["status"], case["conditions"]["facts"]["labgrid place"]) == ("passed", "imx-1")
    assert case["retries"][0]["recovery"][-1] == "power-cycle: the board is back"
    over_serial = outcome.cases["m[uart-cpu]"]
    assert (over_serial["status"], over_serial["conditions"]["transport"]) == ("passed", "serial")
    assert "no labgrid place matches name=imx" in outcome.cases["m[lost-cpu]"]["reason"]
    assert "imx-1" not in lab.client("who") and lab.client("reservations") == ""
    stored = b"".join(file.read_bytes() for file in ws.root.rglob("*") if file.is_file())
    assert PASSWORD not in outcome.stderr and PASSWORD.encode() not in stored


def test_an_isolated_exporter_is_the_way_to_its_ssh_and_serial_ports(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    entry = lab.entry(place="hidden", client=str(BIN / "labgrid-client"))
    board = Board.model_validate(entry | {"name": "b", "folder": tmp_path})
    with OpenSsh(tmp_path / "gate", poor=True, config="LogLevel DEBUG1") as gate:
        # The exporter gives this machine's name, which leads to the gate.
        write(
            tmp_path / ".ssh/config",
            "Host * !127.0.0.1\n HostName 127.0.0.1\n"
            f" Port {gate.port}\n IdentityFile {gate.key}\n User root\n",
        )
        with Station(board, LeaseOptions("a job")) as station:
            station.acquire()
            assert station.shell.run("echo $SSH_CONNECTION").stdout.split()[-1] == b"%d" % lab.board.port
            with station.open_shell(station.board.model_copy(update={"transport": "serial"})) as console:
                assert console.run("echo $TERM").stdout == b"xterm\n"
        assert gate.log.read_text().count("server_request_direct_tcpip") == 2


def test_a_second_host_waits_and_a_dead_owner_is_reaped(ws, lab, tmp_path):
    ws.boards(b=lab.entry(place="imx-1"))
    ws.suite(m=scripted())
    holder = ws.start("exec", "b", "sleep 3005")
    wait_until(lambda: lab.board.running("3005"))
    # With file locks of its own, as another host has, only labgrid keeps this job out.
    elsewhere = {"FARM_LOCK_DIR": str(tmp_path / "locks")}
    reason = ws.run("--wait", "0", env=elsewhere).only["reason"]
    assert "is busy" in reason and f"-{holder.pid}-" in reason
    assert f"-{holder.pid}-" in ws.job("status").result["boards"][0]["holder"]
    holder.kill()
    holder.communicate()
    assert "imx-1" in lab.client("who")
    assert ws.run("--wait", "1m", env=elsewhere).code == 0
    assert lab.client("reservations") == ""


def test_a_coordinator_restart_makes_the_measurement_invalid(ws, lab):
    began, go = lab.board.tmp / "began", lab.board.tmp / "go"
    ws.boards(b=lab.entry(place="imx-1"))
    ws.suite(m=scripted(f"touch {began}; until [ -e {go} ]; do sleep 0.1; done; echo took 2 ms"))
    wait_until(
        lambda: (
            "imx-1:" in (lab.tmp / "places.yaml").read_text() if (lab.tmp / "places.yaml").exists() else None
        )
    )
    job = ws.start("run")
    wait_until(began.exists)
    lab.stop(lab.coordinator)
    lab.start_coordinator()
    go.touch()
    job.communicate(timeout=120)
    (case,) = ws.runs()[0].cases
    assert (job.returncode, case.status, case.typical_ms) == (3, "invalid", 2)
    assert "lock was lost" in case.reason
