"""The units of a delivery take turns at one address, each with its own host key."""

import shutil

import pytest

from farm.errors import LabError
from farm.lab.station import LeaseOptions, Station
from farm.transports.connect import trust_host_key
from farm.transports.ssh.hostkeys import HostKey, KnownHost, forget_unit
from tests.support.boards import OpenSsh
from tests.support.boards.ssh import make_key


@pytest.fixture(scope="module")
def fixture(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("units") / "b", poor=True) as virtual:
        yield virtual


def plug_in(fixture, key):
    """sshd reads its key again for each connection."""
    shutil.copy(key, fixture.host_key)
    shutil.copy(f"{key}.pub", f"{fixture.host_key}.pub")


def log_in(board, serial=None, name="virtual"):
    with Station(board, LeaseOptions("farm accept", unit=serial and (name, serial))) as station:
        station.acquire()
        assert station.shell.run("echo in").stdout == b"in\n"


@pytest.mark.parametrize("legacy", [False, True])
def test_a_new_serial_number_may_bring_a_new_key_and_a_known_one_may_not(fixture, tmp_path, legacy):
    first, second = make_key(tmp_path / "first"), make_key(tmp_path / "second")
    board, strict = (
        fixture.board(folder=tmp_path, ssh=fixture.link["ssh"] | {"legacy": legacy, "host_key": policy})
        for policy in ("accept-new", "strict")
    )
    plug_in(fixture, first)
    log_in(board, "SN 1")
    plug_in(fixture, second)
    for refused in ((strict, "SN 2"), (board, None), (board, "SN 2", "another board")):
        with pytest.raises(LabError, match="has changed"):
            log_in(*refused)
    log_in(board, "SN 2")
    plug_in(fixture, first)
    log_in(board, "SN 1")
    log_in(board)
    with pytest.raises(LabError, match=r"unit SN 2 had.*`farm trust virtual`"):
        log_in(board, "SN 2")
    trust_host_key(board)
    log_in(board, "SN 2")


def test_fifty_units_with_retests_and_a_mistyped_number(fixture, tmp_path):
    board = fixture.board(folder=tmp_path)

    def present(serial, unit):
        KnownHost(board, "bench", "accept-new", serial).check(HostKey("ssh-rsa", f"key{unit}"))

    present("序号 #7,*", 6)
    forget_unit(board.known_hosts, board.type, "序号 #7,*")
    for unit in [*range(50), *range(0, 50, 7)]:
        present(f"序号 #{unit},*", unit)
    with pytest.raises(LabError, match="Check the serial number"):
        present("序号 #7,*", 8)
    # Once another unit has been tested, trusting the address no longer speaks for the one refused.
    present("序号 #8,*", 8)
    KnownHost(board, "bench", "accept-new").replace(HostKey("ssh-rsa", "key8"))
    present("序号 #7,*", 7)
