"""Pipes over adb's two shell services."""

import re
import shlex
import socket
import struct
from collections.abc import Callable

from farm.host.streams import ready
from farm.transports.shell import scripts
from farm.transports.shell.pipes import READ_SIZE

_HEADER = struct.Struct("<BI")
_STDIN, _STDOUT, _STDERR, _CLOSE_STDIN = 0, 1, 2, 4
# Early daemons take no larger packet.
_PACKET = 4096 - _HEADER.size


def receive(connection: socket.socket) -> bytes:
    if not (data := connection.recv(READ_SIZE)):
        raise EOFError
    # The server holds a small packet back until the last is acknowledged, which would add 40 ms a command.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
    return data


class PacketPipe:
    """`shell,v2`, which frames each stream."""

    def __init__(self, service: Callable[[str], socket.socket], command: str) -> None:
        self._socket = service(f"shell,v2,raw:{command}")
        self._buffer = bytearray()

    def write(self, data: bytes) -> None:
        pieces = (data[start : start + _PACKET] for start in range(0, len(data), _PACKET))
        self._socket.sendall(b"".join(_HEADER.pack(_STDIN, len(piece)) + piece for piece in pieces))

    def end_input(self) -> None:
        self._socket.sendall(_HEADER.pack(_CLOSE_STDIN, 0))

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        if ready([self._socket], timeout):
            self._buffer += receive(self._socket)
        streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        while len(self._buffer) >= _HEADER.size:
            kind, size = _HEADER.unpack_from(self._buffer)
            if len(self._buffer) < (end := _HEADER.size + size):
                break
            if kind in streams:
                streams[kind] += self._buffer[_HEADER.size : end]
            del self._buffer[:end]
        return bytes(streams[_STDOUT]), bytes(streams[_STDERR])

    def close(self) -> None:
        self._socket.close()


class _Terminal:
    """A `shell:` service that only holds its terminal open for another process to write to."""

    def __init__(self, service: Callable[[str], socket.socket]) -> None:
        self.socket = service("shell:echo pid=$$; read x")
        greeting = b""
        while not (found := re.search(rb"pid=(\d+)(\r*\n)", greeting)):
            greeting += receive(self.socket)
        self.path = f"/proc/{int(found[1])}/fd/1"
        self._line_end = found[2]
        self._held = b""

    def read(self) -> bytes:
        """The terminal puts a CR before every LF, so taking one off restores any data exactly."""
        data = self._held + receive(self.socket)
        returns = len(data) - len(data.rstrip(b"\r"))
        end = len(data) - min(returns, len(self._line_end) - 1)
        self._held = data[end:]
        return data[:end].replace(self._line_end, b"\n")


class TerminalPipe:
    """Clean streams from an old daemon, which has only terminals that echo, merge and cut long lines.

    Each stream gets a terminal of its own, and input travels as short lines of `printf` escapes.
    """

    def __init__(self, service: Callable[[str], socket.socket], command: str) -> None:
        self._outputs = stdout, stderr = _Terminal(service), _Terminal(service)
        decoder = 'while IFS= read -r line; do printf "$line"; done'
        inner = f"{decoder} | sh -c {shlex.quote(command)} | cat >{stdout.path}"
        self._input = service(f"shell:{{ {inner}; }} 2>&1 | cat >{stderr.path}")

    def write(self, data: bytes) -> None:
        for line in scripts.printf_lines(data, 400):
            self._input.sendall(line + b"\n")
            while ready([self._input], 0):
                receive(self._input)

    def end_input(self) -> None:
        self._input.sendall(b"\x04")

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        readable = ready([self._input, *(output.socket for output in self._outputs)], timeout)
        if self._input.fileno() in readable:
            receive(self._input)
        stdout, stderr = (out.read() if out.socket.fileno() in readable else b"" for out in self._outputs)
        return stdout, stderr

    def close(self) -> None:
        for connection in (self._input, *(output.socket for output in self._outputs)):
            connection.close()
