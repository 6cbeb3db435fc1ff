"""Deadlines for boards, by a clock that stands still while this computer is too busy to listen.

A board that answered on time must not be blamed because the host was swapping, suspended or overloaded.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_BEAT = 0.05
# A thread that wakes this late would not have heard a board either.
_MOST_FOR_ONE_BEAT = 0.25


class _Clock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._beat = (time.monotonic(), 0.0)  # when the last was, and the time that has counted up to then
        self._alarms: dict[object, tuple[float, Callable[[], object]]] = {}
        self._is_running = False

    def now(self) -> float:
        if not self._is_running:
            with self._lock:
                if not self._is_running:
                    threading.Thread(target=self._run, name="clock", daemon=True).start()
                    self._is_running = True
        last, counted = self._beat
        return counted + min(time.monotonic() - last, _MOST_FOR_ONE_BEAT)

    def _run(self) -> None:
        while True:
            time.sleep(_BEAT)
            self._beat = (time.monotonic(), now := self.now())
            with self._lock:
                due = [key for key, (when, _) in self._alarms.items() if when <= now]
                actions = [self._alarms.pop(key)[1] for key in due]
            for action in actions:
                try:  # on its own thread, since closing a link can block
                    threading.Thread(target=action, daemon=True).start()
                except RuntimeError:
                    action()

    @contextmanager
    def deadline(self, seconds: float, action: Callable[[], object]) -> Iterator[None]:
        """Call `action` from another thread if the block has not ended in time."""
        key, when = object(), self.now() + seconds
        with self._lock:
            self._alarms[key] = (when, action)
        try:
            yield
        finally:
            with self._lock:
                self._alarms.pop(key, None)


_clock = _Clock()
now, deadline = _clock.now, _clock.deadline
