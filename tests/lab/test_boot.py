"""A serial console while its board boots."""

import threading
import time

import pytest

from farm.errors import LabError, LinkError
from farm.lab.recovery import console_verdict, make_ready, recover
from farm.lab.station import LeaseOptions, Station
from farm.transports.connect import connect
from farm.transports.serial.boot import BootWatch
from tests.support import free_port, wait_until
from tests.support.boards import UBootBoard
from tests.transports.conftest import FAST


@pytest.fixture(scope="module")
def virtual(tmp_path_factory):
    with UBootBoard(tmp_path_factory.mktemp("boot") / "b", FAST, userland="busybox") as board:
        yield board


def test_a_board_at_its_boot_prompt_is_named_and_a_power_cycle_brings_it_up(virtual):
    virtual.prompt = "sunxi#"
    virtual.reset(stopped=True)
    with Station(virtual.board(ssh=f"127.0.0.1:{free_port()}"), LeaseOptions("a job")) as station:
        assert "boot loader's prompt (sunxi#)" in console_verdict(station)
    steps = []
    with Station(virtual.board(power=virtual.power), LeaseOptions("a job")) as station:
        with pytest.raises(LinkError, match="boot loader's prompt") as caught:
            make_ready(station)
        assert set(virtual.typed) == {3}, "Enter would repeat its last command"
        recover(station, str(caught.value), steps)
        assert station.shell.run("echo up").stdout == b"up\n"
    assert steps[-1] == "power-cycle: the board is back" and virtual.typed == b""


def test_a_first_contact_in_mid_countdown_waits(virtual):
    virtual.countdown = 3
    virtual.reset()
    time.sleep(0.8)
    with connect(virtual.board(serial=virtual.link["serial"] | {"connect_timeout": 60})) as shell:
        assert shell.run("echo up").stdout == b"up\n" and virtual.typed == b""


def test_a_panic_in_mid_command_is_quoted_and_the_boot_after_it_is_left_alone(virtual):
    def panic():
        wait_until(lambda: virtual.running("3006"))
        virtual.say("[  812.000123] Kernel panic - not syncing: NPU fault\r\n")
        wait_until(seen.is_set)
        virtual.reset()

    seen, virtual.countdown = threading.Event(), 1
    with Station(virtual.board(), LeaseOptions("a job")) as station:
        make_ready(station)
        threading.Thread(target=panic).start()
        with pytest.raises(LinkError, match="Kernel panic - not syncing: NPU fault"):
            station.shell.run("sleep 3006", timeout=None)
        seen.set()
        recover(station, "a panic", [])
        assert virtual.typed == b""


def test_a_board_that_never_gets_past_its_boot_loader_is_quoted(virtual):
    virtual.power_off()
    watch = BootWatch()
    watch.feed(b"U-Boot SPL 2023.04\r\nDDR training failed\r\n")
    with pytest.raises(LabError, match='last said "DDR training failed"'):
        connect(virtual.board(serial=virtual.link["serial"] | {"connect_timeout": 0.1}), boot=watch)


@pytest.mark.parametrize(
    ("printed", "is_booting", "prompt"),
    [
        ("\b\b\b 2 ", True, None),
        ("\r\x1b[2KHit any key to stop autoboot: 1", True, None),
        ("[00.412]U-Boot 2018.05\n[01.020]Loading: ####", True, None),
        ("U-Boot 2020.04\nAXERA-UBOOT=> ", True, "AXERA-UBOOT=>"),
        ("U-Boot 2020.04\nTegra210 (P3450-0000) # ", True, "Tegra210 (P3450-0000) #"),
        ("U-Boot 2020.04\nStarting kernel ...\n[    1.000000] mmc0: new card\n", True, None),
        ("Starting kernel ...\n\x1b[1mimx login: \x1b[0m[    9.000000] eth0: up\n", False, None),
        ("Starting kernel ...\nPlease press Enter to activate this console.\n", False, None),
        ("U-Boot 2020.04\n\x1b[32mroot@uboot\x1b[0m:~# ", False, None),
        ("The system is going down NOW!\nroot@b:~# ", True, None),
        ("[  900.000000] usb 1-1: U-Boot 2020.04 gadget\nbash-5.2# ", False, None),
        ("grub> ", False, "grub>"),
    ],
)
def test_what_a_console_shows(printed, is_booting, prompt):
    whole, by_byte = BootWatch(), BootWatch()
    whole.feed(printed.encode())
    for byte in printed.encode():
        by_byte.feed(bytes([byte]))
    assert {(watch.is_booting, watch.boot_prompt) for watch in (whole, by_byte)} == {(is_booting, prompt)}
