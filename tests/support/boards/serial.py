"""A board on a serial console: two ptys and a relay that keeps to the baud rate, with noise if asked."""

import contextlib
import os
import random
import select
import subprocess
import threading
import time
import tty

from tests.support import free_port, need, wait_until, write
from tests.support.boards.base import VirtualBoard, is_listening, spawn
from tests.support.boards.rootfs import PATH, program

R329_LINE = 512


class SerialBoard(VirtualBoard):
    """`loss` is the share of bytes dropped each way; `noise` the chance of a kernel line after each byte.

    With `password` the console asks for a login. `shell` is its interactive shell, such as "bash".
    """

    def __init__(
        self, tmp, baud=921600, poor=False, ser2net=False, noise=0.0, loss=0.0, seed=1, shell="sh", **options
    ):
        need(not ser2net or program("ser2net"), "ser2net")
        need(program("busybox"), "busybox-static")
        userland = options.pop("userland", "r329" if poor else "debian")
        super().__init__(tmp, userland=userland, **options)
        self.baud, self.poor, self.noise, self.loss = baud, poor, noise, loss
        self.lost = self.kernel_lines = 0
        self._shell = "busybox sh" if shell == "sh" and not poor else shell
        self._asks_login = bool(options.get("password"))
        self._random = random.Random(seed)
        self._column = 0
        self._stop = threading.Event()
        self._host_end, self._port = os.openpty()
        self._board_end, self._console = os.openpty()
        tty.setraw(self._port)
        self.device = os.ttyname(self._port)
        self._tcp_port = free_port() if ser2net else None
        self._ser2net = None
        self._relays = [
            threading.Thread(target=self._relay, args=route, daemon=True)
            for route in (
                (self._host_end, self._board_end, self._to_board),
                (self._board_end, self._host_end, self._to_host),
            )
        ]

    @property
    def link(self):
        url = f"rfc2217://127.0.0.1:{self._tcp_port}?ign_set_control"
        return {"serial": {"port": url if self._tcp_port else self.device, "baud": self.baud}}

    def __enter__(self):
        for end in (self._host_end, self._board_end):
            os.set_blocking(end, False)
        for relay in self._relays:
            relay.start()
        if self._tcp_port:
            config = write(
                self.tmp / "ser2net.yaml",
                f"""
                connection: &board
                  accepter: telnet(rfc2217),tcp(nodelay),127.0.0.1,{self._tcp_port}
                  connector: serialdev(nouucplock),{self.device},{self.baud}n81,local
                  options: {{kickolduser: true, chardelay: false}}
                """,
            )
            argv = [program("ser2net"), "-n", "-c", config, "-P", self.tmp / "ser2net.pid"]
            self._ser2net = spawn(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            wait_until(lambda: is_listening(self._tcp_port))
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        if self._ser2net:
            self._ser2net.kill()
            self._ser2net.wait()
        self._stop.set()
        for relay in self._relays:
            relay.join()
        for end in (self._host_end, self._port, self._board_end, self._console):
            os.close(end)

    def say(self, text):
        """Print on the console as the kernel would."""
        os.write(self._console, text.encode())

    def _boot(self):
        busybox = self._inside(program("busybox"))
        entry = f"{busybox} login" if self._asks_login else f"{self._shell} -i"
        # As init does: a fresh terminal and a new shell whenever the last one ends.
        once = f"{busybox} stty sane; {self._inside(program('setsid'))} -cw {entry}"
        env = {"PATH": PATH, "HOME": "/root", "TERM": "xterm", "PS1": "root@TinaLinux:/# "}
        # Not stderr: `unshare` complains there when the power is cut, and a dead board says nothing.
        ends = dict.fromkeys(("stdin", "stdout"), self._console)
        self.say("[    0.000000] Booting Linux on physical CPU 0x0\n")
        self._start(f"{{ {once}; }} 2>&1; (exit 137)", env=env, **ends)
        self._wait_for(lambda: len(self.processes()) > 1)

    def _relay(self, source, sink, alter):
        due = 0.0
        while not self._stop.is_set():
            was_waiting = select.select([source], [], [], 0)[0] and time.monotonic() - due < 0.05
            if not select.select([source], [], [], 0.05)[0]:
                continue
            data = os.read(source, max(self.baud // 2000, 16))
            # A late wake-up is made good, as a UART's buffer would, but an idle line earns no credit.
            now = time.monotonic()
            due = (due if was_waiting else now) + len(data) * 10 / self.baud
            time.sleep(max(0, due - now))
            data = alter(data)
            # A UART has no flow control: what nobody takes in time is lost.
            while data and select.select([], [sink], [], 0.5)[1]:
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(sink, data) :]

    def _lossy(self, data):
        kept = bytes(byte for byte in data if self._random.random() >= self.loss) if self.loss else data
        self.lost += len(data) - len(kept)
        return kept

    def _to_board(self, data):
        if not self._process:
            return b""
        data = self._lossy(data)
        if not self.poor:
            return data
        kept = bytearray()
        for byte in data:
            self._column = 0 if byte in b"\r\n\x03" else self._column + 1
            if self._column < R329_LINE:
                kept.append(byte)
        return bytes(kept)

    def _to_host(self, data):
        if self._random.random() < self.noise * len(data):
            self.kernel_lines += 1
            at = self._random.randrange(len(data))
            line = b"[%5d.%06d] aipu: job done {1}\r\n" % (self.kernel_lines, self._random.randrange(10**6))
            data = data[:at] + line + data[at:]
        return self._lossy(data)
