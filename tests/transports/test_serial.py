"""Noisy consoles, logins and ports."""

import os
import random
import subprocess

import pytest

from farm.config.links import SerialLink
from farm.errors import LabError, LinkError
from farm.transports.connect import connect
from farm.transports.files.transfer import push, read_folder
from farm.transports.serial.port import Console
from tests.support.boards import SerialBoard
from tests.transports.conftest import FAST


@pytest.mark.parametrize("poor", [False, True])
def test_exact_despite_kernel_lines_and_lost_bytes(tmp_path, poor):
    data, console = random.Random(4).randbytes(40_000), bytearray()
    (tmp_path / "data").write_bytes(data)
    with (
        SerialBoard(tmp_path / "b", FAST, poor=poor, noise=1e-3, loss=1e-4) as virtual,
        connect(virtual.board(), on_console=console.extend) as shell,
    ):
        push(shell, tmp_path / "data", "/tmp/in/data")
        assert read_folder(shell, "/tmp/in") == {"data": data}
        for number in range(1, 11):
            done = shell.run(f"echo . >>/tmp/runs; wc -l </tmp/runs; echo '[  1.000000] mine'; exit {number}")
            assert (done.exit_code, done.stdout) == (number, b"%d\n[  1.000000] mine\n" % number)
        assert virtual.lost > 3 and virtual.kernel_lines > 20
    assert console.count(b"aipu: job done") > 20 and b"#f " not in console


@pytest.mark.parametrize("left_behind", [b"echo 'half a quote\n", b"cat\n", b"mesg -n 1 "])
def test_any_state_of_a_bash_prompt(tmp_path, left_behind):
    """bash wraps its prompt in bracketed-paste escapes."""
    with SerialBoard(tmp_path / "b", FAST, shell="bash") as virtual:
        with Console(virtual.board().serial) as console:
            console.write(left_behind)
        with connect(virtual.board()) as shell:
            assert shell.run("echo ok").stdout == b"ok\n"


def test_login(tmp_path, monkeypatch):
    console = bytearray()
    with SerialBoard(tmp_path / "b", FAST, password="pa55 word") as virtual:
        board = virtual.board(serial=virtual.link["serial"] | {"user": "root", "password_env": "PW"})
        monkeypatch.setenv("PW", "wrong")
        with pytest.raises(LabError, match="refused the login"):
            connect(board)
        monkeypatch.setenv("PW", "pa55 word")
        with connect(board, on_console=console.extend) as shell:
            assert shell.run("id -u").stdout == b"0\n"
    assert b"login:" in console and b"pa55" not in console


def test_a_busy_port_and_a_silent_one(tmp_path):
    with SerialBoard(tmp_path / "b", FAST) as virtual:
        board = virtual.board(serial=virtual.link["serial"] | {"connect_timeout": 0.5})
        with Console(board.serial), pytest.raises(LabError, match="in use") as caught:
            connect(board)
        assert type(caught.value) is LabError
        virtual.power_off()
        with pytest.raises(LinkError, match="no shell answered"):
            connect(board)
        port = os.open(virtual.device, os.O_RDONLY | os.O_NOCTTY)
        with subprocess.Popen(["sleep", "600"], stdin=port) as terminal:
            os.close(port)
            try:
                with pytest.raises(LabError, match=f"pid {terminal.pid}"):
                    connect(board)
            finally:
                terminal.kill()


def test_console_bytes_lines_and_unplugging():
    device, port = os.openpty()
    with Console(SerialLink(port=os.ttyname(port), dtr=False, rts=False)) as console:
        assert console.read(0.01) == b"" and not console.set_lines(dtr=True)
        console.write(b"\x00\xff\n")
        assert os.read(device, 10) == b"\x00\xff\n"
        os.write(device, b"\x03")
        assert console.read(30) == b"\x03"
        os.close(device)
        os.close(port)
        with pytest.raises(LinkError, match="went away"):
            console.read(30)


def test_modem_lines_are_set_before_opening():
    """pyserial's loopback port wires DTR to DSR and RTS to CTS."""
    with Console(SerialLink(port="loop://", dtr=False, rts=True)) as console:
        assert (console._port.dsr, console._port.cts) == (False, True)
        assert console.set_lines(dtr=True) and console._port.dsr


def test_a_missing_port_is_a_link_error(tmp_path):
    with pytest.raises(LinkError, match="No such file"):
        Console(SerialLink(port=str(tmp_path / "ttyUSB9")))


def test_a_slow_board_is_waited_for_and_asked_nothing_twice(tmp_path):
    with SerialBoard(tmp_path / "b", FAST, shell="dash") as virtual:
        slow = '#!/bin/sh\n[ ! -e /slow ] || { echo >>/sums; sleep 0.8; }\nexec /usr/bin/md5sum "$@"\n'
        virtual.install("/usr/local/bin/md5sum", slow)
        with connect(virtual.board()) as shell:
            virtual.install("/slow", "")
            assert [shell._wire.request(f"r={number}") for number in range(2)] == [b"0", b"1"]
            virtual.host_path("/slow").unlink()
            assert virtual.host_path("/sums").read_text() == "\n" * 4
            assert shell._wire.patience > 15
