"""Boards under QEMU, from what setup.sh built. They listen on loopback, and can reach nothing."""

import contextlib
import re
import socket
import subprocess
import threading

from tests.support import ROOT, free_port, need, wait_until
from tests.support.boards.base import is_listening, spawn

BUILT = ROOT / ".cache/emulated"
PASSWORD = "emulated"
# Defences that only slow an emulator down. With random addresses, QEMU translates every process anew.
KERNEL_ARGUMENTS = (
    "console=ttyAMA0 nokaslr norandmaps kpti=0 mitigations=off init_on_alloc=0 audit=0 lsm=capability "
    "cryptomgr.notests"
)


class Emulator:
    """QEMU is started afresh for every boot, since its own reset sometimes hangs the arm64 kernel."""

    def __init__(self, tmp):
        need((BUILT / "firmware.elf").exists(), "the images that tests/emulated/setup.sh builds")
        self.tmp, self.uart_port, self.boots = tmp, free_port(), 0
        self.serial = f"socket://127.0.0.1:{self.uart_port}"
        self.power = f'kill -KILL "$(cat {tmp}/pid)"'
        self._process, self._off = None, threading.Event()
        self._supply = threading.Thread(target=self._keep_running, daemon=True)

    def __enter__(self):
        self._supply.start()
        wait_until(lambda: self.boots and is_listening(self.uart_port))
        return self

    def __exit__(self, *_):
        self._off.set()
        while self._supply.is_alive():
            self._process.kill()
            self._supply.join(0.1)

    def power_cycle(self):
        boots = self.boots
        self._process.kill()
        wait_until(lambda: self.boots > boots)

    def console(self):
        """All that the UART has sent since the last boot."""
        assert self._supply.is_alive(), (self.tmp / "qemu.log").read_text()
        log = self.tmp / f"uart{self.boots}.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def _keep_running(self):
        while not self._off.is_set():
            uart = f"socket,id=uart,host=127.0.0.1,port={self.uart_port},server=on,wait=off,nodelay=on"
            argv = [*self._machine(), "-nodefaults", "-display", "none", "-no-reboot", "-pidfile", "pid"]
            argv += ["-chardev", f"{uart},logfile=uart{self.boots + 1}.log", "-serial", "chardev:uart"]
            with (self.tmp / "qemu.log").open("ab") as log:
                self._process = spawn(argv, cwd=self.tmp, stdout=log, stderr=log)
            self.boots += 1
            if self._process.wait() > 0:
                return


class Arm64(Emulator):
    def __init__(self, tmp):
        super().__init__(tmp)
        self.ssh_port = free_port()
        subprocess.run(["cp", "--sparse=always", BUILT / "disk.img", tmp], check=True)

    def entry(self, **keys):
        """For an inventory. The password goes in BOARD_PASSWORD."""
        login = {"user": "root", "password_env": "BOARD_PASSWORD"}
        return {
            "type": "linux",
            "ssh": {"host": "127.0.0.1", "port": self.ssh_port, "connect_timeout": 20, **login},
            "serial": {"port": self.serial, "connect_timeout": 30, **login},
            "power": self.power,
            "boot_timeout": 300,
            **keys,
        }

    def wait_until_up(self):
        wait_until(lambda: re.search("login: |Kernel panic", self.console()), 300)
        assert "Kernel panic" not in self.console(), self.console()[-3000:]
        wait_until(self._ssh_greets, 300)

    def _ssh_greets(self):
        """QEMU accepts the connection even before dropbear listens."""
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.ssh_port), 10) as link:
            return link.recv(4) == b"SSH-"

    def _machine(self):
        return [
            *("qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a53", "-m", "1024"),
            *("-kernel", BUILT / "vmlinuz", "-initrd", BUILT / "initrd.gz", "-append", KERNEL_ARGUMENTS),
            *(
                "-drive",
                "file=disk.img,format=raw,if=none,id=disk",
                "-device",
                "virtio-blk-device,drive=disk",
            ),
            *("-netdev", f"user,id=net,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"),
            *("-device", "virtio-net-device,netdev=net", "-device", "virtio-rng-device"),
        ]


class CortexM3(Emulator):
    def _machine(self):
        return ["qemu-system-arm", "-machine", "mps2-an385", "-kernel", BUILT / "firmware.elf"]
