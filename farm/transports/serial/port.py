"""A serial port as plain bytes: a microcontroller's console, or the wire under a board's shell."""

import contextlib
import errno
import fcntl
import os
import termios
import time
from collections.abc import Iterator
from pathlib import Path

import serial

from farm.config.links import SerialLink
from farm.errors import LabError, LinkError
from farm.host.capacity import shortage
from farm.host.process import ready

# Changing a timeout renegotiates an RFC 2217 port, so it is set once and longer waits are loops.
_READ_SLICE = 0.02
_READ_SIZE = 4096
_WRITE_SECONDS = 30


class Console(contextlib.AbstractContextManager["Console"]):
    def __init__(self, link: SerialLink) -> None:
        self._name = link.port
        try:
            self._port = serial.serial_for_url(
                link.port, baudrate=link.baud, timeout=_READ_SLICE, exclusive=True, do_not_open=True
            )
        except (ValueError, serial.SerialException) as error:
            raise LabError(f"{link.port} is no serial port or pyserial URL: {error}") from None
        # Before opening: on many boards these lines are wired to reset and boot mode.
        if link.dtr is not None:
            self._port.dtr = link.dtr
        if link.rts is not None:
            self._port.rts = link.rts
        self._is_device = isinstance(self._port, serial.Serial)
        try:
            self._port.open()
        except (OSError, ValueError, termios.error) as error:
            raise self._explain(error) from None

    def __exit__(self, *_: object) -> None:
        self.close()

    def _explain(self, error: Exception) -> LabError:
        if found := shortage(error):
            return found
        code = getattr(error, "errno", None)
        if code in (errno.EAGAIN, errno.EBUSY):
            holder = self.other_readers() or "another program"
            return LabError(f"{self._name} is in use by {holder}; close that terminal or run first")
        if code == errno.EACCES:
            return LabError(f"no permission to open {self._name}; join its group (dialout) and log in again")
        if "option 'control'" in str(error):
            return LabError(f"the server of {self._name} cannot set DTR or RTS; add ?ign_set_control to it")
        if isinstance(error, ValueError) or "Could not configure" in str(error):
            return LabError(f"{self._name} cannot be set up: {error}; check port and baud in the inventory")
        reason = os.strerror(code) if code else str(error)
        return LinkError(f"cannot open {self._name}: {reason}; check the cable and the board's power")

    def other_readers(self) -> str:
        """The other processes that have the port open. Locks are advisory, and most terminals ignore them."""
        device, names = os.path.realpath(self._name), []
        for process in Path("/proc").glob("[0-9]*") if self._is_device else ():
            with contextlib.suppress(OSError):
                opened = (str(descriptor.readlink()) for descriptor in (process / "fd").iterdir())
                if int(process.name) != os.getpid() and device in opened:
                    names.append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
        return ", ".join(names)

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, termios.error) as error:
            raise LinkError(f"the serial port {self._name} went away: {error}") from None

    def write(self, data: bytes) -> None:
        with self._in_use():
            if not self._is_device:
                self._port.write(data)
                return
            # Not through pyserial, whose `select` fails once a large rack has 1024 files open.
            while data:
                if not ready([self._port], _WRITE_SECONDS, to_write=True):
                    raise TimeoutError(f"it took no data for {_WRITE_SECONDS} s")
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(self._port.fileno(), data) :]

    def read(self, timeout: float) -> bytes:
        """Whatever has arrived, waiting up to `timeout` for the first byte."""
        deadline = time.monotonic() + timeout
        with self._in_use():
            if self._is_device:
                return self._read_device() if ready([self._port], timeout) else b""
            while not (data := self._port.read(self._port.in_waiting or 1)):
                if time.monotonic() >= deadline:
                    break
                # An RFC 2217 port whose server has gone returns at once, and raises on the next read.
                time.sleep(0.001)
            while data and len(data) < _READ_SIZE and (waiting := self._port.in_waiting):
                data += self._port.read(waiting)
            return bytes(data)

    def _read_device(self) -> bytes:
        with contextlib.suppress(BlockingIOError):
            if data := os.read(self._port.fileno(), _READ_SIZE):
                return data
        if readers := self.other_readers():
            raise LabError(f"{self._name} is also being read by {readers}; close that first")
        raise EOFError("it was ready and gave nothing, as when it is unplugged")

    def set_lines(self, *, dtr: bool | None = None, rts: bool | None = None) -> bool:
        """Drive the modem lines. False if the port has none."""
        with self._in_use():
            try:
                if self._is_device:
                    fcntl.ioctl(self._port.fileno(), termios.TIOCMGET, bytes(4))
                if dtr is not None:
                    self._port.dtr = dtr
                if rts is not None:
                    self._port.rts = rts
            except OSError as error:
                if error.errno in (errno.ENOTTY, errno.EINVAL):
                    return False
                raise
        return not self._name.startswith("socket://")

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._port.close()
