"""The signals, besides Ctrl-C, on which a command cleans up and stops."""

import signal
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


def stop_signals() -> list[signal.Signals]:
    # A hang-up that nohup has switched off stays off.
    hears_hang_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGHUP] if hears_hang_up else [signal.SIGTERM]


def unwind_when_stopped() -> None:
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)


def awaited(future: "Future[T]") -> T:
    """For the main thread. Python acts on a signal that just precedes a wait only when that wait ends."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=0.2)
    return future.result()
