"""Keeps the last part of what a board's serial console printed, to be saved with a failure."""

import threading
from contextlib import suppress

from farm.config.links import SerialLink
from farm.errors import LabError
from farm.transports.serial.boot import BootWatch
from farm.transports.serial.port import Console

KEPT_BYTES = 256 * 1024


class ConsoleRecorder:
    def __init__(self) -> None:
        self.boot = BootWatch()
        self._text = bytearray()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, data: bytes) -> None:
        with self._lock:
            self._text += data
            del self._text[:-KEPT_BYTES]

    def text(self) -> bytes:
        with self._lock:
            return bytes(self._text)

    def listen(self, link: SerialLink) -> None:
        """Read a port that no transport is using."""
        if self._thread and self._thread.is_alive():
            return
        console = Console(link)
        self._stop.clear()
        self._thread = threading.Thread(target=self._read, args=(console,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _read(self, console: Console) -> None:
        try:
            # A USB adapter vanishes when its board loses power; `listen` opens it again after recovery.
            with suppress(LabError):
                while not self._stop.is_set():
                    self.add(data := console.read(0.1))
                    self.boot.feed(data)
        finally:
            console.close()
