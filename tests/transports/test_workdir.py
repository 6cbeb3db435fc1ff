"""Workdirs that cannot be used, and pushes that must outlive a power cut."""

import subprocess

import pytest

from farm.errors import LabError
from farm.lab.recovery import make_ready
from farm.lab.station import LeaseOptions, Station
from farm.transports.connect import connect
from farm.transports.files.transfer import push
from tests.support import write
from tests.support.boards import OpenSsh


@pytest.fixture(scope="module")
def virtual(tmp_path_factory):
    with OpenSsh(tmp_path_factory.mktemp("workdir") / "b") as board:
        yield board


def test_a_noexec_workdir_is_the_fault_of_the_lab_once_it_stops_a_program(virtual):
    inside = ["nsenter", "-m", "-t", str(virtual.processes()[0].pid)]
    subprocess.run([*inside, "mount", "-n", "-o", "remount,noexec", virtual.root / "small"], check=True)
    with connect(virtual.board(workdir="/small/work")) as shell:
        assert shell.run("echo 'echo ran' >t; chmod +x t; sh t", cwd=shell.workdir).stdout == b"ran\n"
        with pytest.raises(LabError, match=r"/small/work, .*noexec.*; set workdir"):
            shell.run("./t", cwd=shell.workdir)
    with connect(virtual.board()) as shell:
        assert shell.run(": >t; ./t", cwd=shell.workdir).exit_code == 126


def test_a_read_only_workdir_is_the_fault_of_the_lab(virtual):
    with Station(virtual.board(workdir="/.host/usr/work"), LeaseOptions("a job")) as station:
        make_ready(station)
        for use in (station.scratch, lambda: station.deploy("slot", {"model": b"weights"})):
            with pytest.raises(LabError, match=r"Read-only file system.*; set workdir"):
                use()


def test_a_durable_push_syncs_on_both_sides_of_the_rename_and_says_if_it_cannot(virtual, tmp_path):
    model = write(tmp_path / "model", "new")
    virtual.install("/tmp/to/model", "old")
    virtual.install("/usr/local/bin/sync", "#!/bin/sh\ncat /tmp/to/model >>/synced\n")
    with connect(virtual.board()) as shell:
        push(shell, model, "/tmp/to/", durable=True)
        assert virtual.host_path("/synced").read_text() == "oldnew"
        virtual.install("/usr/local/bin/sync", "#!/bin/sh\necho Input/output error >&2; exit 1\n")
        with pytest.raises(LabError, match="Input/output error"):
            push(shell, model, "/tmp/to/", durable=True)
