"""A board behind the real adb server. Server and daemon share a network namespace that has only loopback."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, need, wait_until
from tests.support.boards.base import VirtualBoard, spawn
from tests.support.boards.rootfs import PATH, program

ADBD = ROOT / ".cache" / "adbd"
HERE = Path(__file__).parent
SCAN_NOTHING = {"ADB_MDNS": "0", "ADB_EMU": "0", "ADB_LOCAL_TRANSPORT_MAX_PORT": "0", "ADB_USB": "0"}
DAEMON_PORT, OLD_DAEMON_PORT = 6555, 6556


class Adb(VirtualBoard):
    def __init__(self, tmp, shell_v2=True, *, poor=False, userland="debian", **options):
        for name, package in {"adb": "adb", "ip": "iproute2", "cc": "gcc"}.items():
            need(program(name), package)
        need((ADBD / "adbd").exists(), "adbd, which tests/support/boards/get_adbd.sh fetches")
        super().__init__(tmp, userland="r329" if poor else userland, **options)
        self.shell_v2 = shell_v2
        self.serial = f"127.0.0.1:{DAEMON_PORT if shell_v2 else OLD_DAEMON_PORT}"
        self._helpers = []
        self._guard = self.tmp / "no_vsock.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", self._guard, HERE / "no_vsock.c"], check=True)

    @property
    def link(self):
        return {"adb": {"serial": self.serial, "server": f"127.0.0.1:{self.port}"}}

    def __exit__(self, *_):
        super().__exit__()
        for helper in self._helpers:
            helper.kill()
            helper.wait()

    def _start_server(self):
        """Its listening socket is made out here, and is the only way into the namespace."""
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log.open("ab") as log:
            self.port = listener.getsockname()[1]
            script = (
                "ip link set lo up; [ ! -d /dev/bus/usb ] || mount -n -t tmpfs tmpfs /dev/bus/usb; "
                f"exec adb -L acceptfd:{listener.fileno()} nodaemon server"
            )
            env = {"PATH": f"{os.environ['PATH']}:{PATH}", "HOME": str(self.tmp), "TMPDIR": str(self.tmp)}
            options = {"env": env | SCAN_NOTHING, "stdout": log, "stderr": log}
            server = spawn(["unshare", "-nm", "sh", "-ec", script], pass_fds=[listener.fileno()], **options)
        self._helpers.append(server)
        # Only once it has become adb is its namespace certain to be its own.
        wait_until(lambda: Path(f"/proc/{server.pid}/comm").read_text() == "adb\n")
        self._network = Path(f"/proc/{server.pid}/ns/net")
        assert self._network.readlink() != Path("/proc/self/ns/net").readlink()
        if not self.shell_v2:
            relay = [sys.executable, HERE / "old_adbd.py", OLD_DAEMON_PORT, DAEMON_PORT]
            self._helpers.append(spawn(["nsenter", f"--net={self._network}", *relay]))

    def _listens(self, port):
        tables = (self._network.parent.parent / "net" / name for name in ("tcp", "tcp6"))
        rows = [row.split() for table in tables if table.exists() for row in table.read_text().splitlines()]
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

    def _boot(self):
        if not self._helpers:
            self._start_server()
        libraries = ":".join(str(path) for path in (*ADBD.glob("usr/lib/*/android"), *ADBD.glob("usr/lib/*")))
        loader = next(Path("/usr/lib").glob("*/ld-linux*.so*"))
        # Given to the loader, neither setting reaches the board's commands. A missing guard stops the boot.
        daemon = [self._inside(loader), "--library-path", libraries, "--preload", self._guard, ADBD / "adbd"]
        command = f"[ -s {shlex.quote(str(self._guard))} ] && ADBD_PORT={DAEMON_PORT} "
        self._start(command + shlex.join(map(str, daemon)), prefix=["nsenter", f"--net={self._network}"])
        self._wait_for(
            lambda: self._listens(DAEMON_PORT) and (self.shell_v2 or self._listens(OLD_DAEMON_PORT))
        )
