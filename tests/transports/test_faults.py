"""What every remote transport must do when the board, its disk or the harness fails."""

import random
import subprocess
import sys
import threading

import pytest

from farm.errors import Cancelled, DiskFull, LabError, LinkError
from farm.transports.connect import connect
from farm.transports.files.transfer import push
from tests.support import ROOT, wait_until
from tests.support.boards import SerialBoard
from tests.transports.conftest import REMOTE, scaled

HARNESS = """
import sys
from farm.config.board import Board
from farm.transports.connect import connect
connect(Board.model_validate_json(sys.argv[1])).run(f"sleep {sys.argv[2]}", timeout=None)
"""


@pytest.fixture(scope="module", params=REMOTE)
def virtual(request, tmp_path_factory):
    with REMOTE[request.param](tmp_path_factory.mktemp("board") / "b") as board:
        yield board


@pytest.fixture
def big(virtual, tmp_path):
    path = tmp_path / "big"
    path.write_bytes(random.Random(3).randbytes(scaled(virtual, 12_000_000)))
    return path


def once_running(virtual, word, action):
    thread = threading.Thread(target=lambda: (wait_until(lambda: virtual.running(word)), action()))
    thread.start()
    return thread


def test_a_frozen_board_is_noticed_without_a_timeout(virtual, nap, impatient):
    with connect(virtual.board()) as shell:
        freezer = once_running(virtual, nap, lambda: (impatient(), virtual.freeze()))
        try:
            with pytest.raises(LinkError, match="no answer"):
                shell.run(f"echo ran >>{shell.workdir}/runs; sleep {nap}", timeout=None)
        finally:
            freezer.join()
            virtual.thaw()
        with pytest.raises(LinkError):
            shell.run("true")
    impatient.undo()
    with connect(virtual.board()) as shell:
        shell.reap_leftovers()
        assert shell.run(f"cat {shell.workdir}/runs").stdout == b"ran\n"
    wait_until(lambda: not virtual.running(nap))


def test_a_power_cut_in_mid_push_leaves_the_old_file(virtual, big, impatient):
    target = f"{virtual.workdir}/cut/model"
    on_board = virtual.install(target, b"old")

    def cut(done, total):
        if done > total / 3:
            impatient()
            virtual.power_off()

    try:
        with connect(virtual.board()) as shell, pytest.raises(LinkError):
            push(shell, big, target, progress=cut)
    finally:
        impatient.undo()
        virtual.power_on()
    assert on_board.read_bytes() == b"old"
    with connect(virtual.board()) as shell:
        shell.reap_leftovers()
        assert list(on_board.parent.iterdir()) == [on_board]
        assert push(shell, big, target).copied == 1
    assert on_board.read_bytes() == big.read_bytes()


def test_full_and_read_only_disks(virtual, big):
    small, filler = virtual.host_path("/small"), "cat /dev/zero >/small/filler"
    big.write_bytes(big.read_bytes()[:1_000_000])

    def fill(done, total):
        if not done:
            shell.run(filler)

    with connect(virtual.board(workdir="/small/work")) as shell:
        # The first push passes the check for space and then runs out; the second is refused at once.
        for progress in (fill, None):
            with pytest.raises(DiskFull):
                push(shell, big, "/small/to/model", progress=progress)
            assert list((small / "to").iterdir()) == []
        assert shell.run("echo works; rm /small/filler").stdout == b"works\n"
    with connect(virtual.board(workdir="/.host/usr/work")) as shell:
        assert shell.run("echo works").stdout == b"works\n"
        with pytest.raises(LabError, match=r"Read-only.*set workdir to"):
            push(shell, big, "/.host/usr/work/model")


def test_an_interrupted_push_leaves_nothing(virtual, big):
    with connect(virtual.board()) as shell:
        with pytest.raises(Cancelled):
            push(shell, big, f"{shell.workdir}/stop/", progress=lambda done, _: done and shell.interrupt())
        assert shell.run(f"ls -A {shell.workdir}/stop").stdout == b""


def test_the_command_dies_with_a_killed_harness(virtual, nap):
    argv = [sys.executable, "-c", HARNESS, virtual.board().model_dump_json(exclude_unset=True), nap]
    with subprocess.Popen(argv, cwd=ROOT) as harness:
        try:
            wait_until(lambda: virtual.running(nap))
        finally:
            harness.kill()
    if isinstance(virtual, SerialBoard):
        # A console cannot tell that its reader has gone. The next connection clears up.
        connect(virtual.board()).close()
    wait_until(lambda: not virtual.running(nap))
