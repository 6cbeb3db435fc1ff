"""Waiting on files and sockets. `select` would fail past 1024 open files, which a large rack has."""

import select
from collections.abc import Iterable
from typing import Protocol


class _HasDescriptor(Protocol):
    def fileno(self) -> int: ...


def ready(streams: Iterable[_HasDescriptor | int], timeout: float, *, to_write: bool = False) -> set[int]:
    """The descriptors that are ready. EOFError if one has been closed."""
    poller = select.poll()
    for stream in streams:
        if (descriptor := stream if isinstance(stream, int) else stream.fileno()) < 0:
            raise EOFError
        poller.register(descriptor, select.POLLOUT if to_write else select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(max(timeout, 0) * 1000)}
