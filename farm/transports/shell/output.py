"""What a command prints: finding where it ends, and keeping or passing on the rest."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

OnBytes = Callable[[bytes], object]


def new_marker() -> str:
    return f"@{secrets.token_hex(10)}"


class Until:
    """Passes a stream on up to a marker, and keeps the rest of the marker's line as `trailer`."""

    def __init__(self, marker: str, deliver: OnBytes) -> None:
        self.trailer: bytes | None = None
        self.rest = b""
        self._marker = marker.encode()
        self._deliver = deliver
        self._held = b""

    def feed(self, data: bytes) -> None:
        if self.trailer is not None or not data:
            return
        data = self._held + data
        end = data.find(self._marker)
        if end < 0:
            # Only what may be the start of the marker is held back, so streamed output is never late.
            end = data.rfind(self._marker[:1], -len(self._marker))
            if end < 0 or not self._marker.startswith(data[end:]):
                end = len(data)
        self._held = data[end:]
        if b"\n" in self._held:
            self.trailer, _, self.rest = self._held[len(self._marker) :].partition(b"\n")
        if end:
            self._deliver(data[:end])


class OutputStream:
    """One stream of a command: handed to `listener` if there is one, or else kept up to a limit."""

    def __init__(self, listener: OnBytes | None, limit: int) -> None:
        self.kept = bytearray()
        self.listener = listener
        self.overflowed = False
        self.limit = limit

    def add(self, data: bytes) -> None:
        if self.listener:
            self.listener(data)
        elif len(self.kept) + len(data) > self.limit:
            self.overflowed = True
        elif not self.overflowed:
            self.kept += data


@dataclass
class RunningCommand:
    """A command in flight. It has ended when it has an `exit_code`."""

    text: str
    script: str
    tag: str
    stdout: OutputStream
    stderr: OutputStream
    exit_code: int | None = None
