"""A port on this computer that leads, through an ssh host, to a port that only that host can reach."""

import socket
import threading
from collections.abc import Sequence
from contextlib import closing, suppress

import paramiko

from farm.errors import LabError
from farm.host.process import ready
from farm.transports.shell.pipes import READ_SIZE
from farm.transports.ssh.paramiko_link import ParamikoLink
from farm.transports.ssh.route import Hop

_POLL_SECONDS = 0.1


class Tunnel:
    """Serves one connection at a time, as a serial port does."""

    def __init__(self, hops: Sequence[Hop], host: str, port: int) -> None:
        self._hops, self._target = hops, (host, port)
        # At once, so that a refused login is told as such and not as a dead port.
        self._link = self._logged_in()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._closed = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._link.close()

    def _logged_in(self) -> ParamikoLink:
        link = ParamikoLink()
        link.connect(self._hops)
        return link

    def _serve(self) -> None:
        with self._listener:
            while not self._closed.is_set():
                if ready([self._listener], _POLL_SECONDS):
                    with suppress(OSError, EOFError, LabError, paramiko.SSHException):
                        self._carry(self._listener.accept()[0])
        self._link.close()

    def _carry(self, near: socket.socket) -> None:
        with near:
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not self._link.is_up:
                self._link = self._logged_in()
            with closing(self._link.reach(*self._target)) as far:
                while not self._closed.is_set():
                    readable = ready([near, far], _POLL_SECONDS)
                    for source, sink in ((near, far), (far, near)):
                        if source.fileno() in readable:
                            if not (data := source.recv(READ_SIZE)):
                                return
                            sink.sendall(data)
