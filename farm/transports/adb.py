"""A shell over adb: choosing the device, pipes over its two shell services, and pushing over sync."""

import contextlib
import os
import re
import shlex
import socket
import struct
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import adbutils

from farm.config.links import AdbLink
from farm.errors import Cancelled, LabError, LinkError
from farm.host import clock
from farm.host.process import ready
from farm.transports.shell import checksums, scripts
from farm.transports.shell.base import PATIENCE
from farm.transports.shell.piped import PipedShell
from farm.transports.shell.pipes import READ_SIZE, Pipe
from farm.transports.shell.sources import Payload

_SYNC = struct.Struct("<4sI")
_SYNC_DATA = 64 * 1024
_SYNC_BLOCK = 1 << 19
_DEVICE = re.compile(r"(?P<serial>\S.*?)\s+(?P<state>no permissions|[a-z]+)(?P<details>(?: .*)?)")
_HEADER = struct.Struct("<BI")
_STDIN, _STDOUT, _STDERR, _CLOSE_STDIN = 0, 1, 2, 4
# Early daemons take no larger packet.
_PACKET = 4096 - _HEADER.size


@dataclass(frozen=True)
class AdbDevice:
    serial: str
    state: str
    usb: str | None
    transport_id: str | None


def parse_devices(listing: str) -> list[AdbDevice]:
    """Read the output of `adb devices -l`."""
    devices = []
    for line in listing.splitlines():
        if found := _DEVICE.fullmatch(line.replace("(no serial number)", "?")):
            details = dict(re.findall(r" (usb|transport_id):(\S+)", found["details"]))
            devices.append(
                AdbDevice(found["serial"], found["state"], *map(details.get, ("usb", "transport_id")))
            )
    return devices


def choose(board: str, link: AdbLink, devices: list[AdbDevice]) -> AdbDevice:
    usb = link.usb and link.usb.removeprefix("usb:")
    fits = [one for one in devices if link.serial in (None, one.serial) and usb in (None, one.usb)]
    if len(fits) > 1:
        raise LabError(
            f"{len(fits)} adb devices have the serial number of {board}, {link.serial}; choose one with "
            f"adb: {{usb: PATH}}, from {', '.join(str(device.usb) for device in fits)}"
        )
    if not fits:
        seen = ", ".join(f"{one.serial} (usb {one.usb})" if one.usb else one.serial for one in devices)
        raise LinkError(f"adb does not see {board} ({link.serial or link.usb}); it sees {seen or 'nothing'}")
    if fits[0].state == "unauthorized":
        raise LabError(f"{board} has not authorised this computer; accept its adb key on the device")
    if fits[0].state == "no permissions":
        raise LabError(f"no permission to use {board} over USB; add a udev rule, and join the plugdev group")
    if fits[0].state != "device":
        raise LinkError(f"adb sees {board} as {fits[0].state}; check its power and cable")
    return fits[0]


