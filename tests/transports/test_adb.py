"""Choosing a device."""

from pathlib import Path

import pytest

from farm.config.board import Board
from farm.config.links import AdbLink
from farm.errors import LabError, LinkError
from farm.transports.adb import choose, parse_devices
from farm.transports.connect import connect
from tests.support import free_port
from tests.support.boards import Adb

DEVICES = parse_devices(
    "0123456789ABCDEF       device usb:1-1.2 product:a model:b device:c transport_id:4\n"
    "0123456789ABCDEF       device usb:1-1.3 transport_id:7\n"
    "0123456701             unauthorized usb:2-1 transport_id:8\n"
    "locked                 no permissions (missing udev rules?); see [x] usb:2-2 transport_id:9\n"
    "asleep                 offline transport_id:10\n"
)


def test_twins_are_told_apart_by_usb_path():
    assert choose("b", AdbLink(usb="1-1.3"), DEVICES).transport_id == "7"
    assert choose("b", AdbLink(serial="0123456789ABCDEF", usb="usb:1-1.2"), DEVICES).transport_id == "4"


@pytest.mark.parametrize(
    ("serial", "kind", "words"),
    [
        ("0123456789ABCDEF", LabError, "1-1.2, 1-1.3"),
        ("0123456701", LabError, "authorised"),
        ("locked", LabError, "udev"),
        ("asleep", LinkError, "offline"),
        ("123456701", LinkError, "does not see"),
    ],
)
def test_devices_that_cannot_be_used(serial, kind, words):
    with pytest.raises(LabError, match=words) as caught:
        choose("b", AdbLink(serial=serial), DEVICES)
    assert type(caught.value) is kind


def test_a_named_server_that_is_down():
    with pytest.raises(LinkError, match="adb server"):
        connect(Board(type="linux", adb=AdbLink(serial="x", server=f"127.0.0.1:{free_port()}")))


def test_android_has_no_tmp_and_the_daemon_is_confined(tmp_path):
    with Adb(tmp_path / "b") as virtual:
        assert "cannot be preloaded" not in virtual.log.read_text()
        daemon = virtual.processes()[1]
        assert "no_vsock.so" in Path(f"/proc/{daemon.pid}/maps").read_text()
        assert Path(f"/proc/{daemon.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
        virtual.host_path("/data/local/tmp").mkdir(parents=True)
        (virtual.root / "tmp").rename(virtual.root / "gone")
        with connect(virtual.board()) as shell:
            assert shell.workdir == "/data/local/tmp/npu-farm"
