import contextlib
import secrets
from pathlib import Path

import psutil
import pytest

from farm.config.board import Board
from farm.transports.connect import connect
from farm.transports.serial import boot
from farm.transports.shell import base as shell_module
from tests.support.boards import Adb, Dropbear, LegacySsh, OpenSsh, SerialBoard

FAST = 4_000_000


class Local(contextlib.nullcontext):
    """This machine, with as much of a virtual board's interface as it can have."""

    def __init__(self, tmp):
        super().__init__(self)
        self.workdir = str(tmp / "workdir")
        self.host_path = Path

    def board(self, **overrides):
        return Board.model_validate({"type": "host", "name": "virtual", "workdir": self.workdir, **overrides})

    def running(self, word):
        return [found for found in psutil.process_iter(["cmdline"]) if word in (found.info["cmdline"] or ())]


REMOTE = {
    "openssh": OpenSsh,
    "legacy": lambda tmp: LegacySsh(tmp, poor=True),
    "dropbear": Dropbear,
    "adb": Adb,
    "old-adb": lambda tmp: Adb(tmp, shell_v2=False, poor=True),
    "serial": lambda tmp: SerialBoard(tmp, FAST),
    "poor-serial": lambda tmp: SerialBoard(tmp, FAST, poor=True),
    "ser2net": lambda tmp: SerialBoard(tmp, FAST, ser2net=True),
}
EVERY = {"local": Local, **REMOTE}


@pytest.fixture(scope="module", params=EVERY)
def virtual(request, tmp_path_factory):
    with EVERY[request.param](tmp_path_factory.mktemp("board") / "b") as board:
        yield board


@pytest.fixture(scope="module")
def shell(virtual):
    with connect(virtual.board()) as connected:
        yield connected


@pytest.fixture(autouse=True)
def no_countdown(monkeypatch):
    """These boards have no boot loader, so listening for one would only cost time."""
    monkeypatch.setattr(boot, "COUNTDOWN_TICK", 0.1)


@pytest.fixture
def local(tmp_path):
    with connect(Local(tmp_path).board()) as connected:
        yield connected


@pytest.fixture
def folder(shell):
    """A path on the board that does not exist yet."""
    return f"{shell.workdir}/{secrets.token_hex(4)}"


@pytest.fixture
def nap():
    """A long time to sleep, by which the sleeping process can be found."""
    return str(10**6 + secrets.randbelow(10**6))


@pytest.fixture
def impatient(monkeypatch):
    """Call it once connected, so that a dead board is given up on sooner."""

    def shorten():
        monkeypatch.setattr(shell_module, "QUIET", 0.2)
        monkeypatch.setattr(shell_module, "PATIENCE", 0.7)

    shorten.undo = monkeypatch.undo
    return shorten


def scaled(virtual, size):
    return size // 200 if isinstance(virtual, SerialBoard) else size