class ServerLink:
    """One device behind an adb server."""

    def __init__(self, board: str, link: AdbLink) -> None:
        host, _, port = (link.server or "").rpartition(":")
        port = port or os.environ.get("ANDROID_ADB_SERVER_PORT", "5037")
        self._address = (host or os.environ.get("ANDROID_ADB_SERVER_HOST", "127.0.0.1"), int(port))
        self._timeout = link.connect_timeout
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._client = adbutils.AdbClient(*self._address, socket_timeout=self._timeout)
        try:
            if link.server:
                # adbutils would start a server on this machine in place of one that does not answer.
                socket.create_connection(self._address, self._timeout).close()
            device = self._find(board, link)
            by_id = device.transport_id
            self._select = f"host:transport-id:{by_id}" if by_id else f"host:transport:{device.serial}"
            about = f"host-transport-id:{by_id}" if by_id else f"host-serial:{device.serial}"
            self._has_v2 = "shell_v2" in self._query(f"{about}:features").split(",")
        except (OSError, EOFError, adbutils.AdbError) as error:
            server = ":".join(map(str, self._address))
            raise LinkError(f"cannot reach {board} through the adb server at {server}: {error}") from None
        except RuntimeError:
            raise LabError(
                f"{board} needs an adb server; install adb, or set server under its adb key"
            ) from None

    def _query(self, request: str) -> str:
        with self._client.make_connection() as connection:
            connection.send_command(request)
            connection.check_okay()
            return str(connection.read_string_block())

    def _find(self, board: str, link: AdbLink) -> AdbDevice:
        def look() -> AdbDevice:
            return choose(board, link, parse_devices(self._query("host:devices-l")))

        with contextlib.suppress(LinkError):
            return look()
        if link.serial and re.fullmatch(r".+:\d+", link.serial):
            # After a reboot the server keeps the dead connection, and retries it only now and then.
            with contextlib.suppress(adbutils.AdbError):
                self._query(f"host:disconnect:{link.serial}")
            if not (answer := self._query(f"host:connect:{link.serial}")).startswith(
                ("connected", "already")
            ):
                raise LinkError(f"cannot reach {board}: {answer}; check its power and address")
        # A server that has just started needs a moment to find its USB devices.
        deadline = clock.now() + min(self._timeout, 2)
        while clock.now() < deadline:
            with contextlib.suppress(LinkError):
                return look()
            time.sleep(0.1)
        return look()

    def service(self, name: str) -> socket.socket:
        """A raw stream to one of the daemon's services, which adbutils offers only for single commands."""
        connection = socket.create_connection(self._address, self._timeout)
        self._sockets.add(connection)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(None)
        for request in map(scripts.encode, (self._select, name)):
            connection.sendall(b"%04x%s" % (len(request), request))
            if connection.recv(4, socket.MSG_WAITALL) != b"OKAY":
                connection.close()
                raise EOFError
        return connection

    def open(self, command: str) -> Pipe:
        return PacketPipe(self.service, command) if self._has_v2 else TerminalPipe(self.service, command)

    def close(self) -> None:
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class AdbShell(PipedShell):
    def __init__(self, name: str, link: AdbLink, workdir: str) -> None:
        self._server = ServerLink(name, link)
        super().__init__(name, self._server, workdir, link.connect_timeout)

    def upload(self, folder: str, files: Mapping[str, Payload], advance: Callable[[int], None]) -> set[str]:
        """All files go in one stream. Waiting for each answer would cost a round trip a file."""
        checksums.hash_ahead(files.values(), checksums.quickest(self, files.values()))
        replies = bytearray()

        def listen(wait: float) -> None:
            if ready([sync], wait):
                replies.extend(receive(sync))
            if (failed := replies.find(b"FAIL")) >= 0:
                with contextlib.suppress(OSError, EOFError):
                    replies.extend(receive(sync) if ready([sync], 0.2) else b"")
                raise self.failure("write the pushed files", bytes(replies[failed + _SYNC.size :]))
            self.raise_if_interrupted()

        with self.on_link(), self._server.service("sync:") as sync, self._settled_if_stopped(sync):
            for block in self._requests(folder, files, advance):
                try:
                    sync.sendall(block)
                finally:
                    listen(0)
                self.made_progress()
            while len(replies) < _SYNC.size * len(files):
                listen(0.1)
        return set()

    @contextlib.contextmanager
    def _settled_if_stopped(self, sync: socket.socket) -> Iterator[None]:
        """When cancelled, let the daemon finish its writes, or it would undo our clean-up."""
        try:
            yield
        except Cancelled:
            sync.settimeout(PATIENCE)
            with contextlib.suppress(OSError):
                sync.sendall(_SYNC.pack(b"DONE", 0) + _SYNC.pack(b"QUIT", 0))
                while sync.recv(4096):
                    pass
            raise

    def _requests(
        self, folder: str, files: Mapping[str, Payload], advance: Callable[[int], None]
    ) -> Iterator[bytearray]:
        block = bytearray()
        for name, source in files.items():
            target = scripts.encode(f"{folder}/{name},{0o100644}")
            block += _SYNC.pack(b"SEND", len(target)) + target
            for chunk in source.chunks(_SYNC_DATA):
                block += _SYNC.pack(b"DATA", len(chunk))
                block += chunk
                advance(len(chunk))
                if len(block) >= _SYNC_BLOCK:
                    yield block
                    block = bytearray()
            block += _SYNC.pack(b"DONE", int(time.time()))
        yield block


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
        """Read, and remove the CR that the terminal puts before every LF."""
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
